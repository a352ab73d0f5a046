package mirror

import (
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// A Copier writes a verified log and its current records into a store, with
// the code that a registry writes its own with. It leaves
// transactions and heads to the caller: see [store.Tx.SetHead].
type Copier struct {
	// Source is where records come from. Its Notef, if set, hears of what is passed over.
	Source feedhttp.Follower
	// Keep leaves a deregistered agent's records, as the log's own registry does.
	Keep bool

	patience time.Duration // for one request; 0 leaves it to the follower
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

func (c Copier) notef(format string, args ...any) {
	if c.Source.Notef != nil {
		c.Source.Notef(format, args...)
	}
}
