package feed

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// CosignatureVersion is the version of every cosignature.
const CosignatureVersion = "registry-cosignature/1"

// A Cosignature is a witness's statement that it has verified a feed up to an
// entry, and knew of no fork when it signed. Its signed bytes have a version
// and fields of their own, so they can never pass for an entry or a head.
type Cosignature struct {
	WitnessID  string
	FeedID     string
	Seq        int64
	Hash       string
	ObservedAt string
	Signature  string
}

// Cosign vouches for the entry at a position of any feed. It does not touch the signer's own feed.
func (s *Signer) Cosign(feedID string, at Position, observedAt string) *Cosignature {
	c := &Cosignature{WitnessID: s.id, FeedID: feedID, Seq: at.Seq, Hash: at.Hash, ObservedAt: observedAt}
	c.Signature = s.sign(c.append(nil, signedForm))
	return c
}

// Position returns the position of the entry that is vouched for.
func (c *Cosignature) Position() Position { return Position{c.Seq, c.Hash} }

var cosignatureShape = shape{"cosignature", []string{"version", "feed_id", "seq", "witness_id", "entry_hash", "observed_at", "signature"}}

// ParseCosignature reads a cosignature, without verifying it.
func ParseCosignature(data []byte) (Cosignature, error) {
	var c Cosignature
	err := parseWhole(data, func(dec *jsontext.Decoder) error { return c.read(dec, data) })
	return c, err
}

func (c *Cosignature) read(dec *jsontext.Decoder, data []byte) error {
	var raw [7]jsontext.Value
	r, err := cosignatureShape.signed(dec, data, raw[:], CosignatureVersion, maxHeadSize)
	if err != nil {
		return err
	}
	c.Seq = r.seq
	c.FeedID = r.text("feed_id", raw[1], FeedIDMismatch)
	c.WitnessID = r.text("witness_id", raw[3], BadSignature)
	c.Hash = r.text("entry_hash", raw[4], FieldSetMismatch)
	c.ObservedAt = r.text("observed_at", raw[5], FieldSetMismatch)
	c.Signature = r.text("signature", raw[6], BadSignature)
	return r.err
}

// MarshalJSON returns the cosignature's canonical form.
func (c Cosignature) MarshalJSON() ([]byte, error) { return c.append(nil, wholeForm), nil }

// UnmarshalJSON is [ParseCosignature].
func (c *Cosignature) UnmarshalJSON(data []byte) (err error) {
	*c, err = ParseCosignature(data)
	return err
}

func (c *Cosignature) append(dst []byte, f form) []byte {
	dst = appendField(dst, `{"entry_hash":`, c.Hash)
	dst = appendField(dst, `,"feed_id":`, c.FeedID)
	dst = appendField(dst, `,"observed_at":`, c.ObservedAt)
	dst = strconv.AppendInt(append(dst, `,"seq":`...), c.Seq, 10)
	if f == wholeForm {
		dst = appendField(dst, `,"signature":`, c.Signature)
	}
	return append(appendField(dst, `,"version":"`+CosignatureVersion+`","witness_id":`, c.WitnessID), '}')
}

// Verify checks the signature under witness_id. Whether that witness deserves belief is the caller's to judge.
func (c *Cosignature) Verify() error {
	by, err := newVerifier(c.WitnessID, 1)
	if err != nil {
		return err
	}
	if !by.key.Verify(c.append(nil, signedForm), appendSignature(nil, c.Signature)) {
		return refuse(BadSignature, c.Seq, "cosignature %d is not signed by %s", c.Seq, by.id)
	}
	if !IsDigest(c.Hash) {
		return refuse(FieldSetMismatch, c.Seq, "cosignature %d: entry_hash is not a digest", c.Seq)
	}
	_, err = PublicKey(c.FeedID)
	return err
}
