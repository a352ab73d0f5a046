// Package publish turns changed records into signed entries of our log.
//
// Its one duty above all is never to fork that log. A head is committed with
// its entries, then marked in the state directory, and only then served. A
// database that does not hold the marked head is never signed on.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/internal/changelog"
	"verifeed/internal/clock"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
)

// A Publisher holds the signing key. Every write to a registry goes through it.
type Publisher struct {
	// Log is what has been released.
	Log *changelog.Log

	db     *store.DB
	state  *statedir.Dir
	now    func() time.Time
	logger *slog.Logger

	mu       sync.Mutex // held from the start of a transaction until its head is released
	tip      tip        // as committed
	mark     *statedir.Mark
	unmarked atomic.Pointer[error] // why the committed head is not released
	refused  atomic.Pointer[error] // why the last commit failed, whatever smaller writes have fitted since
	halted   atomic.Pointer[error]
	cosigner atomic.Pointer[feed.Signer] // the key of the released head
}

// Create makes a new log in an empty data directory, with a new key.
func Create(dataDir string, state *statedir.Dir) error {
	if key, err := state.Key(); err != nil {
		return err
	} else if key != nil {
		return fmt.Errorf("%s holds the key of the log %s, but %s holds no database; name that log's data directory with --data, "+
			"or restore it with `registry recover`; for a new registry, name a new --state-dir", state.Path(), key.ID(), dataDir)
	}
	// The key comes into use only once a database names it, so a crash here is a fresh start.
	key, err := state.StageKey()
	if err == nil {
		err = state.ResetMark()
	}
	if err != nil {
		return err
	}
	return store.Create(dataDir, key.ID())
}

// Open returns the publisher of a database's log. If signing on it could fork
// the log, the publisher is halted: see [Publisher.Err].
func Open(db *store.DB, state *statedir.Dir, now func() time.Time, logger *slog.Logger) (*Publisher, error) {
	p := &Publisher{db: db, state: state, now: now, logger: logger, mark: state.Mark()}
	err := db.View(context.Background(), func(v *store.View) (err error) {
		if p.tip.keys, err = v.Keys(); err != nil {
			return err
		}
		if p.tip.signer, err = state.KeyFor(p.tip.key().FeedID); err != nil {
			return err
		}
		if err := p.checkTip(v); err != nil {
			p.halt(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.Log = changelog.New(db, p.tip.keys)
	p.cosigner.Store(p.tip.signer)
	if marked, _ := p.mark.Head(); p.halted.Load() == nil && p.tip.key().Head != nil && (marked == nil || marked.Seq < p.Log.Seq()) {
		// The last run ended between its commit and its mark, perhaps before the commit was synced.
		if err = db.Update((*store.Tx).Touch); err == nil {
			err = p.release()
		}
	}
	return p, err
}

// Err returns why nothing can be committed now, or nil.
func (p *Publisher) Err() error {
	for _, cause := range []*error{p.halted.Load(), p.unmarked.Load(), p.refused.Load()} {
		if cause != nil {
			return *cause
		}
	}
	return p.db.Err()
}

// Commit runs write in one transaction. For each update that write passes to
// publish, and that differs from what the log last said, an entry is appended;
// publish reports whether one was. Commit returns once the head is released.
func (p *Publisher) Commit(write func(tx *store.Tx, publish func(store.Update) (bool, error)) error) error {
	return p.commit(func(a *appender) error { return write(a.tx, a.publish) })
}

func (p *Publisher) commit(write func(*appender) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.db.Trim()
	if cause := p.halted.Load(); cause != nil {
		return *cause
	}
	if p.unmarked.Load() != nil {
		if err := p.release(); err != nil {
			return err
		}
	}
	a := newAppender(p.tip, p.now())
	err := p.db.Update(func(tx *store.Tx) error {
		a.tx = tx
		if err := write(a); err != nil {
			return err
		}
		return a.finish()
	})
	if errors.Is(err, store.ErrUnavailable) {
		p.refused.Store(&err)
	} else if p.db.Err() == nil || errors.Is(err, store.ErrUnknownOutcome) {
		p.refused.Store(nil)
	}
	if err != nil || a.at == p.tip.key().Tip() {
		return err
	}
	p.tip = a.tip
	if err := p.release(); err != nil {
		return fmt.Errorf("%w: %w", store.ErrUnreleased, err)
	}
	return nil
}

// release marks the committed head, and then lets it be served.
func (p *Publisher) release() error {
	if err := p.mark.Advance(p.tip.key().Head); err != nil {
		err = fmt.Errorf("%w: advancing the mark: %w", store.ErrUnavailable, err)
		p.unmarked.Store(&err)
		return err
	}
	p.unmarked.Store(nil)
	p.Log.Release(p.tip.keys)
	p.cosigner.Store(p.tip.signer)
	return nil
}

// Cosign vouches for an entry of a feed that has been verified. It adds nothing
// to the log, and waits for no commit. A registry that is halted vouches for nothing.
func (p *Publisher) Cosign(feedID string, at feed.Position) (*feed.Cosignature, error) {
	if cause := p.halted.Load(); cause != nil {
		return nil, *cause
	}
	return p.cosigner.Load().Cosign(feedID, at, feed.Timestamp(p.now(), "")), nil
}

// RotateKey ends the log's key with a rotation entry, and continues the chain
// under a new key, whose DID it returns.
func (p *Publisher) RotateKey() (feedID string, err error) {
	err = p.commit(func(a *appender) error {
		// A key that the last rotation left staged must not be overwritten.
		if _, err := p.state.KeyFor(a.signer.ID()); err != nil {
			return err
		}
		successor, err := p.state.StageKey()
		if err != nil {
			return err
		}
		feedID = successor.ID()
		return a.rotate(successor)
	})
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err = p.state.KeyFor(p.tip.signer.ID())
	return feedID, err
}

// Run expires superseded records, and after a failed write tries until writing
// works, so that readiness comes back with no other work to show it.
func (p *Publisher) Run(ctx context.Context) error {
	var expireAt time.Time
	for {
		before := p.Err()
		if clock.Sleep(ctx, time.Second) != nil {
			return nil
		}
		err := p.Err()
		switch now := p.now(); {
		// While another write keeps failing, a smaller one that fits would prove nothing.
		case errors.Is(err, store.ErrUnavailable) && errors.Is(err, before):
			err = p.commit(func(a *appender) error { return a.tx.Touch() })
		case err == nil && now.After(expireAt):
			err = p.commit(func(a *appender) (err error) { expireAt, err = a.tx.ExpireRecords(now); return err })
		}
		if errors.Is(err, store.ErrUnknownOutcome) {
			return err
		}
	}
}
