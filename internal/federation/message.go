package federation

import (
	"context"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

const (
	// newsAtOnce and fullSize end a message's news, and leave room for what else it holds.
	newsAtOnce = 500
	fullSize   = 1 << 20
)

// A draft is a message being written. It says one thing of each feed.
type draft struct {
	feedhttp.Gossip
	size int
	said map[string]bool
}

func newDraft() *draft { return &draft{said: map[string]bool{}} }

// say adds the proof against a feed, if there is one and room for it, or else its head.
func (d *draft) say(head *feed.Head, fork *feed.Fork) {
	switch {
	case fork != nil && d.size < fullSize:
		if !d.said[fork.FeedID] {
			data, _ := fork.MarshalJSON() // its objects have been parsed
			d.Evidence, d.size, d.said[fork.FeedID] = append(d.Evidence, *fork), d.size+len(data), true
		}
	case head != nil && !d.said[head.FeedID]:
		d.Heads, d.size, d.said[head.FeedID] = append(d.Heads, *head), d.size+len(head.AppendJSON(nil)), true
	}
}

// addNews adds the feeds that have changed after a cursor, and then the head of
// our log and of each peer's. It returns the next cursor, and whether more waits.
func (g *Federation) addNews(v *store.View, d *draft, cursor int64) (_ int64, more bool, _ error) {
	news, err := v.News(cursor, newsAtOnce)
	if err != nil {
		return 0, false, err
	}
	more = len(news) == newsAtOnce
	for i, n := range news {
		if i > 0 && d.size >= fullSize {
			more = true
			break
		}
		var fork *feed.Fork
		if n.Forked {
			if fork, err = v.Fork(n.FeedID); err != nil {
				return 0, false, err
			}
		}
		// Only the operator may list subscriptions. A proof is public anyway.
		if cursor = n.N; n.Public || fork != nil {
			d.say(n.Head, fork)
		}
	}
	d.say(g.Log.Key().Head, nil)
	peers, err := v.Peers()
	for i := 0; i < len(peers) && err == nil; i++ {
		var fork *feed.Fork
		fork, err = v.PeerFork(peers[i].N)
		d.say(peers[i].Place.Reached, fork)
	}
	return cursor, more, err
}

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

// Answer takes anyone's message. It answers each head that is not our latest
// with ours, or with the proof of a fork, and a cursor with the news after it.
// pay is first told how many items that will take, and may refuse.
func (g *Federation) Answer(ctx context.Context, message *feedhttp.Gossip, pay func(items int) error) (*feedhttp.Gossip, error) {
	var (
		news int64
		err  error
	)
	if message.Cursor != nil {
		news, err = changelog.Read(ctx, g.Log, func(v *store.View) (int64, error) { return v.CountNews(*message.Cursor, newsAtOnce) })
	}
	if err == nil {
		err = pay(message.Items() + int(news))
	}
	if err != nil {
		return nil, err
	}
	answer, met := newDraft(), map[string]bool{}
	err = g.examine(ctx, message, func(f *finding) error {
		// A registry says one thing of each feed, so only a stranger pays for what repeats make us read.
		id, _ := f.subject()
		if met[id] {
			if err := pay(f.size() / resource.GossipItemSize); err != nil {
				return err
			}
		}
		met[id] = true
		if err := g.act(ctx, f); err != nil {
			return store.Refusal(err)
		}
		if f.head != nil && (f.fork != nil || f.latest != nil && f.latest.Position() != f.head.Position()) {
			answer.say(f.latest, f.fork)
		}
		return nil
	})
	if err == nil && message.Cursor != nil {
		answer.Cursor = new(int64)
		err = g.Log.View(ctx, func(v *store.View) (err error) {
			*answer.Cursor, answer.More, err = g.addNews(v, answer, *message.Cursor)
			return err
		})
	}
	return &answer.Gossip, err
}
