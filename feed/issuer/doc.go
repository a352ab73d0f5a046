// Package issuer keeps a feed on disk, and publishes it: by an HTTP handler, as
// static files, or by pushing to a registry. It knows no profile.
//
// A feed's directory holds:
//
//	key           the private key, in hex, unless the caller keeps it elsewhere
//	log.jsonl     every entry, a line each; it is only appended to
//	heads.json    the format version, and for each key its signed head and its part of the log
//	documents/    what entries name, by hash
//
// A [Feed] writes, under a lock: documents, then entries, then the head, each
// synced before the next. A [Log] reads, with no lock and no key, and stops at
// the head. So nothing is published that a crash could take back.
package issuer
