package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between collections the heap grows by growthPercent, or by leastGrowth if that is more.
// Go's default, doubling, collects a small heap too often and makes a large one too large.
const growthPercent, leastGrowth = 40, 48 << 20

// paceCollector sets the pace now, and again after each collection. The operator's own settings come first.
func paceCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// The percentage is of all that a collection scans or keeps, and also scales Go's least heap of 4 MiB.
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(sizes)
	base := max(sizes[0].Value.Uint64()+sizes[1].Value.Uint64()+sizes[2].Value.Uint64(), 4<<20)
	debug.SetGCPercent(int(max(growthPercent, 100*leastGrowth/base)))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
