package federation

import (
	"slices"

	"verifeed/feed"
	"verifeed/internal/store"
)

// A sighting is what we hold of one feed: our own log, a peer's, or an agent's.
// The zero value is that of a feed that we do not know.
type sighting struct {
	own   bool
	peer  *store.Peer
	agent *store.Feed

	latest *feed.Head    // reached
	pins   []feed.Signed // heads seen and not yet reached
	at     *feed.Signed  // at the seq asked for, if it is held; a head rather than an entry
	fork   *feed.Fork
}

// look returns what we hold of a feed, and of one seq in it.
func (g *Federation) look(v *store.View, id string, seq int64) (s sighting, err error) {
	var held lookup
	keys := g.Log.Keys()
	if i := slices.IndexFunc(keys, func(k store.Key) bool { return k.FeedID == id }); i >= 0 {
		s.own, s.latest = true, keys[i].Head
		held = func() (*feed.Entry, *feed.Head, error) { e, err := v.LogEntry(seq); return e, nil, err }
	} else if held, err = s.lookAtPeer(v, id, seq); held == nil && err == nil {
		held, err = s.lookAtAgent(v, id, seq)
	}
	if held == nil || err != nil || seq == feed.NoSeq {
		return s, err
	}
	if s.latest != nil && s.latest.Seq == seq {
		s.at = &feed.Signed{Head: s.latest}
		return s, nil
	}
	switch e, head, err := held(); {
	case err != nil || e == nil || e.FeedID != id:
		return s, err
	case head != nil:
		s.at = &feed.Signed{Head: head}
	default:
		s.at = &feed.Signed{Entry: e}
	}
	return s, nil
}

// A lookup reads the entry and the head at one seq. Either may be nil.
type lookup = func() (*feed.Entry, *feed.Head, error)

func (s *sighting) lookAtPeer(v *store.View, id string, seq int64) (lookup, error) {
	key, err := v.PeerKey(id)
	if key == nil || err != nil {
		return nil, err
	}
	if s.peer, err = v.Peer(key.Peer); err != nil {
		return nil, err
	}
	s.latest, s.pins = key.Head, s.peer.Place.Pins()
	s.fork, err = v.PeerFork(key.Peer)
	return func() (*feed.Entry, *feed.Head, error) { return v.PeerEntry(key.Peer, seq) }, err
}

func (s *sighting) lookAtAgent(v *store.View, id string, seq int64) (lookup, error) {
	f, err := v.Feed(id)
	if f == nil || err != nil {
		return nil, err
	}
	if s.agent, s.latest, s.pins = f, f.Cursor.Reached, f.Cursor.Pins(); f.State == store.Forked {
		s.fork, err = v.Fork(id)
	}
	return func() (*feed.Entry, *feed.Head, error) {
		e, err := v.Entry(f.N, seq)
		if e == nil || err != nil {
			return nil, nil, err
		}
		head, err := v.HeadAt(f.N, seq)
		return e, head, err
	}, err
}

// size is about how many bytes of entries were read for the sighting.
func (s *sighting) size() (size int) {
	objects := []*feed.Signed{s.at}
	if s.fork != nil {
		objects = append(objects, &s.fork.A, &s.fork.B)
	}
	for _, object := range objects {
		if object != nil && object.Entry != nil {
			size += len(object.Entry.Payload) + len(object.Entry.IssuedAt)
		}
	}
	return size
}

// holds reports whether a head names an entry that we hold.
func (s *sighting) holds(head *feed.Head) bool {
	return s.at != nil && slices.Contains(s.at.Claims(), head.Position())
}

// against returns the proof that a head makes with what we hold, or nil.
func (s *sighting) against(head *feed.Head) *feed.Fork {
	objects := slices.DeleteFunc(slices.Clone(s.pins), func(pin feed.Signed) bool { return pin.FeedID() != head.FeedID })
	if s.at != nil {
		objects = append(objects, *s.at)
	}
	return feed.FindFork(append(objects, feed.Signed{Head: head}))
}

// listens reports whether a stranger's word, if it is signed, can change an agent's feed.
// After a reset it cannot, since the abandoned branch stays validly signed.
func (s *sighting) listens() bool { return s.agent != nil && s.agent.Active() && !s.agent.PullOnly }
