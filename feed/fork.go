package feed

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The versions of fork evidence: two heads, or any two signed objects.
const (
	EquivocationVersion = "feed-equivocation/0.1"
	ForkVersion         = "registry-fork/1"
)

// Pins returns the heads that the cursor holds.
func (c Cursor) Pins() []Signed {
	var pins []Signed
	if c.Reached != nil {
		pins = append(pins, Signed{Head: c.Reached})
	}
	for i := range c.Ahead {
		pins = append(pins, Signed{Head: &c.Ahead[i]})
	}
	return pins
}

// Testimony picks from a page the few objects that could contradict the
// cursor's history, its pins or each other, where seq is the place of a
// refusal or NoSeq. It does not verify them.
func (c Cursor) Testimony(p *Page, seq int64) []Signed {
	var picked []Signed
	wanted := []int64{seq - 1, seq, c.At.Since(), c.At.Since() + 1}
	if p.Head != nil && p.Head.FeedID == c.FeedID {
		picked = append(picked, Signed{Head: p.Head})
		wanted = append(wanted, p.Head.Seq)
	}
	for _, pin := range c.Ahead {
		wanted = append(wanted, pin.Seq, pin.Seq+1)
	}
	// A page that repeats a seq gets two objects for it, and no more.
	room := 2*len(wanted) + 3
	for i := range p.Entries {
		e := &p.Entries[i]
		if e.FeedID == c.FeedID && len(picked) < room && (i == 0 || i == len(p.Entries)-1 || slices.Contains(wanted, e.Seq)) {
			picked = append(picked, Signed{Entry: e})
		}
	}
	return picked
}

// A Fork is evidence that one key signed two histories: two objects that give
// different hashes for one seq. Its JSON is the specification's equivocation
// proof if both are heads, and {version, feed_id, seq, a, b} otherwise.
type Fork struct {
	FeedID string
	Seq    int64
	A, B   Signed
}

// FindFork returns the first two objects that prove a fork, or nil. It checks
// signatures only of objects that disagree.
func FindFork(objects []Signed) *Fork {
	var found *Fork
	for i, b := range objects {
		for _, a := range objects[:i] {
			seq, ok := disagreement(a, b)
			fork := Fork{a.FeedID(), seq, a, b}
			// Two heads make the proof that every implementation can check.
			if ok && (found == nil || fork.ofHeads() && !found.ofHeads()) && fork.Verify() == nil {
				found = &fork
			}
		}
	}
	return found
}

func disagreement(a, b Signed) (seq int64, ok bool) {
	for _, claim := range a.Claims() {
		if other, speaks := b.claimAt(claim.Seq); speaks && other != claim.Hash {
			return claim.Seq, true
		}
	}
	return 0, false
}

func (f *Fork) ofHeads() bool { return f.A.Head != nil && f.B.Head != nil }

// Verify checks that the evidence proves a fork of f.FeedID at f.Seq.
func (f *Fork) Verify() error {
	for _, object := range []Signed{f.A, f.B} {
		if err := object.Verify(); err != nil {
			return err
		}
		if object.FeedID() != f.FeedID {
			return refuse(FeedIDMismatch, f.Seq, "the evidence is about %.80q, but holds an object of %s", f.FeedID, object.FeedID())
		}
	}
	a, okA := f.A.claimAt(f.Seq)
	b, okB := f.B.claimAt(f.Seq)
	if !okA || !okB || a == b {
		return refuse(NoConflict, f.Seq, "the two objects do not give different hashes for seq %d", f.Seq)
	}
	return nil
}

var (
	equivocationShape = shape{"proof", []string{"version", "feed_id", "seq", "head_a", "head_b"}}
	forkShape         = shape{"proof", []string{"version", "feed_id", "seq", "a", "b"}}
)

// ParseFork reads evidence in either form, without verifying it.
func ParseFork(data []byte) (*Fork, error) {
	form := equivocationShape
	if versionOf(data) == ForkVersion {
		form = forkShape
	}
	var raw [5]jsontext.Value
	err := parseWhole(data, func(dec *jsontext.Decoder) error { return form.values(dec, data, raw[:]) })
	if err != nil {
		return nil, err
	}
	f := new(Fork)
	if f.Seq, err = readSeq("proof", raw[2]); err != nil {
		return nil, err
	}
	r := fieldReader{what: "proof", seq: NoSeq}
	version := r.version(raw[0], EquivocationVersion, ForkVersion)
	if f.FeedID = r.text("feed_id", raw[1], FeedIDMismatch); r.err != nil {
		return nil, r.err
	}
	for i, object := range []*Signed{&f.A, &f.B} {
		var into json.Unmarshaler = object
		if version == EquivocationVersion {
			object.Head = new(Head)
			into = object.Head
		}
		if err := into.UnmarshalJSON(raw[3+i]); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// MarshalJSON returns the evidence, with its members in canonical order.
func (f Fork) MarshalJSON() ([]byte, error) {
	object := map[string]any{"version": ForkVersion, "feed_id": f.FeedID, "seq": f.Seq, "a": f.A, "b": f.B}
	if f.ofHeads() {
		object = map[string]any{"version": EquivocationVersion, "feed_id": f.FeedID, "seq": f.Seq, "head_a": f.A, "head_b": f.B}
	}
	return json.Marshal(object, json.Deterministic(true))
}

// UnmarshalJSON is [ParseFork].
func (f *Fork) UnmarshalJSON(data []byte) error {
	parsed, err := ParseFork(data)
	if err == nil {
		*f = *parsed
	}
	return err
}
