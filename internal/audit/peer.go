package audit

import (
	"bytes"

	"verifeed/feed"
	"verifeed/internal/store"
)

// checkPeers verifies our copies of peers' logs, for which we vouch to others.
func (a *auditor) checkPeers() {
	var peers []store.Peer
	a.view(func(v *store.View) (err error) { peers, err = v.Peers(); return err })
	for i := range peers {
		a.checkPeer(&peers[i])
	}
}

// checkPeer follows a log as far as it went when the audit began. Its faults are named by its first key.
func (a *auditor) checkPeer(p *store.Peer) {
	keys, end := p.Keys(), p.Place.At
	c := newChain(a, keys[0], 0)
	for key := 0; c.at.Seq < end.Since(); {
		var (
			b     batch
			heads [][]byte
			kept  *store.Peer
		)
		add := func(seq int64, entry, head []byte) bool {
			if key+1 < len(keys) && glance(entry).FeedID == keys[key+1] {
				if len(b.seqs) > 0 {
					return false
				}
				key++
			}
			b.add(seq, entry)
			heads = append(heads, bytes.Clone(head))
			return seq < end.Seq && !b.full()
		}
		if !a.view(func(v *store.View) (err error) {
			if kept, err = v.Peer(p.N); err != nil {
				return err
			}
			return v.EachPeerEntry(p.N, c.at.Seq, add)
		}) || kept == nil {
			return
		}
		if len(b.seqs) == 0 {
			c.fail(c.at.Seq+1, end.Seq, "entries %d to %d are missing, up to the cursor", c.at.Seq+1, end.Seq)
			return
		}
		if c.at.Seq == feed.NoSeq && glance(b.values[0]).Type == feed.CheckpointType { // a copy may begin at one
			c.at.Seq = b.seqs[0] - 1
		}
		c.take(keys[key], &b, func(i int, e *feed.Entry) {
			if len(heads[i]) == 0 {
				return
			}
			if head, err := feed.ParseHead(heads[i]); err != nil || head.Position() != e.Position() || head.FeedID != e.FeedID || head.Verify() != nil {
				c.fault(Head, c.name, e.Seq, "the head kept with the entry is not its own")
			}
		})
	}
	if !c.damaged && c.at.Hash != end.Hash {
		c.fault(Feed, c.name, c.at.Seq, "the cursor is not at the last entry held")
	}
	a.view(func(v *store.View) error {
		for _, id := range keys {
			if key, err := v.PeerKey(id); err != nil {
				c.fault(Head, c.name, feed.NoSeq, "%v", err)
			} else if key != nil && key.Head != nil {
				c.checkHead(id, key.Head, func(seq int64) (*feed.Entry, error) { e, _, err := v.PeerEntry(key.Peer, seq); return e, err })
			}
		}
		return nil
	})
}

func glance(entry []byte) feed.Entry {
	e, _ := feed.ParseEntry(entry) // the chain names one that is damaged
	return e
}
