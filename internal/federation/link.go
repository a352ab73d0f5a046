package federation

import (
	"cmp"
	"context"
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
	adoptionPart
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
	// readyAt advances with each byte stored of the log, which waits while it is in the future. It belongs to watch.
	readyAt time.Time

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

// report gives a part the trouble that explains an error, or with nil clears it.
func (l *link) report(part int, err error) {
	var trouble *feedhttp.Trouble
	if err != nil {
		trouble = new(egress.Explain(store.Refusal(err)))
		trouble.Message = [parts]string{"Its log cannot be followed. ", "Heads cannot be exchanged. ", "A feed cannot be read from its relay. "}[part] + trouble.Message
	}
	l.setTrouble(part, trouble)
}

// setTrouble logs a trouble that is new.
func (l *link) setTrouble(part int, trouble *feedhttp.Trouble) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if was := l.troubles[part]; trouble != nil && l.alive.Err() == nil && (was == nil || was.Code != trouble.Code) {
		l.Logger.Warn("a peer has a problem", "peer", l.n, "code", trouble.Code, "error", cmp.Or(trouble.Detail, trouble.Message))
	}
	if l.troubles[part] = trouble; part == gossipPart && trouble == nil {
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
