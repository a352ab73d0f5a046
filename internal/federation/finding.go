package federation

import (
	"context"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

// A finding is a head or a proof from a message, with what we hold of its feed.
type finding struct {
	sighting
	head  *feed.Head
	proof *feed.Fork
}

// subject returns the feed and the seq that the finding speaks of.
func (f *finding) subject() (feedID string, seq int64) {
	if f.proof != nil {
		return f.proof.FeedID, feed.NoSeq
	}
	return f.head.FeedID, f.head.Seq
}

// examine sets each item of a message against what we hold, and passes it to visit, outside
// any transaction. It checks no signature, and keeps about fullSize of our own data in memory.
func (g *Federation) examine(ctx context.Context, message *feedhttp.Gossip, visit func(*finding) error) error {
	findings := make([]finding, 0, message.Items())
	for i := range message.Evidence {
		findings = append(findings, finding{proof: &message.Evidence[i]})
	}
	for i := range message.Heads {
		findings = append(findings, finding{head: &message.Heads[i]})
	}
	for n := 0; len(findings) > 0; findings, n = findings[n:], 0 {
		err := g.Log.View(ctx, func(v *store.View) (err error) {
			for size := 0; n < len(findings) && size < fullSize && err == nil; n++ {
				id, seq := findings[n].subject()
				findings[n].sighting, err = g.look(v, id, seq)
				size += findings[n].size()
			}
			return err
		})
		for i := 0; i < n && err == nil; i++ {
			err = visit(&findings[i])
		}
		if err != nil {
			return err
		}
		clear(findings[:n])
	}
	return nil
}

// act keeps the fork that a finding proves, and sets f.fork. Signatures are
// checked only where they could change something, so a head that we hold costs none.
func (g *Federation) act(ctx context.Context, f *finding) error {
	switch {
	case f.own:
		return g.witness(ctx, f)
	case f.fork != nil || f.peer == nil && !f.listens():
		return nil
	case f.head != nil:
		f.fork = f.against(f.head)
	case f.proof.Verify() == nil:
		f.fork = f.proof
	}
	switch {
	case f.fork != nil && f.peer != nil:
		return g.convict(f.fork)
	case f.fork != nil:
		return g.Intake.Accuse(ctx, f.agent, f.fork)
	case f.head != nil && f.peer != nil && f.head.FeedID == f.peer.Place.FeedID && f.head.Seq > shown(f.peer) && f.head.Verify() == nil:
		if l := g.link(f.peer.N); l != nil {
			l.noteLead(f.head.Seq, shown(f.peer))
		}
	}
	return nil
}

// witness shows the publisher the heads of our own log in a finding.
func (g *Federation) witness(ctx context.Context, f *finding) error {
	if f.proof == nil {
		if f.holds(f.head) {
			return nil
		}
		return g.Publisher.Witness(ctx, f.head)
	}
	if err := g.Publisher.Witness(ctx, f.proof.A.Head); err != nil {
		return err
	}
	return g.Publisher.Witness(ctx, f.proof.B.Head)
}

// lacks reports whether a head shows that the peer's relay may have something for us.
func (f *finding) lacks(adopt bool) bool {
	switch {
	case f.head == nil || f.fork != nil || f.own || f.peer != nil:
		return false
	case f.agent == nil:
		return adopt && f.head.Verify() == nil
	case !f.listens():
		return false
	case f.head.Seq > f.agent.Cursor.At.Since():
		return f.head.Verify() == nil
	}
	return f.agent.Missing > 0 && f.head.Position() == f.agent.Cursor.At
}
