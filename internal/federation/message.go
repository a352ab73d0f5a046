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
