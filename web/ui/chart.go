package ui

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"verifeed/internal/store"
)

// A span is a stretch of time that the chart can show.
type span struct {
	Name, Words, Each string
	step              time.Duration
	bars              int
}

var spans = []span{
	{"5m", "5 minutes", "5 seconds", 5 * time.Second, 60},
	{"1h", "hour", "minute", time.Minute, 60},
	{"24h", "24 hours", "half hour", 30 * time.Minute, 48},
	{"30d", "30 days", "day", 24 * time.Hour, 30},
}

// chartHeight is that of the tallest bar, in the drawing's units.
const chartHeight = 100

// A chart counts our entries by when they were issued.
type chart struct {
	span
	Spans       []span
	Bars        []bar
	Total, Peak int64
}

type bar struct {
	From   time.Time
	Count  int64
	Height int64
}

// readChart draws the span with a name, or else the shortest that holds all
// the entries. Our timestamps never decrease, so each bar's edge is found by
// bisection, and the cost does not grow with the entries counted.
func readChart(v *store.View, spanName string, now time.Time) (*chart, error) {
	last, err := v.LastSeq()
	issued := func(seq int64) (at time.Time) {
		if err == nil {
			at, err = v.IssuedAt(seq)
		}
		return at
	}
	chosen := slices.IndexFunc(spans, func(s span) bool { return s.Name == spanName })
	if chosen < 0 {
		first, readErr := v.FirstSeq()
		err = cmp.Or(err, readErr)
		age := now.Sub(issued(first))
		chosen = sort.Search(len(spans)-1, func(i int) bool { return age < spans[i].step*time.Duration(spans[i].bars-1) })
	}
	c := &chart{span: spans[chosen], Spans: spans, Bars: make([]bar, spans[chosen].bars)}
	from, end := now.Truncate(c.step), last+1
	for i := range slices.Backward(c.Bars) {
		start := end
		if end > 0 && !issued(end-1).Before(from) {
			start = int64(sort.Search(int(end), func(seq int) bool { return !issued(int64(seq)).Before(from) }))
		}
		c.Bars[i] = bar{From: from, Count: end - start}
		c.Total, c.Peak = c.Total+end-start, max(c.Peak, end-start)
		from, end = from.Add(-c.step), start
	}
	for i, b := range c.Bars {
		if b.Count > 0 {
			c.Bars[i].Height = max(4, chartHeight*b.Count/c.Peak)
		}
	}
	return c, err
}
