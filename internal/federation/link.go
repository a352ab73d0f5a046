package federation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/egress"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// The parts of a link that can be in trouble, the gravest first.
const (
	logPart = iota
	gossipPart
	relayPart
	parts
)

// A link is the work with one peer: its log is followed live, and heads are exchanged in rounds.
type link struct {
	*Federation
	n      int64
	alive  context.Context
	stop   context.CancelFunc
	work   sync.WaitGroup
	rounds chan chan struct{} // asks for a round now; the channel is closed after it

	mu         sync.Mutex
	gossipedAt *time.Time
	troubles   [parts]*feedhttp.Trouble
	// lead is the oldest seq of the peer's log that another has been shown before us, and since when.
	lead      int64
	leadSince time.Time
}

func (g *Federation) link(n int64) *link {
	found, _ := g.links.Load(n)
	l, _ := found.(*link)
	return l
}

func (g *Federation) connect(n int64) {
	if g.link(n) != nil || g.life.Err() != nil {
		return
	}
	l := &link{Federation: g, n: n, rounds: make(chan chan struct{}), lead: feed.NoSeq}
	l.alive, l.stop = context.WithCancel(g.life)
	g.links.Store(n, l)
	l.work.Go(func() { l.watch(l.alive) })
	l.work.Go(func() { l.gossip(l.alive) })
}

// disconnect returns once the link writes no more.
func (g *Federation) disconnect(n int64) {
	if l := g.link(n); l != nil {
		l.stop()
		l.work.Wait()
		g.links.Delete(n)
	}
}

// load returns the peer as committed, and whether its log has forked.
func (l *link) load(ctx context.Context) (p *store.Peer, forked bool, err error) {
	forked, err = changelog.Read(ctx, l.Log, func(v *store.View) (_ bool, err error) {
		if p, err = v.Peer(l.n); err != nil {
			return false, err
		}
		fork, err := v.PeerFork(l.n)
		return fork != nil, err
	})
	return p, forked, err
}

// report sets or, with nil, clears the trouble of a part, and logs a new one.
func (l *link) report(part int, err error) {
	var trouble *feedhttp.Trouble
	if err != nil {
		trouble = new(egress.Explain(store.Refusal(err)))
		trouble.Message = [parts]string{"Its log cannot be followed. ", "Heads cannot be exchanged. ", "A feed cannot be read from its relay. "}[part] + trouble.Message
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if was := l.troubles[part]; err != nil && l.alive.Err() == nil && (was == nil || was.Code != trouble.Code) {
		l.Logger.Warn("a peer has a problem", "peer", l.n, "code", trouble.Code, "error", err)
	}
	if l.troubles[part] = trouble; part == gossipPart && err == nil {
		l.gossipedAt = new(l.Now())
	}
}

// logFails reports whether the URL has stopped serving the peer's log, and so may have changed hands.
func (l *link) logFails() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.troubles[logPart] != nil
}

// noteLead takes a verified head of the peer's log, past the seq that it has shown us.
func (l *link) noteLead(seq, shown int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lead <= shown {
		l.lead, l.leadSince = seq, l.Now()
	}
}

func (l *link) describe(peer *resource.Peer, shown int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	peer.GossipedAt, peer.Problem = l.gossipedAt, cmp.Or(l.troubles[:]...)
	if peer.Problem == nil && l.lead > shown && l.Now().Sub(l.leadSince) > l.Interval {
		peer.Problem = &feedhttp.Trouble{Code: "withholding", Message: fmt.Sprintf(
			"It has signed head %d, and shows us nothing after entry %d. Check that its URL is not that of a stale copy.", l.lead, shown)}
	}
	switch {
	case peer.Problem != nil:
		peer.State = store.Failing
	case peer.GossipedAt != nil:
		peer.State = store.Following
	}
}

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
		if refusal, ok := errors.AsType[*feed.Error](err); ok && refusal.Fork != nil {
			err = cmp.Or(l.convict(refusal.Fork), errForked)
		}
		if errors.Is(err, errForked) {
			return
		}
		l.report(logPart, err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.follower("").Backoff(err, failures)):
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
		return l.commit(func(tx *store.Tx) error {
			if fork, err := tx.PeerFork(l.n); err != nil || fork != nil {
				return cmp.Or(err, errForked)
			}
			return tx.AppendPeerLog(l.n, run)
		})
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
