package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry/subscriber"
)

// recordPatience is how long one request for records may hold entries back.
const recordPatience = 5 * time.Second

// An arrival is a run, and the time at which its source was current, or zero.
type arrival struct {
	feedhttp.Run
	currentAt time.Time
}

// cut ends a run at the head that it has reached, if it goes on past one.
func (a arrival) cut() (first, rest arrival) {
	head := a.Place.Reached
	if head == nil || a.head() != nil {
		return a, rest
	}
	i := slices.IndexFunc(a.Entries, func(e feed.Entry) bool { return e.Seq == head.Seq })
	if i < 0 {
		return a, rest
	}
	first, rest = a, a
	first.Entries, first.Place.At = a.Entries[:i+1], head.Position()
	rest.Entries, rest.Adopted = a.Entries[i+1:], false
	return first, rest
}

// head returns the signed head at which a run ends, or nil.
func (a arrival) head() *feed.Head {
	for _, head := range []*feed.Head{a.Head, a.Place.Reached} {
		if head != nil && head.Position() == a.Place.At {
			return head
		}
	}
	return nil
}

// rotates reports whether a run is its key's last, so that its head is not the log's.
func (a arrival) rotates() bool { return a.Head != nil && a.Head.FeedID != a.Place.FeedID }

// advance commits the next run or, once the copy is served, the runs up to the next head.
func (m *Mirror) advance(ctx context.Context, next func() (arrival, error)) error {
	a, err := next()
	switch {
	case err != nil:
	case m.Log.Key().Head == nil:
		err = m.copyFirst(ctx, a)
	case len(a.Entries) > 0:
		err = m.commit(func(tx *store.Tx) (_ store.Copying, err error) {
			a, err = m.copyToHead(ctx, tx, a, next)
			return store.Copying{Place: a.Place, CurrentAt: m.currentAfter(a)}, err
		})
	}
	if err == nil {
		m.setCurrent(m.currentAfter(a))
	}
	return err
}

// copyToHead stores runs until one ends at a head, and returns that one.
func (m *Mirror) copyToHead(ctx context.Context, tx *store.Tx, a arrival, next func() (arrival, error)) (_ arrival, err error) {
	for ; err == nil; a, err = next() {
		if err := m.append(tx, a); err != nil {
			return a, err
		}
		if head := a.head(); head != nil {
			return a, cmp.Or(m.copier().Fill(ctx, Within(tx), m.now()), tx.SetHead(head))
		}
	}
	return a, err
}

// copyFirst commits a run of the first copy. At a head it then commits the records,
// and last the head, from which on the copy is served. A restart before that
// finds its place at the head, and goes on with the records that are still wanted.
func (m *Mirror) copyFirst(ctx context.Context, a arrival) error {
	head := a.head()
	if len(a.Entries) > 0 || m.Log.Key().FeedID != a.Place.FeedID {
		err := m.commit(func(tx *store.Tx) (store.Copying, error) {
			return store.Copying{Place: a.Place, CurrentAt: m.current()}, m.appendFirst(ctx, tx, a)
		})
		if err != nil {
			return err
		}
	}
	if head == nil || a.rotates() {
		return nil
	}
	if err := m.copier().Fill(ctx, m.db.Update, m.now()); err != nil {
		return err
	}
	return m.commit(func(tx *store.Tx) (store.Copying, error) {
		return store.Copying{Place: a.Place, CurrentAt: m.currentAfter(a)}, tx.SetHead(head)
	})
}

func (m *Mirror) appendFirst(ctx context.Context, tx *store.Tx, a arrival) error {
	if m.place.At.Hash == "" {
		if err := m.begin(ctx, tx, a.Run); err != nil {
			return err
		}
	}
	if err := m.append(tx, a); err != nil || a.head() == nil || !a.rotates() {
		return err
	}
	// The successor has no head yet, so the first copy goes on.
	return cmp.Or(tx.SetHead(a.head()), tx.AddKey(a.Place.FeedID, a.Place.At.Seq+1))
}

// begin names the log of an empty copy, and takes the snapshot of a checkpoint at which it starts.
func (m *Mirror) begin(ctx context.Context, tx *store.Tx, run feedhttp.Run) error {
	if len(run.Entries) == 0 {
		return tx.SetFirstKey(run.Place.FeedID, 0)
	}
	first := &run.Entries[0]
	if err := tx.SetFirstKey(first.FeedID, first.Seq); err != nil || !run.Adopted {
		return err
	}
	snapshot, err := subscriber.Snapshot(ctx, m.source, first)
	if err != nil {
		return err
	}
	return tx.Seed(snapshot)
}

func (m *Mirror) append(tx *store.Tx, a arrival) error {
	err := m.copier().Append(tx, a.Entries, m.now())
	m.copied.Store(a.Place.At.Since() + 1)
	return err
}

func (m *Mirror) copier() Copier { return Copier{Source: m.source, patience: recordPatience} }

// commit stores what write does together with how far that takes the copy, and releases it.
func (m *Mirror) commit(write func(*store.Tx) (store.Copying, error)) error {
	var (
		copying store.Copying
		keys    []store.Key
	)
	err := m.db.Update(func(tx *store.Tx) (err error) {
		if copying, err = write(tx); err != nil {
			return err
		}
		keys, err = tx.Keys()
		return cmp.Or(err, tx.SetCopying(copying))
	})
	if err != nil {
		return err
	}
	m.place = copying.Place
	m.Log.Release(keys)
	m.db.Trim()
	return nil
}
