package recovery

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"time"

	"verifeed/feed"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
	"verifeed/publish"
)

// startAgain gives the rebuilt feeds a new log, under a new key. No rotation
// joins it to the old one, since that entry could itself be the fork.
//
// With relist, it begins with the old log's directory. Otherwise withdrawals
// may have been lost, so each agent waits for a fresh head.
func (r *recovery) startAgain(old *store.DB, relist bool) error {
	next, err := statedir.Open(filepath.Join(r.State, workDir))
	if err != nil {
		return err
	}
	defer next.Close()
	key, err := next.StageKey()
	if err := cmp.Or(err, next.ResetMark()); err != nil {
		return err
	}
	db, err := r.stage(r.work(rebuilt), restarted)
	if err != nil {
		return err
	}
	r.FeedID = key.ID()
	err = db.Update(func(tx *store.Tx) error {
		if err := cmp.Or(tx.ClearLog(), tx.EndLogAt(feed.NoSeq), tx.SetFirstKey(key.ID(), 0)); err != nil || relist {
			return err
		}
		return eachFeed(&tx.View, func(f *store.Feed) error { return r.awaitFreshHead(tx, f) })
	})
	if err != nil {
		return err
	}
	publisher, err := publish.Open(db, next, time.Now, slog.New(slog.DiscardHandler))
	if err == nil && relist {
		err = old.View(r.ctx, func(v *store.View) error { return r.relist(v, publisher) })
	}
	if err == nil {
		err = r.heal(db, restarted)
	}
	if err == nil {
		err = r.finish(db)
	}
	if err != nil {
		return err
	}
	return r.state.StartAgain(next, "replaced-"+store.Stamp(r.now), func() (err error) {
		r.Replaced, err = store.Replace(r.Data, r.work(restarted), r.now)
		return err
	})
}

func (r *recovery) awaitFreshHead(tx *store.Tx, f *store.Feed) error {
	if f.State == store.Blocked {
		return nil
	}
	hold := r.freshHold(f.Cursor.At.Since())
	if f.Hold != nil {
		hold.Seq, hold.Source, hold.Empty = max(hold.Seq, f.Hold.Seq), f.Hold.Source, f.Hold.Empty
	}
	f.Hold, f.DueAt, f.Validator = hold, r.now, ""
	return tx.SaveFeed(f)
}

// relist registers the old log's agents whose records are in hand, in their order.
func (r *recovery) relist(old *store.View, publisher *publish.Publisher) error {
	for after := int64(0); ; {
		agents, err := old.Agents(store.Filter{}, after, rowsAtOnce)
		if err != nil || len(agents) == 0 {
			return err
		}
		after = agents[len(agents)-1].N
		err = publisher.Commit(func(_ *store.Tx, put func(store.Update) (bool, error)) error {
			for i := range agents {
				record, body, err := currentRecord(old, &agents[i])
				if err == nil && record != nil {
					_, err = put(store.Update{AgentID: agents[i].ID, Record: record, Body: body})
				}
				if err != nil {
					return err
				}
			}
			return r.ctx.Err()
		})
		if err != nil {
			return err
		}
	}
}
