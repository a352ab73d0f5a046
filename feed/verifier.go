package feed

import (
	"cmp"
	"encoding/base64"

	"verifeed/feed/internal/signature"
)

// A verifier checks the signatures of one key.
type verifier struct {
	id  string
	key signature.Verifier
}

// newVerifier prepares to check about n signatures.
func newVerifier(did string, n int) (verifier, error) {
	key, err := PublicKey(did)
	if err != nil {
		return verifier{}, err
	}
	return verifier{did, signature.For(key, n)}, nil
}

var signatureEncoding = base64.StdEncoding.Strict()

// appendSignature decodes a signature. One that is ill-formed adds nothing, which no key accepts.
func appendSignature(dst []byte, encoded string) []byte {
	const length = 88 // which leaves no room for the line breaks that base64 skips
	if len(encoded) != length {
		return dst
	}
	sig, err := signatureEncoding.AppendDecode(dst, append(make([]byte, 0, length), encoded...))
	if err != nil {
		return dst
	}
	return sig
}

// VerifyEntries checks, on all cores, that one key signed the entries as an
// unbroken chain after a position. It is for entries that come with no head.
func VerifyEntries(feedID string, after Position, entries []Entry) error {
	by, err := newVerifier(feedID, len(entries))
	if err != nil || len(entries) == 0 {
		return err
	}
	defer by.key.Release()
	return cmp.Or(verifyRun(entries, by), after.linkTo(&entries[0]))
}

// verifyRun checks rule 2, and rules 3 and 4 between entries.
func verifyRun(entries []Entry, by verifier) error {
	return inChunks(len(entries), func(from, to int) error {
		sound, fault := by.verifyEntries(entries[from:to])
		for i := max(from, 1); i < from+sound; i++ {
			if err := entries[i-1].Position().linkTo(&entries[i]); err != nil {
				return err
			}
		}
		return fault
	})
}

// verifyEntries checks rule 2, and returns how many entries come before the first that fails it.
func (by verifier) verifyEntries(entries []Entry) (sound int, err error) {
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
