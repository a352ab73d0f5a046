// Package signature checks many Ed25519 signatures under one key, each with
// exactly the verdict of [ed25519.Verify].
//
// That function accepts (R, S) if S is below the group's order and R is the
// encoding of [S]B + [k](-A), where k is the reduced hash of R, the key A and
// the message. This package computes the same point from tables of multiples
// of B and -A, and compares the same bytes. No two signatures share an equation.
// Nothing here is constant-time, and nothing is secret.
package signature

import (
	"crypto/ed25519"
	"crypto/sha512"

	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
)

// A Verifier checks signatures under one key. It is safe for concurrent use.
type Verifier struct {
	key    [ed25519.PublicKeySize]byte
	minusA *table // nil if no table pays, or the key is no point
}

// For returns a verifier that is about to check n signatures.
func For(key ed25519.PublicKey, n int) Verifier {
	v := Verifier{key: [ed25519.PublicKeySize]byte(key)}
	v.minusA = tables.get(v.key, widthFor(n), n >= longRun)
	return v
}

// Release lets the verifier's memory be used again. Nothing may use it afterwards.
func (v Verifier) Release() {
	if t := v.minusA; t != nil && t.width == ladderWidth && !t.kept {
		spareLadders.Put(t)
	}
}

// Verify reports whether sig is the key's signature of message.
func (v Verifier) Verify(message, sig []byte) bool {
	return v.Leading(1, func(int) ([]byte, []byte) { return message, sig }) == 1
}

// Leading returns how many of n signatures are valid before the first that is
// not. It asks for them in order, for none after one of the wrong length, and
// keeps nothing that signed returns.
func (v Verifier) Leading(n int, signed func(i int) (message, sig []byte)) int {
	if v.minusA == nil {
		for i := range n {
			if message, sig := signed(i); !ed25519.Verify(v.key[:], message, sig) {
				return i
			}
		}
		return n
	}
	claims := make([]claim, n)
	for i := range claims {
		if message, sig := signed(i); !v.compute(&claims[i], message, sig) {
			return leadingTrue(claims[:i])
		}
	}
	return leadingTrue(claims)
}

// A claim is that a point encodes to r.
type claim struct {
	point   edwards25519.Point
	r       [32]byte
	zBefore field.Element // the product of the Z coordinates of the claims before
}

// compute fills in a signature's claim, unless the signature is ill-formed.
func (v *Verifier) compute(c *claim, message, sig []byte) bool {
	if len(sig) != ed25519.SignatureSize {
		return false
	}
	s, err := edwards25519.NewScalar().SetCanonicalBytes(sig[32:])
	if err != nil {
		return false
	}
	hash := sha512.New()
	hash.Write(sig[:32])
	hash.Write(v.key[:])
	hash.Write(message)
	k, _ := edwards25519.NewScalar().SetUniformBytes(hash.Sum(make([]byte, 0, sha512.Size))) // fails only on a wrong length
	var total sum
	base().multiply(&total, s)
	v.minusA.multiply(&total, k)
	c.point, c.r = total.result(), [32]byte(sig)
	return true
}

// leadingTrue counts the claims before the first false one. Encoding a point
// (RFC 8032, 5.1.2) takes 1/Z, which costs as much as twenty additions, so all
// come from the inverse of their product. That is exact: no point's Z is zero.
func leadingTrue(claims []claim) int {
	product := new(field.Element).One()
	for i := range claims {
		_, _, z, _ := claims[i].point.ExtendedCoordinates()
		claims[i].zBefore.Set(product)
		product.Multiply(product, z)
	}
	inverse, leading := product.Invert(product), len(claims)
	for i := len(claims) - 1; i >= 0; i-- {
		x, y, z, _ := claims[i].point.ExtendedCoordinates()
		zInverse := new(field.Element).Multiply(inverse, &claims[i].zBefore)
		inverse.Multiply(inverse, z)
		encoded := [32]byte(y.Multiply(y, zInverse).Bytes())
		encoded[31] |= byte(x.Multiply(x, zInverse).IsNegative() << 7)
		if encoded != claims[i].r {
			leading = i
		}
	}
	return leading
}
