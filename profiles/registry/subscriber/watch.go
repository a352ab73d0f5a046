package subscriber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry"
)

const defaultGrace = time.Second

// ErrUnverified says that a watch with Once ended without some agents' records.
var ErrUnverified = errors.New("not every record could be verified")

// A Watcher reports the capabilities that a registry's agents gain, change and lose.
//
// The log says only that an agent's record has changed, and the change may be
// a withdrawal. So if the new record does not verify promptly, the agent loses
// every capability, and gains back those that remain when it does.
type Watcher struct {
	// Log follows the registry's log. Records are fetched from beside it, 16 at a time
	// or in batches, so a client of the caller's own should keep as many idle connections.
	Log feedhttp.Follower
	// Grace is how long the losses are held back while a new record is on its
	// way: a second by default. With Log.Once, it is until the fetch has failed.
	Grace time.Duration
}

// Watch brings state up to date and keeps it so, until the log's follower
// stops or handle fails. It calls handle after each change of state, with the
// events, which may be none. Only during that call, or once Watch has
// returned, may state be read or saved. However Watch ends, short of handle
// failing, it leaves no capability reported that is not routable.
func (w Watcher) Watch(ctx context.Context, state *State, handle func([]Event) error) error {
	w.Grace = cmp.Or(w.Grace, defaultGrace)
	if state.Agents == nil {
		state.Agents = map[string]Agent{}
	}
	for n := 0; ; n++ {
		before := state.Place.At
		p := &pass{Watcher: w, state: state, handle: handle, wanted: map[string]*want{}, fetched: make(chan *flight)}
		err := p.run(ctx)
		// A record that is gone was superseded, perhaps since the head was read.
		const passes = 4
		if !errors.Is(err, ErrUnverified) || n == passes || n > 0 && state.Place.At == before {
			return err
		}
	}
}

// A pass is one call of the log's follower. One goroutine owns it.
type pass struct {
	Watcher
	state  *State
	handle func([]Event) error
	events []Event // not yet handled
	dirty  bool    // state has changed since handle was called

	wanted    map[string]*want // by agent: exactly those that are not routable
	parked    []*want          // named during a backlog, which may yet supersede them
	queue     []*want
	flying    []*flight
	fetched   chan *flight
	unbatched bool // a batch has failed
	lastRun   time.Time
}

func (p *pass) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var (
		steps  = make(chan step)
		logErr error
	)
	go func(steps chan<- step, from feedhttp.Place) {
		defer close(steps)
		logErr = follow(ctx, p.Log, from, func(next step) error {
			steps <- next
			return nil
		})
	}(steps, p.state.Place)
	defer func() {
		stop()
		if steps != nil {
			for range steps {
			}
		}
		for range p.flying {
			<-p.fetched
		}
	}()

	p.lastRun = time.Now()
	for _, id := range slices.Sorted(maps.Keys(p.state.Agents)) {
		if agent := p.state.Agents[id]; !agent.Routable {
			p.want(id, agent.Listing)
		}
	}
	tick := time.NewTicker(max(p.Grace/4, time.Millisecond))
	defer tick.Stop()
	for steps != nil || logErr == nil && ctx.Err() == nil && len(p.flying) > 0 {
		select {
		case next, open := <-steps:
			if open {
				p.apply(next)
			} else {
				steps = nil
				p.release()
			}
		case f := <-p.fetched:
			p.land(f)
		case <-tick.C:
			p.review()
		}
		if ctx.Err() == nil && (steps != nil || logErr == nil) {
			p.launch(ctx)
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.wanted)) {
		p.report(id, Routes{}, Unverified)
	}
	if err := cmp.Or(p.flush(), logErr, ctx.Err()); err != nil || len(p.wanted) == 0 {
		return err
	}
	return fmt.Errorf("%w: %d of %d agents are unroutable", ErrUnverified, len(p.wanted), len(p.state.Agents))
}

func (p *pass) flush() error {
	if !p.dirty {
		return nil
	}
	events := p.events
	p.events, p.dirty = nil, false
	return p.handle(events)
}

// apply folds a run. Records are fetched only once a signed head is reached,
// so that a backlog costs one fetch for each agent, not one for each entry.
func (p *pass) apply(next step) {
	if next.Adopted {
		p.adopt(&next.Entries[0], next.snapshot)
	}
	for i := range next.Entries {
		e := &next.Entries[i]
		switch change, err := registry.ReadChange(e); {
		case err != nil:
			notef(p.Log, "entry %d is skipped: %v", e.Seq, err)
		case e.Seq == 0 && strings.HasPrefix(e.Type, "agent/"):
			notef(p.Log, "this looks like an agent's own feed, and only a registry's log has records to watch")
		case change == nil:
		case change.Type == registry.TypeDeregistered:
			p.deregister(change.AgentID, e.Seq, cmp.Or(change.Reason, Deregistered))
		default:
			p.list(change.AgentID, e.Seq, change.Listing)
		}
	}
	// Under heavy ingest the newest head may stay ahead; the oldest pinned is always reached.
	was, now := p.state.Place.Reached, next.Place.Reached
	if now != nil && (next.Place.Complete() || was == nil || was.Seq < now.Seq) {
		p.release()
	}
	p.state.Place, p.dirty, p.lastRun = next.Place, true, time.Now()
}

func (p *pass) adopt(checkpoint *feed.Entry, snapshot registry.Directory) {
	for _, id := range slices.Sorted(maps.Keys(p.state.Agents)) {
		if _, listed := snapshot[id]; !listed {
			p.deregister(id, checkpoint.Seq, Deregistered)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(snapshot)) {
		p.list(id, checkpoint.Seq, snapshot[id])
	}
}

func (p *pass) list(id string, seq int64, listing registry.Listing) {
	if agent, known := p.state.Agents[id]; !known || agent.Listing != listing {
		p.state.Agents[id] = Agent{Listing: listing, Seq: seq, Reported: agent.Reported}
		p.want(id, listing)
	}
}

func (p *pass) deregister(id string, seq int64, reason string) {
	p.events = append(p.events, difference(id, seq, p.state.Agents[id].Reported, Routes{}, reason)...)
	delete(p.state.Agents, id)
	p.forget(id)
}

// report makes these the agent's routes, and notes the events that say so.
func (p *pass) report(id string, routes Routes, reason string) {
	agent := p.state.Agents[id]
	events := difference(id, agent.Seq, agent.Reported, routes, reason)
	agent.Reported, agent.Routable = routes, p.wanted[id] == nil
	p.state.Agents[id] = agent
	p.events = append(p.events, events...)
	p.dirty = p.dirty || agent.Routable || len(events) > 0
}
