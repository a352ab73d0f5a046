package aggregator

import (
	"slices"
	"testing"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

// fresh returns a new subscription that polls every minute and may store 16 MiB a day.
func fresh() *subscription {
	w := &Writer{PollInterval: time.Minute, Limits: Limits{DailyBytes: 16 << 20}}
	return &subscription{transaction: &transaction{Writer: w, now: time.Unix(1e9, 0)}, Feed: store.NewFeed("")}
}

func expectWait(t *testing.T, s *subscription, due time.Time, want time.Duration) {
	t.Helper()
	if got := due.Sub(s.now); (got - want).Abs() > want/10 {
		t.Errorf("the wait is %v, want %v give or take a tenth", got, want)
	}
}

func TestABackOffDoublesUpToItsCeilingAndEndsWithASuccess(t *testing.T) {
	s := fresh()
	for _, minutes := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 64, 64} {
		s.fail(feedhttp.Trouble{Code: "timeout"}, 0)
		s.retryDocuments()
		expectWait(t, s, s.DueAt, minutes*time.Minute)
		expectWait(t, s, s.DocumentsDueAt, minutes*time.Minute)
		// A try that comes early does not count.
		s.fail(feedhttp.Trouble{Code: "timeout"}, 0)
		s.retryDocuments()
		expectWait(t, s, s.DueAt, minutes*time.Minute)
		expectWait(t, s, s.DocumentsDueAt, minutes*time.Minute)
		s.now = s.now.Add(2 * time.Hour)
	}
	s.follow(feedhttp.Trouble{})
	s.fail(feedhttp.Trouble{Code: "timeout"}, 0)
	expectWait(t, s, s.DueAt, time.Minute)
}

func TestRetryAfterOnlyLengthensAWaitAndByADayAtMost(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{time.Second: time.Minute, time.Hour: time.Hour, 30 * day: day} {
		s := fresh()
		s.fail(feedhttp.Trouble{Code: "http_429"}, asked)
		expectWait(t, s, s.DueAt, want)
	}
}

func TestADaysAllowanceCanBeUsedAtOnceAndNoMoreIsSavedUp(t *testing.T) {
	for owner, allowance := range map[string]int{"": 16 << 20, "192.0.2.1": 1 << 20} {
		s := fresh()
		s.Owner = owner
		for range 2 {
			if s.charge(allowance); s.ReadyAt.After(s.now) {
				t.Errorf("a day's allowance delays a feed of %q until %v", owner, s.ReadyAt)
			}
			s.charge(allowance / 4)
			expectWait(t, s, s.ReadyAt, day/4)
			s.now = s.now.Add(30 * day)
		}
	}
}

func TestPollsThatStartTogetherSpreadOverTheInterval(t *testing.T) {
	const feeds, parts = 8000, 4
	var inPart [parts]int
	for n := range int64(feeds) {
		s := fresh()
		s.N = n
		for range 7 {
			s.follow(feedhttp.Trouble{})
			expectWait(t, s, s.DueAt, time.Minute)
			s.now = s.DueAt.Add(20 * time.Millisecond)
		}
		inPart[s.DueAt.Second()*parts/60]++
	}
	if slices.Min(inPart[:]) < feeds/parts/2 {
		t.Errorf("the quarters of a minute have %v polls", inPart)
	}
}
