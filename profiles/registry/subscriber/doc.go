// Package subscriber is the client's side of a registry's log. A [Watcher]
// turns the log and its records into the capabilities that agents gain, change
// and lose. A [Prover] checks one agent's listing against the agent's own feed.
//
// [Snapshot] and [CheckRecord] are for a program that folds the log itself,
// with a [feedhttp.Follower] and a [registry.Directory].
package subscriber
