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

// DefaultGrace is a [Watcher]'s grace, unless it has its own.
const DefaultGrace = time.Second

// ErrUnverified says that a watch with Once ended without some agents' records.
var ErrUnverified = errors.New("not every record could be verified")

// A Watcher reports the capabilities that a registry's agents gain, change and lose.
//
// The log says only that an agent's record has changed, and the change may be
// a withdrawal. So if the new record does not verify promptly, the agent loses
// every capability, and gains back those that remain when it does.
type Watcher struct {
	// Log follows the registry's log. Records are fetched from beside it.
	Log feedhttp.Follower
	// Grace is how long the losses are held back while a new record is on its
	// way. With Log.Once they are held back until its fetch has failed.
	Grace time.Duration
}

// Watch brings state up to date and keeps it so, until the log's follower
// stops or handle fails. It calls handle after each change of state, with the
// events, which may be none. Only during that call, or once Watch has
// returned, may state be read or saved. However Watch ends, short of handle
// failing, it leaves no capability reported that is not routable.
func (w Watcher) Watch(ctx context.Context, state *State, handle func([]Event) error) error {
	w.Grace = cmp.Or(w.Grace, DefaultGrace)
	if state.Agents == nil {
		state.Agents = map[string]Agent{}
	}
	for pass := 0; ; pass++ {
		before := state.Place.At
		s := &session{Watcher: w, state: state, handle: handle, wanted: map[string]*want{}, fetched: make(chan *want)}
		err := s.run(ctx)
		// A record that is gone was superseded, perhaps since the head was read.
		const passes = 4
		if !errors.Is(err, ErrUnverified) || pass == passes || pass > 0 && state.Place.At == before {
			return err
		}
	}
}

// A session is one pass of the log's follower. One goroutine owns it.
type session struct {
	Watcher
	state  *State
	handle func([]Event) error
	events []Event // not yet handled
	dirty  bool    // state has changed since handle was called

	wanted  map[string]*want // by agent: exactly those that are not routable
	parked  []*want          // named during a backlog, which may yet supersede them
	queue   []*want
	flying  []*want
	fetched chan *want
	lastRun time.Time
}

// A step is a run of the log, with the directory at its first entry if that was adopted.
type step struct {
	feedhttp.Run
	snapshot registry.Directory
}

func (s *session) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var (
		steps  = make(chan step)
		logErr error
	)
	go func(steps chan<- step, from feedhttp.Place) {
		defer close(steps)
		logErr = s.Log.Follow(ctx, from, func(run feedhttp.Run) (err error) {
			next := step{Run: run}
			if run.Adopted {
				if next.snapshot, err = Snapshot(ctx, s.Log, &run.Entries[0]); err != nil {
					return err
				}
			}
			steps <- next
			return nil
		})
	}(steps, s.state.Place)
	defer func() {
		stop()
		for steps != nil {
			if _, open := <-steps; !open {
				steps = nil
			}
		}
		for range s.flying {
			<-s.fetched
		}
	}()

	s.lastRun = time.Now()
	for _, id := range slices.Sorted(maps.Keys(s.state.Agents)) {
		if agent := s.state.Agents[id]; !agent.Routable {
			s.want(id, agent.Listing)
		}
	}
	tick := time.NewTicker(max(s.Grace/4, time.Millisecond))
	defer tick.Stop()
	for steps != nil || logErr == nil && ctx.Err() == nil && len(s.flying) > 0 {
		select {
		case next, open := <-steps:
			if open {
				s.apply(next)
			} else {
				steps = nil
				s.release()
			}
		case w := <-s.fetched:
			s.land(w)
		case <-tick.C:
			s.review()
		}
		if ctx.Err() == nil && (steps != nil || logErr == nil) {
			s.launch(ctx)
		}
		if err := s.flush(); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.wanted)) {
		s.report(id, Routes{}, Unverified)
	}
	if err := cmp.Or(s.flush(), logErr, ctx.Err()); err != nil || len(s.wanted) == 0 {
		return err
	}
	return fmt.Errorf("%w: %d of %d agents are unroutable", ErrUnverified, len(s.wanted), len(s.state.Agents))
}

func (s *session) flush() error {
	if !s.dirty {
		return nil
	}
	events := s.events
	s.events, s.dirty = nil, false
	return s.handle(events)
}

// apply folds a run. Records are fetched only once a signed head is reached,
// so that a backlog costs one fetch for each agent, not one for each entry.
func (s *session) apply(next step) {
	if next.Adopted {
		s.adopt(&next.Entries[0], next.snapshot)
	}
	for i := range next.Entries {
		e := &next.Entries[i]
		switch change, err := registry.ReadChange(e); {
		case err != nil:
			notef(s.Log, "entry %d is skipped: %v", e.Seq, err)
		case e.Seq == 0 && strings.HasPrefix(e.Type, "agent/"):
			notef(s.Log, "this looks like an agent's own feed, and only a registry's log has records to watch")
		case change == nil:
		case change.Type == registry.TypeDeregistered:
			s.deregister(change.AgentID, e.Seq, cmp.Or(change.Reason, Deregistered))
		default:
			s.list(change.AgentID, e.Seq, change.Listing)
		}
	}
	// Under heavy ingest the newest head may stay ahead; the oldest pinned is always reached.
	was, now := s.state.Place.Reached, next.Place.Reached
	if now != nil && (next.Place.Complete() || was == nil || was.Seq < now.Seq) {
		s.release()
	}
	s.state.Place, s.dirty, s.lastRun = next.Place, true, time.Now()
}

func (s *session) adopt(checkpoint *feed.Entry, snapshot registry.Directory) {
	for _, id := range slices.Sorted(maps.Keys(s.state.Agents)) {
		if _, listed := snapshot[id]; !listed {
			s.deregister(id, checkpoint.Seq, Deregistered)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(snapshot)) {
		s.list(id, checkpoint.Seq, snapshot[id])
	}
}

func (s *session) list(id string, seq int64, listing registry.Listing) {
	if agent, known := s.state.Agents[id]; !known || agent.Listing != listing {
		s.state.Agents[id] = Agent{Listing: listing, Seq: seq, Reported: agent.Reported}
		s.want(id, listing)
	}
}

func (s *session) deregister(id string, seq int64, reason string) {
	s.events = append(s.events, difference(id, seq, s.state.Agents[id].Reported, Routes{}, reason)...)
	delete(s.state.Agents, id)
	s.forget(id)
}

// report makes these the agent's routes, and notes the events that say so.
func (s *session) report(id string, routes Routes, reason string) {
	agent := s.state.Agents[id]
	events := difference(id, agent.Seq, agent.Reported, routes, reason)
	agent.Reported, agent.Routable = routes, s.wanted[id] == nil
	s.state.Agents[id] = agent
	s.events = append(s.events, events...)
	s.dirty = s.dirty || agent.Routable || len(events) > 0
}
