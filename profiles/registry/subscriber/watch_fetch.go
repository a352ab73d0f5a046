package subscriber

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry"
)

// fetches is how many documents are asked for at once.
const fetches = 16

// maxFlying also counts the single fetches that have outlasted the grace. They give
// up their slots, so that a few slow records do not hold up the others.
const maxFlying = 8 * fetches

// While many records are queued, as at the start, they are asked for in batches. A batch takes half the
// slots, and keeps them: more at once would only be slower. What it has not brought in batchTime is fetched singly.
const batchSize, batchSlots, batchTime = 500, fetches / 2, 5 * time.Second

// A want is a record that the log names and that has not verified.
type want struct {
	agentID string
	listing registry.Listing
	since   time.Time // when the agent stopped being routable

	single   bool               // a batch has not brought it
	cancel   context.CancelFunc // of its own fetch, if one is under way
	failures int
	retryAt  time.Time // zero unless it is waiting to be retried
}

// A flight is one fetch, of a record or a batch.
type flight struct {
	wants   []*want
	started time.Time

	// The fetch's goroutine owns these until it sends the flight back.
	records []*registry.Record // of the first few wants; nil where none verified
	err     error
}

func (f *flight) batch() bool { return len(f.wants) > 1 }

// slots is how many of the concurrent fetches the flight counts for.
func (f *flight) slots() int { return min(len(f.wants), batchSlots) }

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
	for _, f := range p.flying {
		if f.batch() || now.Sub(f.started) < p.Grace {
			prompt += f.slots()
		}
	}
	for len(p.queue) > 0 && prompt < fetches && len(p.flying) < maxFlying {
		f := &flight{wants: p.dequeue(), started: now}
		if len(f.wants) == 0 {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		fetch := f.fetchBatch
		if !f.batch() {
			fetch, f.wants[0].cancel = f.fetchOne, cancel
		}
		p.flying = append(p.flying, f)
		prompt += f.slots()
		go func(logID string) {
			defer cancel()
			fetch(ctx, p.Log, logID)
			p.fetched <- f
		}(p.state.Place.FeedID)
	}
}

// dequeue takes the next want, or a batch, without those that have been superseded.
func (p *pass) dequeue() (wants []*want) {
	n := 1
	if len(p.queue) > maxFlying && !p.unbatched {
		for n < min(len(p.queue), batchSize) && !p.queue[0].single && !p.queue[n].single {
			n++
		}
	}
	wants, p.queue = slices.Clone(p.queue[:n]), p.queue[n:]
	return slices.DeleteFunc(wants, p.superseded)
}

func (f *flight) fetchOne(ctx context.Context, log feedhttp.Follower, logID string) {
	w := f.wants[0]
	f.records = make([]*registry.Record, 1)
	var data []byte
	if data, f.err = log.Document(ctx, logID, w.listing.FactsHash, registry.MaxRecordSize); f.err == nil {
		f.records[0], f.err = CheckRecord(data, w.agentID, w.listing)
	} else if ctx.Err() != nil {
		f.err = context.Canceled
	}
}

func (f *flight) fetchBatch(ctx context.Context, log feedhttp.Follower, logID string) {
	ctx, cancel := context.WithTimeout(ctx, batchTime)
	defer cancel()
	digests := make([]string, len(f.wants))
	for i, w := range f.wants {
		digests[i] = w.listing.FactsHash
	}
	bodies, err := log.Documents(ctx, logID, digests, registry.MaxRecordSize)
	f.records, f.err = make([]*registry.Record, len(bodies)), cmp.Or(err, ctx.Err())
	for i, body := range bodies {
		f.records[i], _ = CheckRecord(body, f.wants[i].agentID, f.wants[i].listing) // its own fetch says what is wrong
	}
}

// land takes the result of a fetch.
func (p *pass) land(f *flight) {
	p.flying = slices.DeleteFunc(p.flying, func(other *flight) bool { return other == f })
	p.unbatched = p.unbatched || f.batch() && f.err != nil
	for i, w := range f.wants {
		switch tried := i < len(f.records); {
		case p.superseded(w) || errors.Is(f.err, context.Canceled):
		case tried && f.records[i] != nil:
			p.forget(w.agentID)
			p.report(w.agentID, Routes{w.listing.Endpoint, f.records[i].Metadata.Basis.Capabilities}, Withdrawn)
		case f.batch():
			w.single, p.queue = tried, append(p.queue, w)
		default:
			if w.failures++; w.failures == 1 {
				notef(p.Log, "%s is unroutable until its record verifies: %v", w.agentID, f.err)
			}
			w.single, w.retryAt = true, time.Now().Add(p.Log.Backoff(f.err, w.failures))
			p.report(w.agentID, Routes{}, Unverified)
		}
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
