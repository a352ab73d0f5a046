package feed

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// EntryVersion is the version of every entry.
const EntryVersion = "feed-entry/0.1"

// An Entry is one signed link of a feed's chain.
type Entry struct {
	FeedID    string
	Seq       int64
	IssuedAt  string
	Type      string         // the payload's type
	Payload   jsontext.Value // a JSON object, in canonical form
	PrevHash  string         // "" stands for null
	Hash      string
	Signature string
}

// Position returns where a subscriber stands once it holds the entry.
func (e *Entry) Position() Position { return Position{e.Seq, e.Hash} }

// ParseEntry reads an entry, without verifying it.
func ParseEntry(data []byte) (Entry, error) {
	var e Entry
	err := parseWhole(data, func(dec *jsontext.Decoder) error { return e.read(dec, data) })
	if err == nil {
		err = e.setPayload(e.Payload)
	}
	return e, err
}

var entryShape = shape{"entry", []string{
	"version", "feed_id", "seq", "issued_at", "payload", "prev_hash", "entry_hash", "signature",
}}

// read leaves the payload as it was sent, for setPayload.
func (e *Entry) read(dec *jsontext.Decoder, data []byte) error {
	var raw [8]jsontext.Value
	r, err := entryShape.signed(dec, data, raw[:], EntryVersion, MaxEntrySize)
	if err != nil {
		return err
	}
	e.Seq = r.seq
	e.FeedID = r.text("feed_id", raw[1], FeedIDMismatch)
	e.IssuedAt = r.text("issued_at", raw[3], FieldSetMismatch)
	e.Payload = raw[4]
	if raw[5].Kind() != 'n' {
		if e.PrevHash, _ = text(raw[5]); e.PrevHash == "" && r.err == nil {
			return refuse(ChainBreak, e.Seq, "entry %d: prev_hash is neither a hash nor null", e.Seq)
		}
	}
	e.Hash = r.text("entry_hash", raw[6], EntryHashMismatch)
	e.Signature = r.text("signature", raw[7], BadSignature)
	return r.err
}

func (e *Entry) setPayload(raw jsontext.Value) error {
	payload, err := canonical(raw, MaxDepth-1)
	if err != nil {
		return within(err, e.Seq, subject("entry", e.Seq))
	}
	if e.Type, e.Payload = typeOf(payload), payload; e.Type == "" {
		return refuse(PayloadNotTypedObject, e.Seq, `entry %d: the payload is not an object with a non-empty string "type"`, e.Seq)
	}
	return e.checkSize()
}

// typeOf returns the type of a canonical payload, or "".
func typeOf(payload []byte) string {
	// It usually sorts last. No string can hold this text, whose quotes are not escaped.
	const lead = `,"type":"`
	if i := bytes.LastIndex(payload, []byte(lead)); i >= 0 {
		if name, last := bytes.CutSuffix(payload[i+len(lead):], []byte(`"}`)); last && !bytes.ContainsAny(name, `"\`) {
			return string(name)
		}
	}
	var typed struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(payload, &typed, jsontext.AllowDuplicateNames(true)) // a fault leaves it empty
	return typed.Type
}

func (e *Entry) checkSize() error {
	if e.sizeHint() > MaxEntrySize/8 && len(e.AppendJSON(nil)) > MaxEntrySize {
		return tooLarge(e.Seq, "entry", MaxEntrySize)
	}
	return nil
}

// sizeHint is about the size of the canonical form, if no string needs escapes.
func (e *Entry) sizeHint() int {
	return 140 + len(e.FeedID) + len(e.IssuedAt) + len(e.Payload) + len(e.PrevHash) + len(e.Hash) + len(e.Signature)
}

// AppendJSON appends the entry's canonical form.
func (e *Entry) AppendJSON(dst []byte) []byte { return e.append(dst, wholeForm) }

// MarshalJSON returns the entry's canonical form.
func (e Entry) MarshalJSON() ([]byte, error) { return e.AppendJSON(make([]byte, 0, e.sizeHint())), nil }

// UnmarshalJSON is [ParseEntry].
func (e *Entry) UnmarshalJSON(data []byte) (err error) {
	*e, err = ParseEntry(data)
	return err
}

func (e *Entry) append(dst []byte, f form) []byte {
	dst = append(dst, '{')
	if f == wholeForm {
		dst = append(appendField(dst, `"entry_hash":`, e.Hash), ',')
	}
	dst = appendField(dst, `"feed_id":`, e.FeedID)
	dst = appendField(dst, `,"issued_at":`, e.IssuedAt)
	dst = append(append(dst, `,"payload":`...), e.Payload...)
	if e.PrevHash == "" {
		dst = append(dst, `,"prev_hash":null`...)
	} else {
		dst = appendField(dst, `,"prev_hash":`, e.PrevHash)
	}
	dst = strconv.AppendInt(append(dst, `,"seq":`...), e.Seq, 10)
	if f == wholeForm {
		dst = appendField(dst, `,"signature":`, e.Signature)
	}
	return append(dst, `,"version":"`+EntryVersion+`"}`...)
}

// Verify checks the entry's hash and signature under its own feed_id.
func (e *Entry) Verify() error {
	by, err := newVerifier(e.FeedID, 1)
	if err != nil {
		return err
	}
	_, err = by.verifyEntries([]Entry{*e})
	return err
}

// withHash turns the hashed form into the signed one, in place, once e.Hash is its digest.
func (e *Entry) withHash(hashed []byte) []byte {
	member := append(append(append(make([]byte, 0, 96), `"entry_hash":"`...), e.Hash...), `",`...)
	return slices.Insert(hashed, 1, member...)
}
