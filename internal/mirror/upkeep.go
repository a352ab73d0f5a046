package mirror

import (
	"context"
	"errors"
	"time"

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
	if m.Log.Key().Head == nil {
		return nil // the first copy is still fetching them
	}
	_, err := Copier{Source: m.source}.fillDue(ctx, m.db.Update, m.now(), m.now()) // the follower reports a source that fails
	return err
}
