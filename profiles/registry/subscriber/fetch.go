package subscriber

import (
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/profiles/registry"
)

// Fetches is how many records a [Watcher] asks for at once. Its HTTP client
// should keep as many idle connections.
const Fetches = 16

// maxFlying also counts the fetches that have outlasted the grace. They give
// up their slots, so that a few slow records do not hold up the others.
const maxFlying = 8 * Fetches

// A want is a record that the log names and that has not verified.
type want struct {
	agentID string
	listing registry.Listing
	since   time.Time // when the agent stopped being routable

	started  time.Time
	cancel   context.CancelFunc // of the fetch under way
	failures int
	retryAt  time.Time // zero unless it is waiting to be retried

	// The fetch's goroutine owns these until it sends the want back.
	record *registry.Record
	err    error
}

func (s *session) want(id string, listing registry.Listing) {
	w := &want{agentID: id, listing: listing, since: time.Now()}
	if old := s.wanted[id]; old != nil {
		w.since = old.since
	}
	s.forget(id)
	s.wanted[id] = w
	if len(s.parked) > 2*len(s.wanted) {
		s.parked = slices.DeleteFunc(s.parked, s.superseded)
	}
	s.parked = append(s.parked, w)
}

func (s *session) forget(id string) {
	if w := s.wanted[id]; w != nil && w.cancel != nil {
		w.cancel()
	}
	delete(s.wanted, id)
}

func (s *session) superseded(w *want) bool { return s.wanted[w.agentID] != w }

func (s *session) release() { s.queue, s.parked = append(s.queue, s.parked...), nil }

// launch fills the free slots from the queue.
func (s *session) launch(ctx context.Context) {
	now, prompt := time.Now(), 0
	for _, w := range s.flying {
		if now.Sub(w.started) < s.Grace {
			prompt++
		}
	}
	for len(s.queue) > 0 && prompt < Fetches && len(s.flying) < maxFlying {
		w := s.queue[0]
		if s.queue = s.queue[1:]; s.superseded(w) {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		w.started, w.cancel = now, cancel
		s.flying = append(s.flying, w)
		prompt++
		go func(logID string) {
			defer cancel()
			var data []byte
			if data, w.err = s.Log.Document(ctx, logID, w.listing.FactsHash, registry.MaxRecordSize); w.err == nil {
				w.record, w.err = CheckRecord(data, w.agentID, w.listing)
			} else if ctx.Err() != nil {
				w.err = context.Canceled
			}
			s.fetched <- w
		}(s.state.Place.FeedID)
	}
}

// land takes the result of a fetch.
func (s *session) land(w *want) {
	s.flying = slices.DeleteFunc(s.flying, func(other *want) bool { return other == w })
	switch {
	case s.superseded(w) || errors.Is(w.err, context.Canceled):
	case w.err == nil:
		s.forget(w.agentID)
		s.report(w.agentID, Routes{w.listing.Endpoint, w.record.Metadata.Basis.Capabilities}, Withdrawn)
	default:
		if w.failures++; w.failures == 1 {
			notef(s.Log, "%s is unroutable until its record verifies: %v", w.agentID, w.err)
		}
		w.retryAt = time.Now().Add(s.Log.Backoff(w.err, w.failures))
		s.report(w.agentID, Routes{}, Unverified)
	}
}

// review does what falls due with time: losses, retries, and the fetches of a backlog that has stalled.
func (s *session) review() {
	if s.Log.Once {
		return
	}
	now := time.Now()
	if now.Sub(s.lastRun) > s.Grace {
		s.release()
	}
	// Retries wait for an empty queue, so that they never delay a first try.
	idle := len(s.queue) == 0
	for id, w := range s.wanted {
		if now.Sub(w.since) > s.Grace && len(s.state.Agents[id].Reported.Capabilities) > 0 {
			s.report(id, Routes{}, Unverified)
		}
		if idle && !w.retryAt.IsZero() && now.After(w.retryAt) {
			w.retryAt = time.Time{}
			s.queue = append(s.queue, w)
		}
	}
}
