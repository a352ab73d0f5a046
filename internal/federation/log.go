package federation

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

// follower may join a log at the checkpoint with which a key begins.
func (g *Federation) follower(peerURL string) feedhttp.Follower {
	return feedhttp.Follower{
		Client: g.Client.Client, URL: feedhttp.Route(peerURL, "/feed"), AdoptPruned: true,
		Interval: min(g.Interval, feedhttp.DefaultInterval), Patience: g.Interval,
	}
}

var errForked = errors.New("the log has forked")

// watch follows the peer's log, until that forks.
func (l *link) watch(ctx context.Context) {
	for failures := 1; ; failures++ {
		err := l.follow(ctx, func() { failures = 1; l.report(logPart, nil) })
		if fork := feed.ForkOf(err); fork != nil {
			err = cmp.Or(l.convict(fork), errForked)
		}
		if errors.Is(err, errForked) {
			return
		}
		l.report(logPart, err)
		if clock.Sleep(ctx, l.follower("").Backoff(err, failures)) != nil {
			return
		}
	}
}

func (l *link) follow(ctx context.Context, verified func()) error {
	p, forked, err := l.load(ctx)
	if err != nil || forked {
		return cmp.Or(err, errForked)
	}
	begun := p.Place.At.Hash != ""
	return l.follower(p.URL).Follow(egress.Trust(ctx, p.URL), p.Place, func(run feedhttp.Run) error {
		// Entries passed over later on could hide a fork.
		if run.Adopted && begun {
			return &feed.Error{Reason: feed.ChainBreak, Message: fmt.Sprintf("the log goes on at checkpoint %d, past the entries held", run.Entries[0].Seq)}
		}
		if verified(); len(run.Entries) == 0 {
			return nil
		}
		begun = true
		var size int
		err := l.commit(func(tx *store.Tx) (err error) {
			if fork, err := tx.PeerFork(l.n); err != nil || fork != nil {
				return cmp.Or(err, errForked)
			}
			size, err = tx.AppendPeerLog(l.n, run)
			return err
		})
		if err != nil {
			return err
		}
		if run.Place.FeedID != run.Entries[0].FeedID {
			size += rotationCost
		}
		return l.pace(ctx, size)
	})
}

// convict keeps a verified proof against a key of a peer's log, unless there is one.
func (g *Federation) convict(fork *feed.Fork) error {
	return g.commit(func(tx *store.Tx) error {
		if held, err := tx.Fork(fork.FeedID); err != nil || held != nil {
			return err
		}
		g.Logger.Error("a peer's log has forked", "log", fork.FeedID, "seq", fork.Seq)
		return tx.AddEvidence(fork, g.Now())
	})
}
