package main

import (
	"os"
	"runtime/debug"
)

// ballast counts as heap, and takes no memory, since it is never touched.
var ballast []byte //nolint:unused // only the collector reads it

// paceCollector lets the heap grow by a third, and 32 MiB more, between
// collections. Go's default, doubling, collects a small heap too often and
// makes a large one too large. The operator's own settings come first.
func paceCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 96<<20)
		debug.SetGCPercent(33)
	}
}
