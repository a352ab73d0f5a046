package feed

import (
	"cmp"
	"errors"
)

// A Position locates an entry. One with no hash, such as the zero value, is
// the place before the first entry.
type Position struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"entry_hash"`
}

// Since returns the last seq held, or NoSeq before the first entry.
func (p Position) Since() int64 {
	if p.Hash == "" {
		return NoSeq
	}
	return p.Seq
}

// linkTo checks rules 3 and 4, in that order, so that a dropped entry is a chain break.
func (p Position) linkTo(e *Entry) error {
	next, seqKnown := p.Since()+1, p.Hash == "" || p.Seq != NoSeq
	switch {
	case e.PrevHash != p.Hash && p.Hash == "":
		return refuse(ChainBreak, e.Seq, "entry %d is not the start of the feed, and no earlier entry is held", e.Seq)
	case e.PrevHash != p.Hash && seqKnown:
		return refuse(ChainBreak, e.Seq, "entry %d does not link to entry %d before it", e.Seq, p.Seq)
	case e.PrevHash != p.Hash:
		return refuse(ChainBreak, e.Seq, "entry %d does not link to the hash held", e.Seq)
	case e.Seq == 0 && !seqKnown:
		return refuse(NonContiguousSeq, e.Seq, "entry 0 cannot follow another entry")
	case e.Seq != next && seqKnown:
		return refuse(NonContiguousSeq, e.Seq, "entry %d stands where entry %d should", e.Seq, next)
	}
	return nil
}

// A Cursor is all that a subscriber keeps between pages. Cursor{FeedID: did}
// starts at the first entry. Its methods return a new cursor and leave the old
// one as it was. It can be stored as JSON.
type Cursor struct {
	FeedID string `json:"feed_id"`
	// At is the last entry held. With a hash and NoSeq, any seq may follow it.
	At Position `json:"at"`
	// Reached is the latest head that the walk has arrived at. It is taken as
	// verified: a page that only repeats it has no signature checked.
	Reached *Head `json:"reached,omitempty"`
	// Ahead pins the oldest and the newest head that it has not arrived at.
	Ahead []Head `json:"ahead,omitempty"`
}

// Newest returns the newest head pinned, or nil.
func (c Cursor) Newest() *Head {
	if n := len(c.Ahead); n > 0 {
		return &c.Ahead[n-1]
	}
	return c.Reached
}

// Complete reports whether the cursor has arrived at every head that it has seen.
func (c Cursor) Complete() bool { return len(c.Ahead) == 0 }

// Verify checks a page against the six rules, and returns the cursor after it.
// If a refused page proves a fork, the [*Error] holds the evidence.
func (c Cursor) Verify(p *Page) (Cursor, error) {
	next, err := c, p.checkEnvelope(c.FeedID)
	if err == nil && !c.repeatedBy(p) {
		err = p.Verify(c.FeedID)
	}
	if err == nil {
		next, err = c.Advance(p)
	}
	return next, c.withFork(p, err)
}

// repeatedBy reports whether a page holds nothing but the very head, signature and all, that was verified when it was reached.
func (c Cursor) repeatedBy(p *Page) bool {
	return len(p.Entries) == 0 && p.Head != nil && c.Reached != nil && *p.Head == *c.Reached && p.Head.FeedID == c.FeedID
}

// Advance is [Cursor.Verify] for a page that has passed [Page.Verify]. It
// checks no signature. An empty page moves neither the cursor nor a pin.
func (c Cursor) Advance(p *Page) (Cursor, error) {
	if len(p.Entries) > 0 {
		if err := c.At.linkTo(&p.Entries[0]); err != nil {
			return c, err
		}
	}
	if err := c.checkHead(p.Head); err != nil || len(p.Entries) == 0 {
		return c, err
	}
	next := Cursor{FeedID: c.FeedID, At: p.Entries[len(p.Entries)-1].Position(), Reached: c.Reached}
	for _, pin := range c.Ahead {
		if err := p.checkPin(pin.Position()); err != nil {
			return c, err
		}
		if pin.Seq <= next.At.Seq {
			next.Reached = &pin
		} else if len(next.Ahead) == 0 && pin.Seq < p.Head.Seq {
			next.Ahead = append(next.Ahead, pin)
		}
	}
	if p.Head.Seq == next.At.Seq {
		next.Reached = p.Head
	} else {
		next.Ahead = append(next.Ahead, *p.Head)
	}
	return next, nil
}

// checkPin checks a head seen before, if the page's run of entries gives a hash for its seq.
func (p *Page) checkPin(pin Position) error {
	if e := cmp.Or(p.Entry(pin.Seq), p.Entry(pin.Seq+1)); e != nil {
		if hash, _ := (Signed{Entry: e}).claimAt(pin.Seq); hash != pin.Hash {
			return refuse(HeadConflict, pin.Seq, "entry %d is not the one that a head seen before names", pin.Seq)
		}
	}
	return nil
}

// checkHead is rule 6. An entry held is as good a pin as a head.
func (c Cursor) checkHead(head *Head) error {
	pinned := Position{c.At.Since(), c.At.Hash}
	if newest := c.Newest(); newest != nil && newest.Seq >= pinned.Seq {
		pinned = newest.Position()
	}
	switch {
	case pinned.Seq == NoSeq:
		return nil
	case head == nil:
		return refuse(HeadAbsentAfterPinned, pinned.Seq, "the page says that the feed is empty, but it had reached %d", pinned.Seq)
	case head.Seq < pinned.Seq:
		return refuse(HeadRewind, head.Seq, "head %d is behind %d, which the feed had reached", head.Seq, pinned.Seq)
	case head.Seq == pinned.Seq && head.Hash != pinned.Hash:
		return refuse(HeadConflict, head.Seq, "head %d names another entry than the one seen before", head.Seq)
	}
	return nil
}

// Unseen returns the page without the entries that the cursor is past, for
// servers that ignore since and pushes that overlap. The hash at the cursor
// commits all that precedes it, so those entries need no other check.
func (c Cursor) Unseen(p *Page) (*Page, error) {
	since := c.At.Since()
	if len(p.Entries) == 0 || p.Entries[0].Seq > since || p.FeedID != c.FeedID {
		return p, nil
	}
	rest := *p
	rest.Entries = nil
	for i := range p.Entries {
		switch e := &p.Entries[i]; {
		case e.Seq > since:
			rest.Entries = p.Entries[i:]
			return &rest, nil
		case e.Seq == since && e.Hash != c.At.Hash:
			return nil, c.withFork(p, refuse(ChainBreak, since, "entry %d is not the one held", since))
		}
	}
	return &rest, nil
}

// withFork adds to a refusal the evidence of a fork, if the page and the pins hold any.
func (c Cursor) withFork(p *Page, err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Reason.Conflict() {
		refusal.Fork = FindFork(append(c.Pins(), c.Testimony(p, refusal.Seq)...))
	}
	return err
}
