// Package aggregator is the one writer. It takes runs off the bus, applies each
// entry once and in order, and hands changed records to the publisher, all in
// one transaction. The operator's changes go the same way.
package aggregator

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/clock"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
)

// A Publisher runs a transaction, and signs what it says of the directory.
type Publisher interface {
	Commit(write func(tx *store.Tx, publish func(store.Update) (bool, error)) error) error
	// Signed reports whether a DID is the registry's own.
	Signed(feedID string) bool
}

// Limits is what one party may take.
type Limits struct {
	// DailyBytes is what a feed may add to the database in a day before it is
	// delayed. A stranger's feed gets a sixteenth.
	DailyBytes int64
	// PerAddress and PerDomain are quotas on the feeds that strangers add.
	PerAddress, PerDomain int64
	// Hubs replaces PerDomain for a domain, or PerAddress for an address.
	Hubs map[string]int64
}

// A Writer makes every change to the feeds and the directory.
type Writer struct {
	Publisher    Publisher
	Blocks       *statedir.Blocks
	PollInterval time.Duration
	Limits       Limits
	// Committed is told, in commit order, of the feeds that a transaction
	// touched and the tickets that it ended.
	Committed func([]*store.Feed, []bus.Receipt)
	Now       func() time.Time
	Logger    *slog.Logger

	mu sync.Mutex
}

// A transaction collects what is reported once it has committed.
type transaction struct {
	*Writer
	tx       *store.Tx
	publish  func(store.Update) (bool, error)
	now      time.Time
	feeds    []*store.Feed
	receipts []bus.Receipt
	notices  []func()
}

func (w *Writer) commit(write func(*transaction) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &transaction{Writer: w, now: w.Now()}
	err := w.Publisher.Commit(func(tx *store.Tx, publish func(store.Update) (bool, error)) error {
		t.tx, t.publish = tx, publish
		return write(t)
	})
	if errors.Is(err, store.ErrUnreleased) {
		// The feeds have changed all the same, and doing it again may not touch them.
		t.receipts = nil
	} else if err != nil {
		return err
	}
	for _, notice := range t.notices {
		notice()
	}
	w.Committed(t.feeds, t.receipts)
	return err
}

// retryPause is the time between attempts while the database cannot be written.
const retryPause = 250 * time.Millisecond

// Apply commits runs, waiting for as long as the database cannot be written.
// Its error is fatal.
func (w *Writer) Apply(ctx context.Context, runs []*bus.Run) error {
	for failing := false; ; failing = true {
		err := w.commit(func(t *transaction) error { return t.applyAll(runs) })
		switch {
		case err == nil || errors.Is(err, store.ErrUnknownOutcome):
			return err
		case errors.Is(err, store.ErrHalted):
			w.Committed(nil, receipts(runs, bus.Failed))
			return nil
		case !errors.Is(err, store.ErrUnavailable):
			return w.isolate(ctx, runs, err)
		case !failing:
			w.Logger.Error("ingest waits until the database can be written", "error", err)
		}
		if clock.Sleep(ctx, retryPause) != nil {
			return nil
		}
	}
}

// isolate halves a batch that failed until the run at fault stands alone, so
// that one feed cannot stop the others. That feed backs off.
func (w *Writer) isolate(ctx context.Context, runs []*bus.Run, cause error) error {
	if half := len(runs) / 2; half > 0 {
		if err := w.Apply(ctx, runs[:half]); err != nil {
			return err
		}
		return w.Apply(ctx, runs[half:])
	}
	w.Logger.Error("a run could not be applied", "feed", runs[0].FeedID, "error", cause)
	err := w.commit(func(t *transaction) error {
		t.receipts = receipts(runs, bus.Failed)
		return t.with(runs[0].FeedID, func(s *subscription) error {
			if s != nil && s.Generation == runs[0].Generation {
				s.NextGeneration()
				s.fail(feedhttp.Trouble{
					Code: "internal_error", Detail: cause.Error(),
					Message: "The registry could not store this feed's entries. Its operator should run `registry audit`.",
				}, 0)
				s.retryDocuments()
			}
			return nil
		})
	})
	if errors.Is(err, store.ErrUnknownOutcome) {
		return err
	}
	return nil // the scheduler's deadline deals with a ticket that never ends
}

// applyAll takes one feed at a time, so that its runs make one change of its record.
func (t *transaction) applyAll(runs []*bus.Run) error {
	byFeed := map[string][]*bus.Run{}
	for _, run := range runs {
		byFeed[run.FeedID] = append(byFeed[run.FeedID], run)
	}
	for _, run := range runs {
		if own := byFeed[run.FeedID]; own != nil {
			delete(byFeed, run.FeedID)
			if err := t.with(run.FeedID, func(s *subscription) error { return t.applyTo(s, own) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transaction) applyTo(s *subscription, runs []*bus.Run) (err error) {
	for i, run := range runs {
		verdict := bus.Disowned
		if s != nil && s.Generation == run.Generation && (!run.Pushed || !s.PullOnly) {
			if verdict, err = s.apply(run); err != nil {
				return err
			}
		}
		t.receipts = append(t.receipts, receipts(runs[i:i+1], verdict)...)
	}
	return nil
}

func receipts(runs []*bus.Run, verdict bus.Verdict) (all []bus.Receipt) {
	for _, run := range runs {
		if run.Ticket != 0 {
			all = append(all, bus.Receipt{Ticket: run.Ticket, Verdict: verdict})
		}
	}
	return all
}

// request commits a change that a caller waits for. Its refusals are Problems.
func (w *Writer) request(write func(*transaction) error) error { return store.Refusal(w.commit(write)) }

func conflict(code, format string, args ...any) error {
	return feedhttp.NewProblem(http.StatusConflict, code, format, args...)
}
