package feed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// A Kind is a kind of input that [Check] knows.
type Kind string

// The kinds.
const (
	KindPage        Kind = "page"
	KindEntry       Kind = "entry"
	KindCheckpoint  Kind = "checkpoint" // a lone entry of that type
	KindEntries     Kind = "entries"    // one after another, as in JSON Lines
	KindHead        Kind = "head"
	KindEvidence    Kind = "evidence" // of a fork, in either form
	KindCosignature Kind = "cosignature"
)

// Verified is the reason of a [Verdict] that is OK.
const Verified Reason = "ok"

// Expected is what the caller of [Check] knows beforehand. Each part is optional.
type Expected struct {
	// FeedID is the feed that the input must belong to. Without it, the input's own word is taken.
	FeedID string `json:"feed_id,omitzero"`
	// PrevHash is the hash of the entry before the first. Without it, a page or a run of entries must start at seq 0.
	PrevHash string `json:"prev_hash,omitzero"`
	// Head is a head seen before, which the input must not contradict (rule 6).
	Head *Position `json:"head,omitzero"`
}

// A Verdict is what [Check] found. Its Message is safe to print.
type Verdict struct {
	OK     bool   `json:"ok"`
	Reason Reason `json:"reason"`
	// Seq is that of the last entry, the head or the fork; or, in a refusal, of the object at fault.
	Seq *int64 `json:"seq"`
	// CompleteToHead is whether a page ends at the head that it shows, which need not be the feed's latest.
	CompleteToHead bool   `json:"complete_to_head"`
	Kind           Kind   `json:"kind"`
	FeedID         string `json:"feed_id,omitzero"`    // set if OK
	EntryHash      string `json:"entry_hash,omitzero"` // at Seq, if OK
	Message        string `json:"message"`
	Evidence       *Fork  `json:"evidence,omitzero"` // set if a refused page proves a fork
}

// Check tells which kind of object data holds, and whether it verifies. For
// evidence, OK means that the fork is proven.
func Check(data []byte, want Expected) Verdict {
	v := Verdict{Kind: KindPage}
	v, _ = v.conclude(v.check(data, want)) // bytes are always readable
	return v
}

// CheckReader is [Check] on what r holds. Entries are streamed, so there may be
// any number of them. The error is r's.
func CheckReader(r io.Reader, want Expected) (Verdict, error) {
	opening, err := io.ReadAll(io.LimitReader(r, maxHeadSize))
	if err != nil {
		return Verdict{}, err
	}
	r = io.MultiReader(bytes.NewReader(opening), r)
	if v := (Verdict{Kind: kindOf(opening)}); v.Kind == KindEntry {
		return v.conclude(v.checkEntries(r, want))
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxPageSize+1))
	if err != nil {
		return Verdict{}, err
	}
	return Check(data, want), nil
}

// conclude turns a refusal into a verdict, and returns any other error.
func (v *Verdict) conclude(err error) (Verdict, error) {
	if err == nil {
		v.OK, v.Reason = true, Verified
		return *v, nil
	}
	refusal, refused := errors.AsType[*Error](err)
	if !refused {
		return Verdict{}, err
	}
	*v = Verdict{Kind: v.Kind, Reason: refusal.Reason, Message: refusal.Message, Evidence: refusal.Fork}
	if refusal.Seq != NoSeq {
		v.Seq = &refusal.Seq
	}
	return *v, nil
}

func (v *Verdict) check(data []byte, want Expected) error {
	if len(data) > MaxPageSize {
		return tooLarge(NoSeq, "input", MaxPageSize)
	}
	switch v.Kind = kindOf(data); v.Kind {
	case KindEntry:
		return v.checkEntries(bytes.NewReader(data), want)
	case KindHead:
		return v.checkHead(data, want)
	case KindEvidence:
		return v.checkEvidence(data, want)
	case KindCosignature:
		return v.checkCosignature(data, want)
	}
	return v.checkPage(data, want)
}

// kindOf goes by the first field that only one kind has, so that an object
// with a wrong version is refused for that.
func kindOf(data []byte) Kind {
	dec := newDecoder(data)
	if open, _ := dec.ReadToken(); open.Kind() != '{' {
		return KindPage
	}
	for {
		raw, err := dec.ReadValue()
		if err != nil || len(raw) > maxHeadSize {
			return KindPage
		}
		switch name, _ := text(raw); name {
		case "entries", "since", "head":
			return KindPage
		case "payload", "prev_hash", "issued_at":
			return KindEntry
		case "generated_at":
			return KindHead
		case "head_a", "head_b", "a", "b":
			return KindEvidence
		case "witness_id", "observed_at":
			return KindCosignature
		}
		if dec.SkipValue() != nil {
			return KindPage
		}
	}
}

func (v *Verdict) found(feedID string, at Position, format string, args ...any) {
	v.FeedID, v.EntryHash, v.Message = feedID, at.Hash, fmt.Sprintf(format, args...)
	if at.Seq != NoSeq {
		v.Seq = &at.Seq
	}
}

func (want Expected) cursor(feedID string) Cursor {
	c := Cursor{FeedID: cmp.Or(want.FeedID, feedID), At: Position{NoSeq, want.PrevHash}}
	if want.Head != nil {
		c.Ahead = []Head{{Seq: want.Head.Seq, Hash: want.Head.Hash}} // unsigned, so it proves no fork
	}
	return c
}

func (v *Verdict) checkPage(data []byte, want Expected) error {
	p, err := ParsePage(data)
	if err != nil {
		return err
	}
	next, err := want.cursor(p.FeedID).Verify(p)
	switch {
	case err != nil:
		return err
	case p.Head == nil:
		v.found(p.FeedID, Position{Seq: NoSeq}, "no entries and no head, so nothing is signed")
	case len(p.Entries) == 0 && want.PrevHash != "" && p.Head.Hash == want.PrevHash:
		v.found(p.FeedID, p.Head.Position(), "no new entries, complete to head %d", p.Head.Seq)
		v.CompleteToHead = true
	case len(p.Entries) == 0:
		v.found(p.FeedID, Position{Seq: NoSeq}, "no entries; the head is at %d", p.Head.Seq)
	case next.Complete():
		v.found(p.FeedID, next.At, "entries %d to %d, complete to the head", p.Entries[0].Seq, next.At.Seq)
		v.CompleteToHead = true
	default:
		v.found(p.FeedID, next.At, "entries %d to %d; the head is further on, at %d", p.Entries[0].Seq, next.At.Seq, p.Head.Seq)
	}
	return nil
}

func (v *Verdict) checkHead(data []byte, want Expected) error {
	h, err := ParseHead(data)
	if err != nil {
		return err
	}
	c := want.cursor(h.FeedID)
	v.found(h.FeedID, h.Position(), "head %d is validly signed", h.Seq)
	by, err := newVerifier(c.FeedID, 1)
	if err != nil {
		return err
	}
	return cmp.Or(h.verify(by), c.checkHead(&h))
}

func (v *Verdict) checkEvidence(data []byte, want Expected) error {
	f, err := ParseFork(data)
	if err != nil {
		return err
	}
	if cmp.Or(want.FeedID, f.FeedID) != f.FeedID {
		return refuse(FeedIDMismatch, f.Seq, "the evidence is about %.80q, not about %.80q", f.FeedID, want.FeedID)
	}
	v.found(f.FeedID, Position{Seq: f.Seq}, "the fork is proven: the key signed two histories that differ at seq %d", f.Seq)
	return f.Verify()
}

func (v *Verdict) checkCosignature(data []byte, want Expected) error {
	c, err := ParseCosignature(data)
	if err != nil {
		return err
	}
	if cmp.Or(want.FeedID, c.FeedID) != c.FeedID {
		return refuse(FeedIDMismatch, c.Seq, "the cosignature is about %.80q, not about %.80q", c.FeedID, want.FeedID)
	}
	if err := c.Verify(); err != nil {
		return err
	}
	v.found(c.FeedID, c.Position(), "the witness %s vouches for entry %d", c.WitnessID, c.Seq)
	return want.cursor(c.FeedID).checkHead(&Head{Seq: c.Seq, Hash: c.Hash})
}
