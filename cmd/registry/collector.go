package main

import (
	"os"
	"runtime/debug"
)

// ballast counts as heap, and takes no memory, since it is never touched. It is in pieces
// of 1 MiB because the runtime zeroes the whole of one that overlaps memory used before.
var ballast [120]*[1 << 20]byte

// paceCollector lets the heap grow by a third, and 40 MiB more, between
// collections. Go's default, doubling, collects a small heap too often and
// makes a large one too large. The operator's own settings come first.
func paceCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	for i := range ballast {
		ballast[i] = new([1 << 20]byte)
	}
	debug.SetGCPercent(33)
}
