// Package feedhttp carries feeds over HTTP, at both ends.
//
// A feed at https://host/path/feed answers GET with the page after ?since=N.
// The documents that its entries name are at https://host/path/documents/<hex>.
//
// # Subscribing
//
// Most programs want a [Follower]. It reads a feed from a [Place], verifies
// each page, waits out failures, crosses key rotations, and can hold what it is
// shown against each [Witness]. Beneath it, a [Client] makes single requests
// and verifies nothing.
//
// # Publishing
//
// A [Server] serves pages to pulls, long polls and event streams.
// [Client.Push] sends a page to a registry instead. Package issuer does both
// for a feed on disk.
//
// # Errors
//
// A server's refusal is a [*Problem], and a page that breaks a rule is a
// [*feed.Error]. [Transient] tells which failures are worth another try.
package feedhttp
