// Package changelog is the read side of our log. It shows nothing past the last
// head that the writer has released, and wakes those who wait for the next.
package changelog

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

const (
	// releaseWait is how long a read waits for the commit that it sees to be released.
	releaseWait = 5 * time.Second
	// keptPages is how many pages that end at the head are shared among subscribers.
	keptPages = 16
)

// A Log is a database's log, as far as it has been released.
type Log struct {
	// Copying, if set, is the answer to a view of entries while the key in use has no head, instead of a wait.
	Copying error

	db      *store.DB
	current atomic.Pointer[release]
}

type release struct {
	keys       []store.Key
	superseded chan struct{}

	mu    sync.Mutex
	tails map[int64]func() (feedhttp.Served, error) // by since
}

// New returns a log that is released up to these keys' heads.
func New(db *store.DB, keys []store.Key) *Log {
	l := &Log{db: db}
	l.Release(keys)
	return l
}

// Release lets reads go as far as these keys' heads. Only the writer calls it.
func (l *Log) Release(keys []store.Key) {
	next := &release{keys: slices.Clone(keys), superseded: make(chan struct{}), tails: map[int64]func() (feedhttp.Served, error){}}
	if last := l.current.Swap(next); last != nil {
		close(last.superseded)
	}
}

// Changed returns a channel that is closed at the next release.
func (l *Log) Changed() <-chan struct{} { return l.current.Load().superseded }

// Keys returns the keys that have signed the log, oldest first. The slice is shared.
func (l *Log) Keys() []store.Key { return l.current.Load().keys }

// Key returns the key in use, with the released head.
func (l *Log) Key() store.Key { return l.current.Load().key() }

// Seq returns the seq of the released head, or feed.NoSeq.
func (l *Log) Seq() int64 { return l.Key().Tip().Since() }

func (r *release) key() store.Key { return r.keys[len(r.keys)-1] }

// Page returns up to limit entries after since, all by the key that signed the first.
func (l *Log) Page(ctx context.Context, since int64, limit int) (feedhttp.Served, error) {
	r := l.current.Load()
	key := r.keys[0]
	for _, later := range r.keys[1:] {
		if later.FirstSeq <= since+1 {
			key = later
		}
	}
	if behind := r.key().Tip().Since() - since; behind < 0 || behind > int64(min(limit, feedhttp.DefaultLimit)) {
		return l.PageBy(ctx, key, since, limit)
	}
	// Live subscribers all ask for the same few pages at once.
	r.mu.Lock()
	tail := r.tails[since]
	if tail == nil {
		if len(r.tails) == keptPages {
			clear(r.tails)
		}
		tail = sync.OnceValues(func() (feedhttp.Served, error) { return l.PageBy(context.Background(), key, since, limit) })
		r.tails[since] = tail
	}
	r.mu.Unlock()
	page, err := tail()
	if err != nil {
		return l.PageBy(ctx, key, since, limit) // a failure is not shared
	}
	return page, nil
}

// PageBy returns a page of the entries that one of [Log.Keys] signed.
func (l *Log) PageBy(ctx context.Context, key store.Key, since int64, limit int) (feedhttp.Served, error) {
	return store.Read(ctx, l.db, func(v *store.View) (feedhttp.Served, error) { return v.LogPage(key, since, limit) })
}

// CurrentRecord returns the record of the agent with a DID or short name, if it is
// listed by a released entry. On nil, only a [Log.View] can say how the agent stands.
func (l *Log) CurrentRecord(ctx context.Context, name string) ([]byte, error) {
	return l.db.CurrentRecord(ctx, store.FullName(name), l.Seq())
}

// View runs read on one state of the database, once its log has been released.
func (l *Log) View(ctx context.Context, read func(*store.View) error) error {
	return l.db.View(ctx, func(v *store.View) error {
		seq, err := v.LastSeq()
		if err == nil {
			err = l.await(ctx, seq)
		}
		if err != nil {
			return err
		}
		return read(v)
	})
}

// Read is [Log.View] for a function with a result.
func Read[T any](ctx context.Context, l *Log, read func(*store.View) (T, error)) (result T, err error) {
	err = l.View(ctx, func(v *store.View) error {
		result, err = read(v)
		return err
	})
	return result, err
}

func (l *Log) await(ctx context.Context, seq int64) error {
	for r := l.current.Load(); seq != feed.NoSeq && r.key().Tip().Since() < seq; r = l.current.Load() {
		if l.Copying != nil && r.key().Head == nil {
			return l.Copying
		}
		select {
		case <-r.superseded:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(releaseWait):
			return feedhttp.NewProblem(http.StatusServiceUnavailable, "unavailable", "The registry cannot release its latest change; try again later.")
		}
	}
	return nil
}
