package mirror

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"verifeed/feed/feedhttp"
)

// lagHeader is on every answer of a mirror: its lag in seconds, or "unknown"
// until it has been current. A mirror of a mirror adds that to its own.
const lagHeader = "Verifeed-Lag"

const unknownLag = -1

// A Staleness says how stale a mirror is. It rests on the source's unsigned word that it has no more.
type Staleness struct {
	CurrentAt  *time.Time `json:"current_at" doc:"When the copy was last known to hold the registry's whole log; null if never"`
	LagSeconds *float64   `json:"lag_seconds" doc:"The time since then"`
	Behind     int64      `json:"behind" doc:"Entries that a signed head has shown, and that are still to be copied"`
}

func (s Staleness) String() string {
	if s.LagSeconds == nil {
		return fmt.Sprintf("has never been current; %d entries behind", s.Behind)
	}
	return fmt.Sprintf("last current %.1f s ago; %d entries behind", *s.LagSeconds, s.Behind)
}

// Staleness returns how stale the mirror is.
func (m *Mirror) Staleness() *Staleness {
	s := &Staleness{Behind: max(0, m.offered.Load()-m.copied.Load())}
	if at := m.current(); !at.IsZero() {
		s.CurrentAt, s.LagSeconds = &at, new(max(0, m.now().Sub(at)).Round(time.Millisecond).Seconds())
	}
	return s
}

var errCopying = feedhttp.NewProblem(http.StatusServiceUnavailable, "catching_up", "The mirror has not yet caught up with the registry; try again later.")

// Ready refuses until the mirror has been current, and while its lag is above maxLag, unless that is 0.
func (m *Mirror) Ready(maxLag time.Duration) error {
	switch lag := m.Staleness().LagSeconds; {
	case lag == nil:
		return errCopying
	case maxLag > 0 && *lag > maxLag.Seconds():
		return feedhttp.NewProblem(http.StatusServiceUnavailable, "stale",
			"The mirror was last current %.1f s ago, and its --max-lag is %s. Check the registry that it follows.", *lag, maxLag)
	}
	return nil
}

// Stamp sets the lagHeader of an answer.
func (m *Mirror) Stamp(header http.Header) {
	value := "unknown"
	if lag := m.Staleness().LagSeconds; lag != nil {
		value = strconv.FormatFloat(*lag, 'f', 3, 64)
	}
	header.Set(lagHeader, value)
	header.Add("Access-Control-Expose-Headers", lagHeader)
}

func (m *Mirror) current() time.Time {
	if at := m.currentAt.Load(); at != 0 {
		return time.UnixMilli(at).UTC()
	}
	return time.Time{}
}

// currentAfter returns when the copy was last whole, once a run has been committed.
func (m *Mirror) currentAfter(a arrival) time.Time {
	if a.Place.Complete() && !a.rotates() && !a.Withheld && a.currentAt.After(m.current()) {
		return a.currentAt
	}
	return m.current()
}

func (m *Mirror) setCurrent(at time.Time) {
	if !at.IsZero() {
		m.currentAt.Store(at.UnixMilli())
	}
}

// sourceCurrentAt returns when the source's last answer was the registry's whole log, or zero.
func (m *Mirror) sourceCurrentAt() time.Time {
	if lag := m.sourceLag.Load(); lag != unknownLag {
		return m.now().Add(-time.Duration(lag))
	}
	return time.Time{}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// hearingLag returns a client that notes the lag which each answer states.
func (m *Mirror) hearingLag(client *http.Client) *http.Client {
	hearing := *cmp.Or(client, http.DefaultClient)
	inner := cmp.Or(hearing.Transport, http.DefaultTransport)
	hearing.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := inner.RoundTrip(r)
		if err == nil && resp.StatusCode < http.StatusBadRequest {
			lag, unreadable := time.ParseDuration(cmp.Or(resp.Header.Get(lagHeader), "0") + "s")
			if unreadable != nil || lag < 0 {
				lag = unknownLag
			}
			m.sourceLag.Store(int64(lag))
		}
		return resp, err
	})
	return &hearing
}
