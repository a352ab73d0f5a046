package mirror

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

// A record that could not be had is tried again after a pause that doubles.
const firstPause, longestPause = time.Second, time.Hour

// An Update runs a write in a transaction: a new one, as [store.DB.Update] does, or one that is open.
type Update func(write func(*store.Tx) error) error

// Within returns the update that stays within a transaction.
func Within(tx *store.Tx) Update {
	return func(write func(*store.Tx) error) error { return write(tx) }
}

// Fill tries once for every wanted record that has had no try. Those that it
// does not get stay wanted; once the source fails, it asks for no more. Only a
// failure of the store or the end of ctx is an error.
func (c Copier) Fill(ctx context.Context, update Update, now time.Time) error {
	failure, err := c.fillDue(ctx, update, time.Time{}, now)
	if err != nil || failure == nil {
		return err
	}
	c.notef("records cannot be fetched now: %v", failure)
	return update(func(tx *store.Tx) error { return tx.PostponeUntried(now.Add(firstPause)) })
}

// fillDue tries for the records that are due by a time, until the source fails.
// What one request has brought is stored, by one update, while the next is made.
func (c Copier) fillDue(ctx context.Context, update Update, by, now time.Time) (failure, err error) {
	for got := []fetched(nil); ; {
		var (
			request sync.WaitGroup
			next    []fetched
		)
		if failure == nil {
			feedID, wants, err := due(update, by, got)
			if err != nil {
				return nil, err
			}
			if len(wants) > 0 {
				request.Go(func() { next, failure = c.fetch(ctx, feedID, wants) })
			}
		}
		if len(got) > 0 {
			err = update(func(tx *store.Tx) error { return put(tx, got, now) })
		}
		request.Wait()
		if got = next; err != nil || len(got) == 0 || ctx.Err() != nil {
			return failure, cmp.Or(err, ctx.Err())
		}
	}
}

// due returns the log's DID and one request's worth of wants, other than those in hand.
func due(update Update, by time.Time, inHand []fetched) (feedID string, wants []store.Want, _ error) {
	err := update(func(tx *store.Tx) error {
		keys, err := tx.Keys()
		if err != nil {
			return err
		}
		feedID = keys[len(keys)-1].FeedID
		wants, err = tx.Wants(by, len(inHand)+feedhttp.MaxBulk)
		return err
	})
	held := make(map[int64]bool, len(inHand))
	for _, f := range inHand {
		held[f.N] = true
	}
	wants = slices.DeleteFunc(wants, func(w store.Want) bool { return held[w.N] })
	return feedID, wants[:min(len(wants), feedhttp.MaxBulk)], err
}

// A fetched is a want that has been tried. Its record is nil if none verified.
type fetched struct {
	store.Want
	record *registry.Record
	body   []byte
}

// fetch tries for the first few of the wants.
func (c Copier) fetch(ctx context.Context, feedID string, wants []store.Want) ([]fetched, error) {
	if c.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.patience)
		defer cancel()
	}
	digests := make([]string, len(wants))
	for i := range wants {
		digests[i] = wants[i].FactsHash
	}
	bodies, err := c.Source.Documents(ctx, feedID, digests, registry.MaxRecordSize)
	got := make([]fetched, len(bodies))
	for i, body := range bodies {
		if got[i].Want, got[i].body = wants[i], body; body != nil {
			// Another implementation's AgentFacts need not be a record, and then lists nothing.
			got[i].record, _ = subscriber.CheckRecord(body, wants[i].ID, wants[i].Listing)
		}
	}
	return got, err
}

// put stores the records of wants that are still current, and postpones those that have none.
func put(tx *store.Tx, got []fetched, now time.Time) error {
	for _, f := range got {
		agent, err := tx.Agent(f.ID)
		switch {
		case err != nil || agent.Seq != f.Seq:
		case f.record == nil:
			pause := min(firstPause<<min(f.Tries, 20), longestPause)
			f.Tries++
			err = tx.Postpone(&f.Want, now.Add(pause))
		default:
			err = cmp.Or(tx.PutRecord(agent, f.record, f.body), tx.Unwant(agent))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
