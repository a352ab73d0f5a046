package federation

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
)

const (
	errandsPerRound = 1024
	errandsAtOnce   = 16
	// maxDoublings puts the ceiling of an errand's back-off at 64 intervals. By
	// then one that lacks only documents is given up, until the peer has news of it.
	maxDoublings = 6
)

func (l *link) putErrands(tx *store.Tx, p *store.Peer, errands []store.Errand) error {
	errands, err := l.withinQuota(&tx.View, p, errands)
	if err != nil {
		return err
	}
	for i := range errands {
		if err := tx.PutErrand(l.n, &errands[i]); err != nil {
			return err
		}
	}
	return nil
}

// runErrands does the errands that are due, and reports whether more are.
// Subscriptions come before adoptions, so that a rotated feed ends before its
// successor is met, and hands on the operator's settings.
func (l *link) runErrands(ctx context.Context, p *store.Peer) (left bool, failure error) {
	for _, adopts := range []bool{false, true} {
		if left || adopts && (!p.Adopt || l.logFails()) {
			break
		}
		errands, err := changelog.Read(ctx, l.Log, func(v *store.View) ([]store.Errand, error) {
			return v.Errands(l.n, adopts, l.Now(), errandsPerRound)
		})
		if err != nil {
			return false, err
		}
		if len(errands) == 0 {
			continue
		}
		var group errgroup.Group
		group.SetLimit(errandsAtOnce)
		done := make([]bool, len(errands))
		for i := range errands {
			group.Go(func() (err error) { done[i], err = l.runErrand(ctx, p, &errands[i]); return err })
		}
		failure, left = cmp.Or(failure, group.Wait()), len(errands) == errandsPerRound
		if ctx.Err() != nil {
			return false, nil
		}
		err = l.commit(func(tx *store.Tx) (err error) {
			for i := 0; i < len(errands) && err == nil; i++ {
				if e := &errands[i]; done[i] {
					err = tx.DeleteErrand(l.n, e.FeedID)
				} else {
					err = tx.PutErrand(l.n, e)
					left = left || e.Tries == 0 && !e.DueAt.After(l.Now())
				}
			}
			return err
		})
		if err != nil {
			return false, err
		}
	}
	// A trouble stands for as long as its errand may.
	if pending, err := changelog.Read(ctx, l.Log, func(v *store.View) (int64, error) { return v.CountErrands(l.n) }); err == nil && pending == 0 {
		l.report(relayPart, nil)
	}
	return left, failure
}

// runErrand takes one turn at the relay. Unless that is the last, it says when the next is due.
func (l *link) runErrand(ctx context.Context, p *store.Peer, e *store.Errand) (done bool, _ error) {
	var owner string
	if e.Adopts {
		owner = p.Keys()[0]
	}
	f, more, err := l.Intake.CatchUp(ctx, p.URL, e.FeedID, owner)
	problem, _ := errors.AsType[*feedhttp.Problem](err)
	refused := problem != nil && (problem.Status == http.StatusForbidden || problem.Status == http.StatusNotFound || problem.Status == http.StatusGone)
	e.Adopts = f == nil
	switch {
	case f != nil && f.ReadyAt.After(l.Now()) && (more || err != nil):
		e.DueAt = f.ReadyAt // the feed has used its allowance
		return false, nil
	case err == nil && more:
		e.Tries, e.DueAt = 0, l.Now()
		return false, nil
	case err == nil && (f == nil || f.Missing == 0 || e.Tries > maxDoublings):
		return true, nil
	case refused && (f == nil || problem.Status != http.StatusForbidden): // the peer has dropped the feed, or will not pass it on
		return true, nil
	}
	e.DueAt = l.Now().Add(l.Interval << min(e.Tries, maxDoublings))
	e.Tries++
	return false, err
}
