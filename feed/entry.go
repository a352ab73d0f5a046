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
func (e *Entry) read(dec *jsontext.Decoder, data []byte) (err error) {
	var raw [8]jsontext.Value
	if err := entryShape.values(dec, data, raw[:]); err != nil {
		return err
	}
	if e.Seq, err = readSeq("entry", raw[2]); err != nil {
		return err
	}
	if size(raw[:]) > MaxEntrySize {
		return e.tooLarge()
	}
	r := fieldReader{what: "entry", seq: e.Seq}
	r.version(raw[0], EntryVersion)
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
		return within(err, e.Seq, "entry "+strconv.FormatInt(e.Seq, 10))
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
		return e.tooLarge()
	}
	return nil
}

func (e *Entry) tooLarge() error {
	return refuse(TooLarge, e.Seq, "entry %d is larger than the limit of %d KiB", e.Seq, MaxEntrySize>>10)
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

// A form is how much of an object is written.
type form int

const (
	hashedForm form = iota // an entry without entry_hash and signature
	signedForm             // a head without signature
	wholeForm
)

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
	by, err := newIssuer(e.FeedID, 1)
	if err != nil {
		return err
	}
	_, err = by.verifyEntries([]Entry{*e})
	return err
}

// verifyEntries checks rule 2, and returns how many entries come before the first that fails it.
func (by issuer) verifyEntries(entries []Entry) (sound int, err error) {
	var (
		message = make([]byte, 0, entries[0].sizeHint()+100)
		sig     []byte
		faultAt = -1
	)
	sound = by.key.Leading(len(entries), func(i int) ([]byte, []byte) {
		e := &entries[i]
		message = e.append(message[:0], hashedForm)
		switch {
		case e.FeedID != by.id:
			faultAt, err = i, refuse(FeedIDMismatch, e.Seq, "entry %d belongs to %.80q, not to %s", e.Seq, e.FeedID, by.id)
		case Digest(message) != e.Hash:
			faultAt, err = i, refuse(EntryHashMismatch, e.Seq, "entry %d does not hash to its entry_hash", e.Seq)
		default:
			message, sig = e.withHash(message), appendSignature(sig[:0], e.Signature)
			return message, sig
		}
		return nil, nil
	})
	if sound < len(entries) && sound != faultAt {
		err = refuse(BadSignature, entries[sound].Seq, "entry %d is not signed by %s", entries[sound].Seq, by.id)
	}
	return sound, err
}

// withHash turns the hashed form into the signed one, in place, once e.Hash is its digest.
func (e *Entry) withHash(hashed []byte) []byte {
	member := append(append(append(make([]byte, 0, 96), `"entry_hash":"`...), e.Hash...), `",`...)
	return slices.Insert(hashed, 1, member...)
}
