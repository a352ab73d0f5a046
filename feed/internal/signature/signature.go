// Package signature checks Ed25519 signatures under one key.
package signature

import "crypto/ed25519"

// A Verifier gives exactly the verdicts of [ed25519.Verify] for one key.
type Verifier struct{ key ed25519.PublicKey }

// For returns a verifier that is about to check n signatures.
func For(key ed25519.PublicKey, _ int) Verifier { return Verifier{key} }

// Verify reports whether sig is the key's signature of message.
func (v Verifier) Verify(message, sig []byte) bool { return ed25519.Verify(v.key, message, sig) }
