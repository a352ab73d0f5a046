package node_test

import (
	"crypto/ed25519"
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

// A cost is the time that work has taken: on the clock, and of the processors.
type cost struct{ wall, cpu time.Duration }

func (c *cost) add(work func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a wrong argument
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	began, before := time.Now(), used()
	work()
	c.wall, c.cpu = c.wall+time.Since(began), c.cpu+used()-before
}

// BenchmarkAudit reports an audit's rate as a multiple of ed25519.Verify's on all cores.
func BenchmarkAudit(b *testing.B) {
	const feeds, entries, sample = 100, 1000, 10000
	r := nodetest.Start(b, rarePolls)
	for i := range feeds {
		f := feedtest.New(fmt.Sprint("agent ", i))
		digest := f.AddDocument(map[string]string{"label": f.ID()})
		for n := range entries {
			f.Append(must(capability.Announce(fmt.Sprint("skill ", n%5), fmt.Sprint("version ", n), digest)))
		}
		addAndAwait(r, f)
	}
	r.Stop()
	key, message := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), make([]byte, 500)
	public, signature, cores := key.Public().(ed25519.PublicKey), ed25519.Sign(key, message), runtime.GOMAXPROCS(0)
	var audit, bare cost
	for b.Loop() {
		audit.add(func() { r.Audit() })
		bare.add(func() {
			var all sync.WaitGroup
			for range cores {
				all.Go(func() {
					for range sample / cores {
						ed25519.Verify(public, message, signature)
					}
				})
			}
			all.Wait()
		})
	}
	const scale = feeds * entries / sample
	b.ReportMetric(scale*bare.wall.Seconds()/audit.wall.Seconds(), "x-ed25519")
	b.ReportMetric(scale*bare.cpu.Seconds()/audit.cpu.Seconds(), "x-ed25519-cpu")
}
