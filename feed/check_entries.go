package feed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// batchSize is how many bytes of a stream of entries are checked at a time.
const batchSize = 4 << 20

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

// ReadEntries passes take the entries that stand one after another in r, as in
// JSON Lines, a batch at a time and up to the first fault. It verifies nothing.
func ReadEntries(r io.Reader, take func([]Entry) error) error {
	for stream := newEntryStream(r); ; {
		entries, fault := stream.next()
		if len(entries) == 0 {
			return fault
		}
		if err := cmp.Or(take(entries), fault); err != nil {
			return err
		}
	}
}

// An entryStream reads entries that stand one after another, in bounded memory.
type entryStream struct {
	dec    *jsontext.Decoder
	room   io.LimitedReader // for the entry in hand
	values int              // begun so far
}

func newEntryStream(r io.Reader) *entryStream {
	s := &entryStream{room: io.LimitedReader{R: r}}
	s.dec = jsontext.NewDecoder(&s.room, jsontext.AllowDuplicateNames(true))
	return s
}

// next returns a batch of entries, and the fault that cut it short. At the end there is neither.
func (s *entryStream) next() ([]Entry, error) {
	var (
		values [][]byte
		fault  error
		before = s.values
	)
	for size := 0; size < batchSize; {
		var value []byte
		if value, fault = s.value(); value == nil {
			break
		}
		values, size = append(values, bytes.Clone(value)), size+max(len(value), 512)
	}
	entries, err := ParseEntries(values)
	if err = cmp.Or(err, fault); err != nil {
		err = within(err, NoSeq, fmt.Sprintf("value %d of the input", before+len(entries)+1))
	}
	return entries, err
}

// ParseEntries is [ParseEntry] on all cores. It returns the entries before the first that fails.
func ParseEntries(values [][]byte) ([]Entry, error) {
	entries, faults := make([]Entry, len(values)), make([]error, len(values))
	_ = inChunks(len(values), func(from, to int) (err error) { // faults has the error, with its place
		for i := from; i < to && err == nil; i++ {
			entries[i], err = ParseEntry(values[i])
			faults[i] = err
		}
		return err
	})
	for i, err := range faults {
		if err != nil {
			return entries[:i], err
		}
	}
	return entries, nil
}

// VerifyEntries checks, on all cores, that one key signed the entries as an
// unbroken chain after a position. It is for entries that come with no head.
func VerifyEntries(feedID string, after Position, entries []Entry) error {
	by, err := newIssuer(feedID, len(entries))
	if err != nil || len(entries) == 0 {
		return err
	}
	return cmp.Or(verifyRun(entries, by), after.linkTo(&entries[0]))
}

func (s *entryStream) value() ([]byte, error) {
	s.room.N = 4 * MaxEntrySize // with names and white space
	value, err := s.dec.ReadValue()
	if errors.Is(err, io.EOF) && s.room.N > 0 && s.values > 0 {
		return nil, nil
	}
	s.values++
	switch _, syntax := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil:
		return value, nil
	case s.room.N == 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return nil, refuse(TooLarge, NoSeq, "the entry is larger than the limit of %d KiB", MaxEntrySize>>10)
	case syntax || errors.Is(err, io.EOF):
		return nil, malformed(err)
	}
	return nil, err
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
