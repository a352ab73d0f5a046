package main

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
)

func TestTheCollectorKeepsItsPaceAsTheHeapGrows(t *testing.T) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		t.Skip("the pace has been set from outside")
	}
	paceCollector()
	for _, size := range []uint64{0, 4 * leastGrowth} {
		held := make([]byte, size)
		runtime.GC()
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
		if !nodetest.Eventually(func() bool {
			metrics.Read(heap)
			live, goal := heap[0].Value.Uint64(), heap[1].Value.Uint64()
			want := max(leastGrowth, live*growthPercent/100)
			return goal-live > want*8/10 && goal-live < want*12/10
		}) {
			t.Errorf("with %d bytes live, the goal is %d", heap[0].Value.Uint64(), heap[1].Value.Uint64())
		}
		runtime.KeepAlive(held)
	}
}
