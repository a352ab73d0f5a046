package ui

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/internal/changelog/logtest"
	"verifeed/internal/store"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// datedLog returns a database whose log has an unsigned entry for each time.
func datedLog(t testing.TB, times []time.Time) *store.DB {
	db := logtest.New(t).DB
	must(t, db.Update(func(tx *store.Tx) error {
		for seq, at := range times {
			e := feed.Entry{Seq: int64(seq), IssuedAt: feed.Timestamp(at, ""), Payload: []byte(`{"type":"x"}`), Hash: feed.Digest([]byte(at.String()))}
			if _, err := tx.AppendLog(&e, nil, at); err != nil {
				return err
			}
		}
		return nil
	}))
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheChartCountsWhatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for _, c := range []struct {
		age     time.Duration
		entries int
		chosen  string
	}{{time.Minute, 1, "5m"}, {50 * time.Minute, 700, "1h"}, {20 * time.Hour, 40, "24h"}, {90 * 24 * time.Hour, 900, "30d"}} {
		times := []time.Time{noon.Add(-c.age)}
		for range c.entries - 1 { // many fall on the edge of a bar
			times = append(times, noon.Add(-time.Duration(random.Int64N(int64(c.age)))).Truncate(5*time.Second))
		}
		slices.SortFunc(times, time.Time.Compare)
		db := datedLog(t, times)
		for _, name := range []string{"", "5m", "1h", "24h", "30d"} {
			drawn, err := store.Read(t.Context(), db, func(v *store.View) (*chart, error) { return readChart(v, name, noon) })
			must(t, err)
			if name == "" && drawn.Name != c.chosen {
				t.Errorf("a log %s old is drawn over %s", c.age, drawn.Name)
			}
			for _, bar := range drawn.Bars {
				inside := slices.DeleteFunc(slices.Clone(times), func(at time.Time) bool { return !at.Truncate(drawn.step).Equal(bar.From) })
				if bar.Count != int64(len(inside)) || bar.Height > chartHeight || (bar.Height > 0) != (bar.Count > 0) {
					t.Errorf("age %s, span %s: %+v, want a count of %d", c.age, drawn.Name, bar, len(inside))
				}
			}
		}
	}
}

func TestEveryEntryIsFoundByItsHash(t *testing.T) {
	db := datedLog(t, spreadOverAnHour(1100)) // three blocks of the index
	must(t, db.View(t.Context(), func(v *store.View) error {
		for seq := range int64(1100) {
			e, err := v.LogEntry(seq)
			must(t, err)
			digits, _ := feed.DigestHex(e.Hash)
			found, err := v.FindHash(digits[:store.MinHashDigits+seq%57], hitsShown)
			must(t, err)
			if !slices.Equal(found.Entries, []int64{seq}) {
				t.Fatalf("the hash of entry %d finds %v", seq, found.Entries)
			}
			if found, _ = v.FindHash(digits[:8]+digits[:8], hitsShown); found.Entries != nil {
				t.Fatalf("a hash that only starts like that of entry %d finds it", seq)
			}
		}
		return nil
	}))
}

func spreadOverAnHour(n int) (times []time.Time) {
	for i := range n {
		times = append(times, noon.Add(time.Duration(i-n)*time.Hour/time.Duration(n)))
	}
	return times
}
