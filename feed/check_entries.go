package feed

import (
	"cmp"
	"io"
)

func (v *Verdict) checkEntries(r io.Reader, want Expected) error {
	var (
		stream      = newEntryStream(r)
		first, last *Entry
		c           chain
	)
	for {
		entries, fault := stream.next()
		if stream.values > 1 {
			v.Kind = KindEntries
		}
		if len(entries) == 0 && fault == nil {
			break
		}
		if first == nil && len(entries) > 0 {
			first = new(entries[0])
			c = chain{feedID: cmp.Or(want.FeedID, first.FeedID), at: Position{NoSeq, want.PrevHash}}
			if v.Kind == KindEntry && want.PrevHash == "" {
				c.at.Hash = first.PrevHash // a lone entry may come from anywhere in its feed
			}
			if v.Kind == KindEntry && first.Type == CheckpointType {
				v.Kind = KindCheckpoint
			}
		}
		if err := cmp.Or(c.extend(entries), fault); err != nil {
			return err
		}
		if want.Head != nil {
			if err := (&Page{Entries: entries}).checkPin(*want.Head); err != nil {
				return err
			}
		}
		last = &entries[len(entries)-1]
	}
	switch {
	case v.Kind == KindCheckpoint:
		v.found(last.FeedID, c.at, "checkpoint %d is validly signed, and covers the entry before it", last.Seq)
		_, err := last.Checkpoint()
		return err
	case v.Kind == KindEntry:
		v.found(last.FeedID, c.at, "entry %d is validly signed", last.Seq)
	case want.Head != nil && want.Head.Seq > last.Seq:
		return refuse(HeadRewind, last.Seq, "the entries end at %d, but the feed had reached %d", last.Seq, want.Head.Seq)
	default:
		v.found(last.FeedID, c.at, "entries %d to %d are one unbroken chain; no head says where it ends", first.Seq, last.Seq)
	}
	return nil
}

// A chain checks entries that follow a position. They may pass to another key
// where the first usable rotation of the key before says so.
type chain struct {
	feedID   string
	at       Position
	rotation *Rotation
}

func (c *chain) extend(entries []Entry) error {
	for len(entries) > 0 {
		if c.passesTo(&entries[0]) {
			c.feedID, c.rotation = c.rotation.SuccessorFeedID, nil
		}
		n := 0
		for ; n < len(entries) && !c.passesTo(&entries[n]); n++ {
			if c.rotation == nil && entries[n].Type == RotationType {
				if r, err := entries[n].Rotation(); err == nil {
					c.rotation = &r
				}
			}
		}
		if err := VerifyEntries(c.feedID, c.at, entries[:n]); err != nil {
			return err
		}
		c.at, entries = entries[n-1].Position(), entries[n:]
	}
	return nil
}

func (c *chain) passesTo(e *Entry) bool {
	return c.rotation != nil && e.Seq == c.rotation.EffectiveFromSeq && e.FeedID == c.rotation.SuccessorFeedID
}
