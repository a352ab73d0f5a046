package feed_test

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/feed/feedtest"
)

// A hostile page fills a size with what is dearest to read.
type hostile struct {
	name   string
	reason feed.Reason
	factor float64 // bytes allocated, garbage included, for each byte of input
	build  func(size int) string
}

func unsignedEntry(payload string) string {
	return `{"version":"feed-entry/0.1","feed_id":"","seq":0,"issued_at":"","payload":` + payload + `,"prev_hash":null,"entry_hash":"","signature":""}`
}

func pageOf(entry string, size int) string {
	return `{"version":"feed-page/0.1","feed_id":"` + feedtest.New("hostile").ID() + `","since":null,"head":null,"entries":[` +
		strings.Repeat(entry+",", max(size/(len(entry)+1)-1, 0)) + entry + `]}`
}

func manyKeys(size int) string {
	text := []byte(`{"type":"t"`)
	for i := size; len(text) < size; i-- {
		text = fmt.Appendf(text, `,"%x":0`, i)
	}
	return string(text) + "}"
}

func manyOf(value string, size int) string {
	return `{"type":"t","v":[` + strings.Repeat(value+",", size/(len(value)+1)) + `0]}`
}

var hostilePages = []hostile{
	{"tiny entries", feed.FeedIDMismatch, 8, func(n int) string { return pageOf(unsignedEntry(`{"type":"t"}`), n) }},
	{"many numbers", feed.FeedIDMismatch, 8, func(n int) string { return pageOf(unsignedEntry(manyOf("0", 200<<10)), n) }},
	{"growing numbers", feed.FeedIDMismatch, 30, func(n int) string { return pageOf(unsignedEntry(manyOf("1e20", 50<<10)), n) }},
	{"many objects", feed.FeedIDMismatch, 8, func(n int) string { return pageOf(unsignedEntry(manyOf(`{"b":0,"a":0}`, 200<<10)), n) }},
	{"many keys", feed.FeedIDMismatch, 60, func(n int) string { return pageOf(unsignedEntry(manyKeys(200<<10)), n) }},
	{"one huge payload", feed.TooLarge, 0.1, func(n int) string { return pageOf(unsignedEntry(manyKeys(n)), 0) }},
	{"one huge string", feed.TooLarge, 0.1, func(n int) string { return `{"feed_id":"` + strings.Repeat(`\n`, n/2) + `"}` }},
	{"one huge since", feed.TooLarge, 0.1, func(n int) string { return `{"since":` + manyKeys(n) + `}` }},
	{"one huge name", feed.FieldSetMismatch, 2.1, func(n int) string { return `{"` + strings.Repeat("x", n) + `":0}` }},
	{"endless nesting", feed.TooDeep, 2, func(n int) string { return pageOf(unsignedEntry(strings.Repeat("[", n)), 0) }},
}

func TestHostilePagesCostMemoryInProportion(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector drops pooled buffers")
	}
	for _, h := range hostilePages {
		data := []byte(h.build(2 << 20))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		verdict := feed.Check(data, feed.Expected{})
		runtime.ReadMemStats(&after)
		factor := float64(after.TotalAlloc-before.TotalAlloc) / float64(len(data))
		if verdict.Reason != h.reason || factor > h.factor || len(verdict.Message) > 300 {
			t.Errorf("%s: allocated %.1f times the input, for %s: %.300s", h.name, factor, verdict.Reason, verdict.Message)
		}
	}
}

// A cost that is linear gives the same MB/s at both sizes.
func BenchmarkHostilePage(b *testing.B) {
	for _, h := range hostilePages {
		for _, size := range []int{4 << 20, feed.MaxPageSize} {
			b.Run(fmt.Sprintf("%s/%dMiB", h.name, size>>20), func(b *testing.B) {
				data := []byte(h.build(size - 1024))
				b.SetBytes(int64(len(data)))
				b.ReportAllocs()
				for b.Loop() {
					feed.Check(data, feed.Expected{})
				}
			})
		}
	}
}

func TestAPageOverTheLimitIsRefusedUnread(t *testing.T) {
	data := make([]byte, feed.MaxPageSize+1)
	if _, err := feed.ParsePage(data); feed.ReasonOf(err) != feed.TooLarge || feed.Check(data, feed.Expected{}).Reason != feed.TooLarge {
		t.Errorf("got %v", err)
	}
}

func TestSignerAndReaderShareTheEntryLimit(t *testing.T) {
	signer := feedtest.New("a").Signer()
	padded := func(n int) (feed.Entry, error) {
		return signer.Entry(feed.Position{}, "", object{"type": "t", "v": strings.Repeat("x", n)})
	}
	room := feed.MaxEntrySize - len(must(must(padded(0)).MarshalJSON()))
	largest := must(must(padded(room)).MarshalJSON())
	if v := feed.Check(largest, feed.Expected{}); !v.OK {
		t.Errorf("an entry at the limit: %s", v.Message)
	}
	_, signing := padded(room + 1)
	_, reading := feed.ParseEntry(bytes.Replace(largest, []byte(`"v":"`), []byte(`"v":"x`), 1))
	_, growing := feed.ParseEntry([]byte(unsignedEntry(manyOf("1e20", 100<<10))))
	for _, err := range []error{signing, reading, growing} {
		if feed.ReasonOf(err) != feed.TooLarge {
			t.Errorf("an entry over the limit: %v", err)
		}
	}
}

func TestSignerRefusesWhatAVerifierWould(t *testing.T) {
	signer, typed := feedtest.New("a").Signer(), object{"type": "t"}
	for i, c := range []struct {
		after   feed.Position
		payload any
		want    feed.Reason
	}{
		{feed.Position{}, object{}, feed.PayloadNotTypedObject},
		{feed.Position{}, object{"type": "\xff"}, feed.MalformedJSON},
		{feed.Position{}, jsontext.Value(`{"type":"t","n":-1e999}`), feed.MalformedJSON},
		{feed.Position{}, nested(feed.MaxDepth), feed.TooDeep},
		{feed.Position{Seq: feed.MaxSeq, Hash: "h"}, typed, feed.SeqNotNonNegativeInt},
		{feed.Position{Seq: feed.NoSeq, Hash: "h"}, typed, feed.SeqNotNonNegativeInt},
		{feed.Position{Seq: -5, Hash: "h"}, typed, feed.SeqNotNonNegativeInt},
	} {
		if _, err := signer.Entry(c.after, "", c.payload); feed.ReasonOf(err) != c.want {
			t.Errorf("%d: got %v, want %s", i, err, c.want)
		}
	}
}
