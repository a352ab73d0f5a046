package feed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// batchSize is how many bytes of a stream of entries are read at a time.
const batchSize = 4 << 20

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
		return nil, tooLarge(NoSeq, "entry", MaxEntrySize)
	case syntax || errors.Is(err, io.EOF):
		return nil, malformed(err)
	}
	return nil, err
}
