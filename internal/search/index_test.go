package search

import (
	"runtime"
	"testing"
	"time"

	"verifeed/internal/changelog/logtest"
	"verifeed/internal/store"
)

// BenchmarkStart builds the index of 100,000 agents from their records, and
// then from the saved terms, as every start after the first does.
func BenchmarkStart(b *testing.B) {
	const agents = 100_000
	s := &scene{Writer: logtest.New(b), t: b}
	s.PutFleet(agents)
	began := time.Now()
	s.start()
	s.settle()
	first := time.Since(began)
	s.until("the terms to be saved", func() bool { return s.saved() == agents })
	for b.Loop() {
		s.stop()
		s.start()
		s.settle()
	}
	var disk int
	must(0, s.DB.View(b.Context(), func(v *store.View) error {
		return v.EachTerms(func(_ int64, body []byte) bool { disk += len(body); return true })
	}))
	s.stop()
	b.ReportMetric(float64(first.Microseconds())/float64(len(s.postings.documents)-agents), "µs/capability")
	b.ReportMetric(float64(first)*float64(b.N)/float64(b.Elapsed()), "x-faster-when-saved")
	b.ReportMetric(float64(disk)/agents, "disk-B/agent")
	with := heap()
	s.postings = nil
	b.ReportMetric((with-heap())/(1<<20), "MiB")
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
