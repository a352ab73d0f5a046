// Package feed signs and verifies VeriFeed: append-only, hash-chained feeds
// whose subscribers can prove that they missed nothing. It does no I/O and
// reads no clock.
//
// # Wire objects
//
// A feed is named by its issuer's did:key. It has three objects, each a JSON
// object with a closed field set:
//
//	Entry  {version, feed_id, seq, issued_at, payload, prev_hash, entry_hash, signature}
//	Head   {version, feed_id, seq, entry_hash, generated_at, signature}
//	Page   {version, feed_id, since, entries, head}
//
// A digest is "sha256:" and the lower-case hex SHA-256 of a value's RFC 8785
// bytes. An entry's entry_hash is the digest of the entry without entry_hash
// and signature. A signature is Ed25519 over the RFC 8785 bytes of its object
// without signature, in padded base64. The first entry has seq 0 and a null
// prev_hash; each later one has the entry_hash of the one before.
//
// # Verifying
//
// A subscriber holds a [Cursor]. It reads a page with [ParsePage] and passes
// it to [Cursor.Verify], which returns the next cursor if the six rules hold:
//
//  1. The page's version is known.
//  2. Each entry has its own hash, and the feed's id and signature.
//  3. The first entry links to the cursor, and each other to the one before.
//  4. Sequence numbers are contiguous.
//  5. The head is signed by the feed, and is at or beyond the last entry.
//  6. The head neither precedes nor contradicts a head seen before.
//
// Every refusal is an [*Error] with a [Reason]. Two validly signed objects
// that disagree about one seq make a [Fork], which anyone can check.
// [Check] gives a verdict on bytes that may hold any of these objects.
//
// # Issuing
//
// A [Signer] makes entries and heads, and [NewPage] wraps them in a page.
// Package issuer keeps such a feed on disk, and package feedhttp carries it.
package feed
