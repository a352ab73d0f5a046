package main

import (
	"crypto/ed25519"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A table gathers each figure's samples, in the order in which the figures first came.
type table struct{ rows []*row }

type row struct {
	name, unit string
	samples    []float64
}

func (t *table) add(name string, sample float64, unit string) {
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.name == name && r.unit == unit })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, &row{name: name, unit: unit})
	}
	t.rows[i].samples = append(t.rows[i].samples, sample)
}

// flush prints each figure's median, with its range.
func (t *table) flush(title string) {
	fmt.Printf("\n%s\n", title)
	for _, r := range t.rows {
		line := fmt.Sprintf("  %-62s %9s %-14s", r.name, round(quantile(r.samples, 0.5)), r.unit)
		if len(r.samples) > 1 {
			line += fmt.Sprintf(" %s to %s", round(slices.Min(r.samples)), round(slices.Max(r.samples)))
		}
		fmt.Println(line)
	}
	t.rows = nil
}

func round(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// inParallel calls f with each number below n, on some goroutines, any of which may fail the run.
func inParallel(n, goroutines int, f func(i int)) {
	var (
		next  atomic.Int64
		group errgroup.Group
	)
	for range goroutines {
		group.Go(func() error {
			return attempt(func() {
				for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
					f(i)
				}
			})
		})
	}
	check(group.Wait())
}

// measureV notes and returns V: how many signatures a second the standard
// library alone verifies, on all cores, over messages the size of an entry.
func (b *bench) measureV() float64 {
	public, private, _ := ed25519.GenerateKey(nil)
	messages, signatures := make([][]byte, 64), make([][]byte, 64)
	for i := range messages {
		messages[i] = fmt.Appendf(nil, "%0550d", i)
		signatures[i] = ed25519.Sign(private, messages[i])
	}
	n, start := b.sized(20000*runtime.GOMAXPROCS(0)), time.Now()
	inParallel(n, runtime.GOMAXPROCS(0), func(i int) {
		if !ed25519.Verify(public, messages[i%64], signatures[i%64]) {
			failf("a signature did not verify")
		}
	})
	v := float64(n) / time.Since(start).Seconds()
	b.figures.add("V: crypto/ed25519.Verify on all cores", v, "/s")
	return v
}
