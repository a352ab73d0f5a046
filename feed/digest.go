package feed

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const digestPrefix = "sha256:"

// Digest returns the digest of bytes that are already canonical.
func Digest(canonical []byte) string {
	sum := sha256.Sum256(canonical)
	return FormatDigest(sum[:])
}

// FormatDigest writes a SHA-256 sum as a digest.
func FormatDigest(sum []byte) string {
	buf := make([]byte, 0, len(digestPrefix)+2*sha256.Size)
	return string(hex.AppendEncode(append(buf, digestPrefix...), sum))
}

// IsDigest reports whether s is a full digest: "sha256:" and 64 lower-case hex digits.
func IsDigest(s string) bool {
	digits, ok := strings.CutPrefix(s, digestPrefix)
	return ok && len(digits) == 2*sha256.Size && strings.Trim(digits, "0123456789abcdef") == ""
}

// DigestHex returns the hex digits of a digest, which name its document in a
// URL or a folder, and whether it is one.
func DigestHex(digest string) (string, bool) {
	return strings.TrimPrefix(digest, digestPrefix), IsDigest(digest)
}

// DigestFromHex is the inverse of [DigestHex].
func DigestFromHex(digits string) (string, bool) {
	digest := digestPrefix + digits
	return digest, IsDigest(digest)
}
