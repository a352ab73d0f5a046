package federation

import (
	"cmp"
	"context"
	"errors"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/clock"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

// exchangesPerRound bounds a round, so that a long backlog of news does not hold errands back.
const exchangesPerRound = 32

// gossip holds a round at once, and then at each interval or when asked.
func (l *link) gossip(ctx context.Context) {
	for asked := make(chan struct{}); ; {
		pause := l.Interval
		if l.round(ctx) {
			pause = 0
		}
		close(asked)
		select {
		case <-ctx.Done():
			return
		case asked = <-l.rounds:
		case <-time.After(pause):
			asked = make(chan struct{})
		}
	}
}

// awaitRound returns after a round that begins after the call.
func (l *link) awaitRound(ctx context.Context) {
	done := make(chan struct{})
	select {
	case l.rounds <- done:
		select {
		case <-done:
		case <-ctx.Done():
		}
	case <-l.alive.Done():
	case <-ctx.Done():
	}
}

// round exchanges news with the peer, and reads from its relay what that shows
// we lack. It reports whether work is left that can be done at once.
func (l *link) round(ctx context.Context) (more bool) {
	p, forked, err := l.load(ctx)
	if err != nil {
		l.report(gossipPart, err)
		return false
	}
	p.Adopt = p.Adopt && !forked
	more, err = l.exchangeAll(ctx, p)
	if l.report(gossipPart, err); err != nil {
		return false
	}
	before := l.proofs(ctx)
	left, err := l.runErrands(ctx, p)
	if err != nil {
		l.report(relayPart, err)
	}
	// A fork that only the relay's entries could show goes back in the same round.
	if l.proofs(ctx) != before {
		more, err = l.exchangeAll(ctx, p)
		l.report(gossipPart, err)
	}
	return err == nil && (more || left)
}

// proofs returns how many forks we have evidence of.
func (l *link) proofs(ctx context.Context) int64 {
	n, _ := changelog.Read(ctx, l.Log, func(v *store.View) (int64, error) { return v.CountEvidence("") }) // the next exchange fails too
	return n
}

func (l *link) exchangeAll(ctx context.Context, p *store.Peer) (more bool, err error) {
	for i := range exchangesPerRound {
		more, err = l.exchange(ctx, p)
		// The peer's limit on our rate only ends the round: the cursors are saved.
		// A round that is asked for straight after that one waits for its first exchange.
		if problem, ok := errors.AsType[*feedhttp.Problem](err); ok && problem.Code == "rate_limited" {
			if i > 0 {
				return false, nil
			}
			_ = clock.Sleep(ctx, min(problem.RetryAfter, l.Interval)) // the exchange then fails too
			more, err = l.exchange(ctx, p)
		}
		if !more || err != nil {
			break
		}
	}
	return more, err
}

// exchange sends one message and takes the answer. The cursors move together
// with the errands that it gives rise to, and a quiet exchange writes nothing.
func (l *link) exchange(ctx context.Context, p *store.Peer) (more bool, err error) {
	next, message := *p, newDraft()
	message.Cursor = &p.Heard
	err = l.Log.View(ctx, func(v *store.View) (err error) {
		next.Told, more, err = l.addNews(v, message, p.Told)
		return err
	})
	if err != nil {
		return false, err
	}
	request, cancel := context.WithTimeout(egress.Trust(ctx, p.URL), l.Timeout)
	defer cancel()
	answer, err := l.Client.Gossip(request, p.URL, &message.Gossip)
	if err != nil {
		return false, err
	}
	var errands []store.Errand
	err = l.examine(ctx, answer, func(f *finding) error {
		known := f.fork != nil
		if err := l.act(ctx, f); err != nil {
			return err
		}
		more = more || f.head != nil && f.fork != nil && !known // the peer is still to hear of it
		if f.lacks(p.Adopt) {
			errands = append(errands, store.Errand{FeedID: f.head.FeedID, Adopts: f.agent == nil})
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if next.Heard = *cmp.Or(answer.Cursor, &p.Heard); next.Heard != p.Heard || next.Told != p.Told || len(errands) > 0 {
		err = l.commit(func(tx *store.Tx) error {
			if err := l.putErrands(tx, p, errands); err != nil {
				return err
			}
			return tx.SetGossip(&next)
		})
	}
	if err != nil {
		return false, err
	}
	more = more || answer.More && next.Heard > p.Heard
	*p = next
	return more, nil
}
