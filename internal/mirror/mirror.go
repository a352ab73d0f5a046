// Package mirror keeps a verified copy of another registry's log and directory.
//
// A transaction runs from one signed head to the next, however many pages lie
// between, so readers only ever see a directory that a head vouches for, and go
// on seeing it if the source fails halfway. Only the first copy, of which
// nothing is served yet, commits page by page and then its records a request at
// a time, so that it can be resumed and its write-ahead log stays small.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/clock"
	"verifeed/internal/store"
)

// A Mirror copies one log into one database.
type Mirror struct {
	// Log is what has been copied, up to the latest head reached.
	Log *changelog.Log

	source feedhttp.Follower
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
	m := &Mirror{source: source, db: db, now: now, logger: logger}
	m.source.Heartbeat = true
	m.source.Notef = func(format string, args ...any) { logger.Warn(fmt.Sprintf(format, args...)) }
	m.source.Client.HTTP = m.hearingLag(source.Client.HTTP)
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
			m.Log.Copying = errCopying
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
		pause := m.source.Backoff(err, failures)
		m.logger.Error("copying has stopped, and what is held is still served", "error", err, "retry_in", pause.Round(time.Millisecond))
		if clock.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// follow copies from the committed place until something fails.
func (m *Mirror) follow(ctx context.Context) error {
	from, begun := m.place, m.place.At.Hash != ""
	m.copied.Store(from.At.Since() + 1)
	arrivals := make(chan arrival)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return m.source.Follow(ctx, from, func(run feedhttp.Run) error {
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
