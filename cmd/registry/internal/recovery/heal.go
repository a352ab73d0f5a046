package recovery

import (
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/internal/audit"
	"verifeed/internal/store"
)

// heal audits a staged database, and drops what is damaged and can be read
// again, until the audit is clean or finds what cannot be mended.
func (r *recovery) heal(db *store.DB, name string) error {
	for mended := map[string]bool{}; ; {
		report, err := audit.Run(r.ctx, audit.Options{Data: r.work(name), Progress: r.Progress})
		if err != nil {
			return err
		}
		// A log that is about to be given up needs no heads.
		faults := slices.DeleteFunc(report.Faults, func(f audit.Fault) bool {
			return f.Part == audit.Head && f.FeedID == "" && r.NewKeyBecause != "" && name == rebuilt
		})
		if len(faults) == 0 {
			return nil
		}
		err = db.Update(func(tx *store.Tx) error {
			for _, fault := range faults {
				if done, err := r.mend(tx, fault); err != nil {
					return err
				} else if !done || mended[fault.String()] {
					return fmt.Errorf("the database has a fault that cannot be mended (%v); name a sound backup with --backup", fault)
				}
				r.Notef("dropped, to be read again where it can be: %s", fault.String())
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, fault := range faults {
			mended[fault.String()] = true
		}
	}
}

// mendPeer drops the copy of the peer's log, if there is one, that begins with a key.
func mendPeer(tx *store.Tx, feedID string) (done bool, _ error) {
	peers, err := tx.Peers()
	for _, p := range peers {
		if err == nil && p.Keys()[0] == feedID {
			done, err = true, tx.ClearPeerLog(p.N, feedID)
		}
	}
	return done, err
}

func (r *recovery) mend(tx *store.Tx, fault audit.Fault) (done bool, err error) {
	if fault.Part == audit.Record && fault.FeedID == "" && fault.Seq != nil {
		return true, tx.DeleteRecord(*fault.Seq)
	}
	if fault.Part == audit.Evidence && fault.Seq != nil {
		return true, tx.DeleteEvidence(fault.FeedID, *fault.Seq)
	}
	if done, err = mendPeer(tx, fault.FeedID); err != nil {
		return false, err
	}
	f, err := tx.Feed(fault.FeedID)
	if f == nil {
		return done, err
	}
	was := *f
	if err := r.forget(tx, f); err != nil {
		return false, err
	}
	// It is published again once it is back where it was.
	f.Hold, f.PullOnly = &store.Hold{Seq: was.Cursor.At.Since()}, was.PullOnly
	if was.Hold != nil {
		f.Hold = new(*was.Hold)
		f.Hold.Seq = max(f.Hold.Seq, was.Cursor.At.Since())
	}
	switch was.State {
	case store.Rotated:
		f.Hold.Seq = feed.MaxSeq
	case store.Forked, store.Paused:
		f.State, f.Problem = was.State, was.Problem
	case store.Blocked:
		f.State, f.BlockedBy, err = was.State, was.BlockedBy, tx.Erase(f.ID)
	}
	if err != nil {
		return false, err
	}
	return true, tx.SaveFeed(f)
}
