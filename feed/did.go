package feed

import (
	"bytes"
	"crypto/ed25519"
	"strings"

	"filippo.io/edwards25519"
	"filippo.io/edwards25519/field"
	"github.com/mr-tron/base58"
)

const (
	didPrefix  = "did:key:"
	didLength  = len(didPrefix) + 48
	multicodec = "\xed\x01"
)

// DID returns the did:key of an Ed25519 public key.
func DID(key ed25519.PublicKey) string {
	return didPrefix + "z" + base58.Encode(append([]byte(multicodec), key...))
}

// ShortName returns the tail of a did:key, which starts "z6Mk".
func ShortName(did string) string { return strings.TrimPrefix(did, didPrefix) }

// PublicKey returns the key in a did:key. It refuses a DID that does not
// re-encode to itself, and a key for which anyone could sign.
func PublicKey(did string) (ed25519.PublicKey, error) {
	var key []byte
	if digits, ok := strings.CutPrefix(did, didPrefix+"z"); ok && len(did) == didLength {
		// Only one string of this length decodes to these bytes, since their first is not zero.
		if decoded, _ := base58.Decode(digits); bytes.HasPrefix(decoded, []byte(multicodec)) {
			key = decoded[len(multicodec):]
		}
	}
	if len(key) != ed25519.PublicKeySize {
		return nil, refuse(BadSignature, NoSeq, "%.80q is not an Ed25519 did:key (did:key:z6Mk and 44 more characters)", did)
	}
	point, err := new(edwards25519.Point).SetBytes(key)
	if err != nil {
		return nil, refuse(WeakKey, NoSeq, "the key of %s is not on the curve", did)
	}
	// A key is y with the sign of x, and is canonical if y is reduced. x is zero only at points of small order.
	y, _ := new(field.Element).SetBytes(key) // fails only on a wrong length
	if !bytes.Equal(y.Bytes()[:31], key[:31]) || point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return nil, refuse(WeakKey, NoSeq, "the key of %s is of small order or not in canonical form", did)
	}
	return key, nil
}
