package federation

import (
	"context"
	"fmt"
	"slices"

	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
	"verifeed/internal/store"
)

// Keys and entries cost a peer nothing, so what it can make us store is bounded here.

// rotationCost is taken from a log's allowance at each rotation, since all its keys are read with the peer.
const rotationCost = 1 << 20

// pace takes stored bytes from the log's allowance, and returns when that is no longer overdrawn.
func (l *link) pace(ctx context.Context, size int) error {
	now := l.Now()
	l.readyAt = store.Charge(l.readyAt, now, size, l.DailyBytes)
	wait := l.readyAt.Sub(now)
	if wait <= 0 {
		return nil
	}
	if wait > l.Interval {
		l.setTrouble(logPart, &feedhttp.Trouble{Code: "quota_exceeded", Message: fmt.Sprintf(
			"Its log has used its allowance of %d MiB a day, and is read no faster. If it is honest, raise --daily-mib.", l.DailyBytes>>20)})
	}
	return clock.Sleep(ctx, wait)
}

// withinQuota drops the errands that would adopt more feeds than the peer's quota.
// The trouble stands until the peer is added again, which offers them once more.
func (l *link) withinQuota(v *store.View, p *store.Peer, errands []store.Errand) ([]store.Errand, error) {
	if !slices.ContainsFunc(errands, func(e store.Errand) bool { return e.Adopts }) {
		return errands, nil
	}
	adopted, err := v.CountAdopted(p)
	errands = slices.DeleteFunc(errands, func(e store.Errand) bool {
		if e.Adopts {
			adopted++
		}
		return e.Adopts && adopted > l.FeedsPerPeer
	})
	if adopted > l.FeedsPerPeer {
		l.setTrouble(adoptionPart, &feedhttp.Trouble{Code: "quota_exceeded", Message: fmt.Sprintf(
			"It offers more agents than its quota of %d. To adopt the rest, raise --feeds-per-peer and add the peer again.", l.FeedsPerPeer)})
	}
	return errands, err
}
