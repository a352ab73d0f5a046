package subscriber

import (
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/profiles/registry"
)

// fetches is how many documents are asked for at once.
const fetches = 16

// maxFlying also counts the fetches that have outlasted the grace. They give
// up their slots, so that a few slow records do not hold up the others.
const maxFlying = 8 * fetches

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

func (p *pass) want(id string, listing registry.Listing) {
	w := &want{agentID: id, listing: listing, since: time.Now()}
	if old := p.wanted[id]; old != nil {
		w.since = old.since
	}
	p.forget(id)
	p.wanted[id] = w
	if len(p.parked) > 2*len(p.wanted) {
		p.parked = slices.DeleteFunc(p.parked, p.superseded)
	}
	p.parked = append(p.parked, w)
}

func (p *pass) forget(id string) {
	if w := p.wanted[id]; w != nil && w.cancel != nil {
		w.cancel()
	}
	delete(p.wanted, id)
}

func (p *pass) superseded(w *want) bool { return p.wanted[w.agentID] != w }

func (p *pass) release() { p.queue, p.parked = append(p.queue, p.parked...), nil }

// launch fills the free slots from the queue.
func (p *pass) launch(ctx context.Context) {
	now, prompt := time.Now(), 0
	for _, w := range p.flying {
		if now.Sub(w.started) < p.Grace {
			prompt++
		}
	}
	for len(p.queue) > 0 && prompt < fetches && len(p.flying) < maxFlying {
		w := p.queue[0]
		if p.queue = p.queue[1:]; p.superseded(w) {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		w.started, w.cancel = now, cancel
		p.flying = append(p.flying, w)
		prompt++
		go func(logID string) {
			defer cancel()
			var data []byte
			if data, w.err = p.Log.Document(ctx, logID, w.listing.FactsHash, registry.MaxRecordSize); w.err == nil {
				w.record, w.err = CheckRecord(data, w.agentID, w.listing)
			} else if ctx.Err() != nil {
				w.err = context.Canceled
			}
			p.fetched <- w
		}(p.state.Place.FeedID)
	}
}

// land takes the result of a fetch.
func (p *pass) land(w *want) {
	p.flying = slices.DeleteFunc(p.flying, func(other *want) bool { return other == w })
	switch {
	case p.superseded(w) || errors.Is(w.err, context.Canceled):
	case w.err == nil:
		p.forget(w.agentID)
		p.report(w.agentID, Routes{w.listing.Endpoint, w.record.Metadata.Basis.Capabilities}, Withdrawn)
	default:
		if w.failures++; w.failures == 1 {
			notef(p.Log, "%s is unroutable until its record verifies: %v", w.agentID, w.err)
		}
		w.retryAt = time.Now().Add(p.Log.Backoff(w.err, w.failures))
		p.report(w.agentID, Routes{}, Unverified)
	}
}

// review does what falls due with time: losses, retries, and the fetches of a backlog that has stalled.
func (p *pass) review() {
	if p.Log.Once {
		return
	}
	now := time.Now()
	if now.Sub(p.lastRun) > p.Grace {
		p.release()
	}
	// Retries wait for an empty queue, so that they never delay a first try.
	idle := len(p.queue) == 0
	for id, w := range p.wanted {
		if now.Sub(w.since) > p.Grace && len(p.state.Agents[id].Reported.Capabilities) > 0 {
			p.report(id, Routes{}, Unverified)
		}
		if idle && !w.retryAt.IsZero() && now.After(w.retryAt) {
			w.retryAt = time.Time{}
			p.queue = append(p.queue, w)
		}
	}
}
