// Package mirror keeps a verified copy of another registry's log and directory.
//
// A transaction runs from one signed head to the next, however many pages lie
// between, so readers only ever see a directory that a head vouches for, and go
// on seeing it if the source fails halfway. Only the first copy, of which
// nothing is served yet, commits page by page, so that it can be resumed.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
	"verifeed/profiles/registry/subscriber"
)

// recordPatience is how long one request for records may hold entries back.
const recordPatience = 5 * time.Second

// A Mirror copies one log into one database.
type Mirror struct {
	// Log is what has been copied, up to the latest head reached.
	Log *changelog.Log
	// Source is followed by [Mirror.Run].
	Source feedhttp.Follower

	db     *store.DB
	now    func() time.Time
	logger *slog.Logger

	place     feedhttp.Place // as committed; it belongs to follow
	copied    atomic.Int64   // entries, committed or not
	offered   atomic.Int64   // entries, by the newest head seen
	currentAt atomic.Int64   // in Unix milliseconds, or 0
	sourceLag atomic.Int64   // as the source last stated it: a duration, or unknownLag
}

// Open returns the mirror of a database from [store.OpenMirror]. If feedID is
// not "", the database must hold that log.
func Open(db *store.DB, source feedhttp.Follower, feedID string, now func() time.Time, logger *slog.Logger) (*Mirror, error) {
	m := &Mirror{Source: source, db: db, now: now, logger: logger}
	m.Source.Heartbeat = true
	m.Source.Notef = func(format string, args ...any) { logger.Warn(fmt.Sprintf(format, args...)) }
	m.Source.Client.HTTP = m.hearingLag(source.Client.HTTP)
	return m, db.View(context.Background(), func(v *store.View) error {
		copying, err := v.Copying()
		if err != nil {
			return err
		}
		if m.place = copying.Place; m.place.FeedID == "" {
			m.place.FeedID = feedID
		}
		if feedID != "" && !m.place.Of(feedID) {
			return fmt.Errorf("the data directory is a mirror of %s, not of %s; name another with --data", m.place.FeedID, feedID)
		}
		m.setCurrent(copying.CurrentAt)
		keys, err := v.Keys()
		if err == nil {
			m.Log = changelog.New(db, keys)
		}
		return err
	})
}

// Run copies until ctx ends. It fails if the log forks, with the proof in a
// [*feed.Error], or if the source cannot be followed and nothing has been copied yet.
func (m *Mirror) Run(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return m.followAlways(running) })
	group.Go(func() error { return m.keepUp(running) })
	err := group.Wait()
	if at := m.current(); !at.IsZero() {
		// If this is lost, the next start only overstates its lag.
		_ = m.db.Update(func(tx *store.Tx) error { return tx.SetCopying(store.Copying{Place: m.place, CurrentAt: at}) })
	}
	return err
}

func (m *Mirror) followAlways(ctx context.Context) error {
	for failures := 1; ; failures++ {
		before := m.currentAt.Load()
		err := m.follow(ctx)
		if fork := feed.ForkOf(err); fork != nil {
			return errors.Join(err, m.db.Update(func(tx *store.Tx) error { return tx.AddEvidence(fork, m.now()) }))
		}
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, store.ErrUnknownOutcome) || m.place.At.Hash == "" && m.currentAt.Load() == 0 {
			return err
		}
		if m.currentAt.Load() != before {
			failures = 1
		}
		pause := m.Source.Backoff(err, failures)
		m.logger.Error("copying has stopped, and what is held is still served", "error", err, "retry_in", pause.Round(time.Millisecond))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// An arrival is a run, and the time at which its source was current, or zero.
type arrival struct {
	feedhttp.Run
	currentAt time.Time
}

// follow copies from the committed place until something fails.
func (m *Mirror) follow(ctx context.Context) error {
	from, begun := m.place, m.place.At.Hash != ""
	m.copied.Store(from.At.Since() + 1)
	arrivals := make(chan arrival)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return m.Source.Follow(ctx, from, func(run feedhttp.Run) error {
			// A copy that passed over entries later on would have a hole.
			if run.Adopted && begun {
				return fmt.Errorf("%w: it goes on at checkpoint %d, past the entries held", feedhttp.ErrPruned, run.Entries[0].Seq)
			}
			if begun = begun || len(run.Entries) > 0; run.Head != nil {
				m.offered.Store(run.Head.Seq + 1)
			}
			select {
			case arrivals <- arrival{run, m.sourceCurrentAt()}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() (err error) {
		var rest arrival // of a run that went past a head
		next := func() (a arrival, err error) {
			if len(rest.Entries) > 0 {
				a, rest = rest, arrival{}
				return a, nil
			}
			select {
			case a = <-arrivals:
				a, rest = a.cut()
				return a, nil
			case <-ctx.Done():
				return a, ctx.Err()
			}
		}
		for err == nil {
			err = m.advance(ctx, next)
		}
		return err
	})
	return group.Wait()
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

// head returns the signed head of a run's last entry, or nil.
func (a arrival) head() *feed.Head {
	for _, head := range []*feed.Head{a.Head, a.Place.Reached} {
		if head != nil && len(a.Entries) > 0 && head.Position() == a.Entries[len(a.Entries)-1].Position() {
			return head
		}
	}
	return nil
}

// advance commits the next runs, up to a head, and releases them.
func (m *Mirror) advance(ctx context.Context, next func() (arrival, error)) error {
	a, err := next()
	if err != nil {
		return err
	}
	if len(a.Entries) == 0 && (m.place.At.Hash != "" || m.Log.Key().FeedID == a.Place.FeedID) {
		m.setCurrent(m.currentAfter(a))
		return nil
	}
	var (
		copier  = Copier{Source: m.Source, Patience: recordPatience}
		serving = m.Log.Key().Head != nil
		keys    []store.Key
	)
	err = m.db.Update(func(tx *store.Tx) error {
		if m.place.At.Hash == "" {
			if err := m.begin(ctx, tx, a.Run); err != nil {
				return err
			}
		}
		for {
			if err := copier.Append(tx, a.Entries, m.now()); err != nil {
				return err
			}
			if m.copied.Store(a.Place.At.Since() + 1); a.head() != nil || !serving {
				break
			}
			if a, err = next(); err != nil {
				return err
			}
		}
		if head := a.head(); head != nil {
			if err := cmp.Or(copier.Fill(ctx, tx, m.now()), tx.SetHead(head)); err != nil {
				return err
			}
		}
		if keys, err = tx.Keys(); err != nil {
			return err
		}
		return tx.SetCopying(store.Copying{Place: a.Place, CurrentAt: m.currentAfter(a)})
	})
	if err != nil {
		return err
	}
	m.place = a.Place
	m.Log.Release(keys)
	m.db.Trim()
	m.setCurrent(m.currentAfter(a))
	return nil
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
	snapshot, err := subscriber.Snapshot(ctx, m.Source, first)
	if err != nil {
		return err
	}
	return tx.Seed(snapshot)
}
