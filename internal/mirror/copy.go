package mirror

import (
	"context"
	"errors"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

// A record that could not be had is tried again after a pause that doubles.
const firstPause, longestPause = time.Second, time.Hour

// A Copier writes a verified log and its current records into a store, with
// the code that a registry writes its own with. Its methods take the caller's
// transaction, and leave heads to the caller: see [store.Tx.SetHead].
type Copier struct {
	// Source is where records come from. Its Notef, if set, hears of what is passed over.
	Source feedhttp.Follower
	// Patience is the time allowed for one request in [Copier.Fill]; 0 leaves it to the follower.
	Patience time.Duration
	// Keep leaves a deregistered agent's records, as the log's own registry does.
	Keep bool
}

// Append stores verified entries that directly follow the log's last, and folds
// them. It notes a new key, saves each checkpoint's snapshot, and erases the
// records of an agent that is deregistered. New records are left wanted.
func (c Copier) Append(tx *store.Tx, entries []feed.Entry, now time.Time) error {
	keys, err := tx.Keys()
	if err != nil {
		return err
	}
	signer := keys[len(keys)-1].FeedID
	for i := range entries {
		e := &entries[i]
		if e.FeedID != signer {
			if signer, err = e.FeedID, tx.AddKey(e.FeedID, e.Seq); err != nil {
				return err
			}
		}
		if err := c.append(tx, e, now); err != nil {
			return err
		}
	}
	return nil
}

func (c Copier) append(tx *store.Tx, e *feed.Entry, now time.Time) error {
	if e.Type == feed.CheckpointType {
		digest, err := tx.SaveSnapshot(e.Seq)
		if err != nil {
			return err
		}
		if checkpoint, _ := e.Checkpoint(); checkpoint.StateDigest != digest {
			c.notef("checkpoint %d is not the fold of the entries before it, so nobody can start at it from here", e.Seq)
		}
	}
	change, err := registry.ReadChange(e)
	if err != nil {
		c.notef("entry %d is skipped: %v", e.Seq, err)
	}
	agent, err := tx.AppendLog(e, change, now)
	if err != nil || agent == nil {
		return err
	}
	if !agent.Listed && !c.Keep {
		if err := tx.Erase(agent.ID); err != nil {
			return err
		}
	}
	return tx.Want(agent)
}

// Fill tries once for every wanted record that has had no try. Those that it
// does not get stay wanted; once the source fails, it asks for no more. Only a
// failure of the store or the end of ctx is an error.
func (c Copier) Fill(ctx context.Context, tx *store.Tx, now time.Time) error {
	keys, err := tx.Keys()
	if err != nil {
		return err
	}
	for {
		wants, err := tx.Wants(time.Time{}, feedhttp.MaxBulk)
		if err != nil || len(wants) == 0 {
			return err
		}
		for len(wants) > 0 {
			got, failure := c.fetch(ctx, keys[len(keys)-1].FeedID, wants)
			if err := errors.Join(ctx.Err(), put(tx, got, now)); err != nil {
				return err
			}
			if failure != nil {
				c.notef("records cannot be fetched now: %v", failure)
				return tx.PostponeUntried(now.Add(firstPause))
			}
			wants = wants[len(got):]
		}
	}
}

// A fetched is a want that has been tried. Its record is nil if none verified.
type fetched struct {
	store.Want
	record *registry.Record
	body   []byte
}

// fetch tries for the first few of the wants.
func (c Copier) fetch(ctx context.Context, feedID string, wants []store.Want) ([]fetched, error) {
	if c.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Patience)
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
func put(tx *store.Tx, got []fetched, now time.Time) (err error) {
	for _, f := range got {
		if f.record == nil {
			pause := min(firstPause<<min(f.Tries, 20), longestPause)
			f.Tries++
			err = tx.Postpone(&f.Want, now.Add(pause))
		} else if err = tx.PutRecord(&f.Agent, f.record, f.body); err == nil {
			err = tx.Unwant(&f.Agent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c Copier) notef(format string, args ...any) {
	if c.Source.Notef != nil {
		c.Source.Notef(format, args...)
	}
}
