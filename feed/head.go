package feed

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// HeadVersion is the version of every head.
const HeadVersion = "feed-head/0.1"

// A Head is an issuer's signed statement of its latest entry.
type Head struct {
	FeedID      string
	Seq         int64
	Hash        string
	GeneratedAt string
	Signature   string
}

// Position returns the position of the entry that the head names.
func (h *Head) Position() Position { return Position{h.Seq, h.Hash} }

// ParseHead reads a head, without verifying it.
func ParseHead(data []byte) (Head, error) {
	var h Head
	err := parseWhole(data, func(dec *jsontext.Decoder) error { return h.read(dec, data) })
	return h, err
}

var headShape = shape{"head", []string{"version", "feed_id", "seq", "entry_hash", "generated_at", "signature"}}

func (h *Head) read(dec *jsontext.Decoder, data []byte) error {
	var raw [6]jsontext.Value
	r, err := headShape.signed(dec, data, raw[:], HeadVersion, maxHeadSize)
	if err != nil {
		return err
	}
	h.Seq = r.seq
	h.FeedID = r.text("feed_id", raw[1], FeedIDMismatch)
	h.Hash = r.text("entry_hash", raw[3], FieldSetMismatch)
	h.GeneratedAt = r.text("generated_at", raw[4], FieldSetMismatch)
	h.Signature = r.text("signature", raw[5], BadSignature)
	return r.err
}

// AppendJSON appends the head's canonical form.
func (h *Head) AppendJSON(dst []byte) []byte { return h.append(dst, wholeForm) }

// MarshalJSON returns the head's canonical form.
func (h Head) MarshalJSON() ([]byte, error) { return h.AppendJSON(nil), nil }

// UnmarshalJSON is [ParseHead].
func (h *Head) UnmarshalJSON(data []byte) (err error) {
	*h, err = ParseHead(data)
	return err
}

func (h *Head) append(dst []byte, f form) []byte {
	dst = appendField(dst, `{"entry_hash":`, h.Hash)
	dst = appendField(dst, `,"feed_id":`, h.FeedID)
	dst = appendField(dst, `,"generated_at":`, h.GeneratedAt)
	dst = strconv.AppendInt(append(dst, `,"seq":`...), h.Seq, 10)
	if f == wholeForm {
		dst = appendField(dst, `,"signature":`, h.Signature)
	}
	return append(dst, `,"version":"`+HeadVersion+`"}`...)
}

// Verify checks the head's signature under its own feed_id.
func (h *Head) Verify() error {
	by, err := newVerifier(h.FeedID, 1)
	if err != nil {
		return err
	}
	return h.verify(by)
}

func (h *Head) verify(by verifier) error {
	if h.FeedID != by.id {
		return refuse(FeedIDMismatch, h.Seq, "head %d belongs to %.80q, not to %s", h.Seq, h.FeedID, by.id)
	}
	if !by.key.Verify(h.append(make([]byte, 0, 320), signedForm), appendSignature(nil, h.Signature)) {
		return refuse(BadSignature, h.Seq, "head %d is not signed by %s", h.Seq, by.id)
	}
	return nil
}
