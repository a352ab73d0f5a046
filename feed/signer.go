package feed

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A Signer makes the entries and heads of one feed. It keeps no log: signing
// two different entries after one position forks the feed for good.
type Signer struct {
	id  string
	key ed25519.PrivateKey
}

// NewSigner returns the signer whose private key is this 32-byte seed.
func NewSigner(seed []byte) (*Signer, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("a key is %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	return newSigner(seed), nil
}

// GenerateSigner returns a signer with a new random key.
func GenerateSigner() *Signer {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return newSigner(seed)
}

func newSigner(seed []byte) *Signer {
	key := ed25519.NewKeyFromSeed(seed)
	return &Signer{DID(ed25519.PublicKey(key[ed25519.SeedSize:])), key}
}

// ID returns the feed's DID.
func (s *Signer) ID() string { return s.id }

// KeyFile returns the private key as a line of hex, which [ParseKey] reads.
func (s *Signer) KeyFile() []byte { return fmt.Appendf(nil, "%x\n", s.key.Seed()) }

// ParseKey reads a private key as a key file holds it.
func ParseKey(text string) (*Signer, error) {
	seed, err := hex.DecodeString(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")))
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, errors.New("a key is 64 hex digits, in plain text")
	}
	return newSigner(seed), nil
}

// Entry signs the entry that follows a position. The payload is any value
// that [Marshal] makes an object with a "type". Whatever a verifier would
// refuse is an error.
func (s *Signer) Entry(after Position, issuedAt string, payload any) (Entry, error) {
	e := Entry{FeedID: s.id, Seq: after.Since() + 1, IssuedAt: issuedAt, PrevHash: after.Hash}
	raw, err := json.Marshal(payload)
	if err != nil {
		return Entry{}, malformed(err)
	}
	if err := e.setPayload(raw); err != nil {
		return Entry{}, err
	}
	if e.Seq < 0 || e.Seq > MaxSeq || (e.Seq == 0) != (e.PrevHash == "") {
		return Entry{}, refuse(SeqNotNonNegativeInt, NoSeq, "no entry can follow seq %d", after.Seq)
	}
	buf := e.append(make([]byte, 0, e.sizeHint()+200), hashedForm)
	e.Hash = Digest(buf)
	e.Signature = s.sign(e.withHash(buf))
	if err := e.checkSize(); err != nil {
		return Entry{}, err
	}
	return e, nil
}

// Head signs the head that names the entry at a position.
func (s *Signer) Head(at Position, generatedAt string) *Head {
	h := &Head{FeedID: s.id, Seq: at.Seq, Hash: at.Hash, GeneratedAt: generatedAt}
	h.Signature = s.sign(h.append(nil, signedForm))
	return h
}

func (s *Signer) sign(message []byte) string {
	return signatureEncoding.EncodeToString(ed25519.Sign(s.key, message))
}

// Timestamp writes now in RFC 3339, in UTC, but never earlier than the last
// timestamp written, so that a clock stepping back does not show in a feed.
func Timestamp(now time.Time, last string) string {
	now = now.Truncate(time.Millisecond)
	if before, err := time.Parse(time.RFC3339, last); err == nil && before.After(now) {
		now = before.Add(time.Millisecond - 1) // Format cuts off the rest
	}
	return now.UTC().Format("2006-01-02T15:04:05.000Z")
}
