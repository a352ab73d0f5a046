package registry

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

// A Directory is the fold of a log: the registered agents by id. It is also
// the log's snapshot, whose digest is a checkpoint's state_digest.
type Directory map[string]Listing

// Apply folds the next verified entry, and returns its change, if it has one.
// An error with no change means that the entry was skipped. Registering an
// agent twice is the publisher's error, and is reported, but the later word stands.
func (d Directory) Apply(e *feed.Entry) (*Change, error) {
	c, err := ReadChange(e)
	if c == nil {
		return nil, err
	}
	if _, present := d[c.AgentID]; present && c.Type == TypeRegistered {
		err = fmt.Errorf("%s: %.80q is already registered", e.Type, c.AgentID)
	}
	if c.Type == TypeDeregistered {
		delete(d, c.AgentID)
	} else {
		d[c.AgentID] = c.Listing
	}
	return c, err
}

// WriteSnapshot streams a directory's canonical form. The agents must come in
// RFC 8785's order of ids, which for DIDs is byte order.
func WriteSnapshot(w io.Writer, agents iter.Seq2[string, Listing]) error {
	buf := []byte("{")
	separator := ""
	for id, listing := range agents {
		member, err := json.Marshal(listing)
		if err != nil {
			return err
		}
		if buf, err = jsontext.AppendQuote(append(buf, separator...), id); err != nil {
			return err
		}
		if _, err := w.Write(append(append(buf, ':'), member...)); err != nil {
			return err
		}
		buf, separator = buf[:0], ","
	}
	_, err := w.Write(append(buf, '}'))
	return err
}

// ReadSnapshot streams a snapshot into a directory, and checks it against a
// checkpoint's state_digest.
func ReadSnapshot(r io.Reader, digest string) (Directory, error) {
	d := Directory{}
	if err := json.UnmarshalRead(r, &d); err != nil {
		return nil, fmt.Errorf("reading the snapshot: %w", err)
	}
	if d == nil || d.Digest() != digest {
		return nil, errors.New("the snapshot does not match its checkpoint's state_digest")
	}
	return d, nil
}

// Digest returns the state_digest of a checkpoint of this directory.
func (d Directory) Digest() string {
	ids := slices.SortedFunc(maps.Keys(d), compareUTF16)
	sum := sha256.New()
	// A hash takes every write, and ids that came from JSON are valid UTF-8.
	_ = WriteSnapshot(sum, func(yield func(string, Listing) bool) {
		for _, id := range ids {
			if !yield(id, d[id]) {
				return
			}
		}
	})
	return feed.FormatDigest(sum.Sum(nil))
}

// compareUTF16 is RFC 8785's order of member names.
func compareUTF16(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] && min(a[i], b[i]) >= utf8.RuneSelf {
			return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
		} else if a[i] != b[i] {
			break
		}
	}
	return strings.Compare(a, b)
}
