package feed_test

import (
	"crypto/ed25519"
	"fmt"
	"math"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

// against times op, which handles n entries, in turns with ed25519.Verify, and
// compares the best times. With -cpu 1 both have one core.
func against(b *testing.B, n int, op func()) {
	key, message := keyOf("a"), make([]byte, 530)
	sig := ed25519.Sign(key, message)
	ours, standard := math.Inf(1), math.Inf(1)
	b.ReportAllocs()
	for b.Loop() {
		start := time.Now()
		op()
		ours = min(ours, float64(time.Since(start))/float64(n))
		for range 3 { // the first finds the processor's caches cold
			start = time.Now()
			ed25519.Verify(ed25519.PublicKey(key[ed25519.SeedSize:]), message, sig)
			standard = min(standard, float64(time.Since(start)))
		}
	}
	b.ReportMetric(ours, "ns/entry")
	b.ReportMetric(standard/ours, "x-stdlib")
}

func announcement(i int) capability.Announced {
	return must(capability.Announce(fmt.Sprint("translate-text-", i%50), "a2a", feed.Digest(fmt.Append(nil, i))))
}

func BenchmarkEntries(b *testing.B) {
	for _, n := range []int{5, 1000} {
		f := feedtest.New(fmt.Sprint(n))
		for i := range n {
			f.Append(announcement(i))
		}
		page := f.Page(feed.NoSeq, 0)
		data := must(page.MarshalJSON())
		parse := func() *feed.Page { return must(feed.ParsePage(data)) }
		fold := func() {
			var state capability.State
			for i := range page.Entries {
				must(0, state.Apply(&page.Entries[i]))
			}
		}
		for _, step := range []struct {
			name string
			op   func()
		}{
			{"parse", func() { parse() }},
			{"parse+verify", func() { must(feed.Cursor{FeedID: f.ID()}.Verify(parse())) }},
			{"fold", fold},
		} {
			b.Run(fmt.Sprint(step.name, "/", n), func(b *testing.B) { against(b, n, step.op) })
		}
	}
}

func BenchmarkSign(b *testing.B) {
	signer, payload := feedtest.New("a").Signer(), announcement(0)
	after := feed.Position{Seq: 7, Hash: payload.FactsHash}
	against(b, 1, func() { must(signer.Entry(after, "2027-01-01T00:00:00.000Z", payload)) })
}
