package mirror

import (
	"context"
	"errors"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

// keepUp tries again for the records that are due, and expires superseded ones.
func (m *Mirror) keepUp(ctx context.Context) error {
	var expireAt time.Time
	for ticks := time.Tick(firstPause); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		err := m.retry(ctx)
		for now := m.now(); err == nil && now.After(expireAt) && ctx.Err() == nil; {
			err = m.db.Update(func(tx *store.Tx) (err error) { expireAt, err = tx.ExpireRecords(now); return err })
		}
		if errors.Is(err, store.ErrUnknownOutcome) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			m.logger.Error("records cannot be stored", "error", err)
		}
	}
}

// retry fetches outside any transaction, so that no entry waits for it.
func (m *Mirror) retry(ctx context.Context) error {
	for m.Log.Key().Head != nil {
		wants, err := store.Read(ctx, m.db, func(v *store.View) ([]store.Want, error) { return v.Wants(m.now(), feedhttp.MaxBulk) })
		if err != nil || len(wants) == 0 {
			return err
		}
		got, failure := Copier{Source: m.Source}.fetch(ctx, m.Log.Key().FeedID, wants)
		if len(got) == 0 {
			return nil // the source is out of reach, as the follower reports
		}
		err = m.db.Update(func(tx *store.Tx) error {
			var current []fetched
			for _, f := range got {
				if agent, err := tx.Agent(f.ID); err != nil {
					return err
				} else if agent.Seq == f.Seq {
					current = append(current, f)
				}
			}
			return put(tx, current, m.now())
		})
		if err != nil || failure != nil {
			return err
		}
	}
	return nil
}
