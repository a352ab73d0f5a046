package subscriber_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

func brief(e subscriber.Event) string {
	return strings.TrimSpace(string(e.Kind) + " " + e.Capability + " " + e.Reason)
}

// watchOnce catches up from a stored state, and checks the events in any order.
func watchOnce(t *testing.T, log feedhttp.Follower, state *subscriber.State, wantErr error, want ...string) {
	t.Helper()
	*state = stored(t, *state)
	var got []string
	err := subscriber.Watcher{Log: log}.Watch(t.Context(), state, func(events []subscriber.Event) error {
		for _, e := range events {
			got = append(got, brief(e))
		}
		return nil
	})
	slices.Sort(got)
	if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

func TestWatcherReportsGainsChangesAndLosses(t *testing.T) {
	s, a, state := newStage(t), newAgent("a", "add", "sub"), new(subscriber.State)
	s.list(a.record())
	watchOnce(t, s.follower(), state, nil, "gained add", "gained sub")
	watchOnce(t, s.follower(), state, nil)

	a.withdraw("sub")
	a.announce("add", "mcp")
	a.announce("mul", "a2a")
	s.list(a.record())
	watchOnce(t, s.follower(), state, nil, "changed add", "gained mul", "lost sub withdrawn")

	s.list(registry.NewRecord(a.ID(), &a.state, a.facts, registry.Settings{Endpoint: "https://proxy.test"}))
	watchOnce(t, s.follower(), state, nil, "changed add", "changed mul")

	s.deregister(a.ID())
	watchOnce(t, s.follower(), state, nil, "lost add blocked", "lost mul blocked")
}

func TestWatcherRoutesNothingOnARecordThatDoesNotVerify(t *testing.T) {
	other := newAgent("other", "add").record()
	for name, spoil := range map[string]func(*stage, *registry.Record){
		"gone": func(s *stage, r *registry.Record) { s.answer(r, gone); s.list(r) },
		"other bytes": func(s *stage, r *registry.Record) {
			s.answer(r, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
			s.list(r)
		},
		"another agent's": func(s *stage, r *registry.Record) {
			s.change(r.ID, registry.Listing{Endpoint: r.Endpoint(), FactsHash: s.AddDocument(other)})
		},
		"another endpoint": func(s *stage, r *registry.Record) {
			s.change(r.ID, registry.Listing{Endpoint: "https://else.test", FactsHash: s.AddDocument(r)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, a, state := newStage(t), newAgent("a", "add", "sub"), new(subscriber.State)
			s.list(a.record())
			watchOnce(t, s.follower(), state, nil, "gained add", "gained sub")
			a.withdraw("sub")
			spoil(s, a.record())
			s.list(newAgent("b", "div").record())
			watchOnce(t, s.follower(), state, subscriber.ErrUnverified, "gained div", "lost add unverified", "lost sub unverified")
			s.answer(a.record(), nil)
			s.list(a.record())
			watchOnce(t, s.follower(), state, nil, "gained add")
		})
	}
}

func TestWatcherLeavesNothingRoutableWhenTheLogFails(t *testing.T) {
	s, a, state := newStage(t), newAgent("a", "add", "sub"), new(subscriber.State)
	s.list(a.record())
	watchOnce(t, s.follower(), state, nil, "gained add", "gained sub")
	a.withdraw("sub")
	s.list(a.record())
	s.checkpoint()
	s.Tamper(func(p *feed.Page) {
		p.Version, p.Entries = feed.PartialPageVersion, p.Entries[:len(p.Entries)-1]
	})
	watchOnce(t, s.follower(), state, feedhttp.ErrWithheld, "lost add unverified", "lost sub unverified")
}

func TestWatcherCatchesUpWithARecordSupersededMeanwhile(t *testing.T) {
	s, a := newStage(t), newAgent("a", "add", "sub")
	old := a.record()
	a.withdraw("sub")
	next := a.record()
	s.list(old)
	s.answer(old, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.list(next)
		gone(w, r)
	}))
	watchOnce(t, s.follower(), new(subscriber.State), nil, "gained add")
}

func TestLiveWatcherIsNotHeldUpByRecordsThatHang(t *testing.T) {
	s, a := newStage(t), newAgent("a", "add", "sub")
	s.list(a.record())
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	seen := make(chan string, 100)
	watching.Go(func() {
		w := subscriber.Watcher{Log: feedhttp.Follower{URL: s.url, Interval: 5 * time.Millisecond}, Grace: 20 * time.Millisecond}
		_ = w.Watch(ctx, new(subscriber.State), func(events []subscriber.Event) error {
			for _, e := range events {
				seen <- brief(e)
			}
			return nil
		})
		close(seen)
	})
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for range want {
			got = append(got, <-seen)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect("gained add", "gained sub")

	release := make(chan struct{})
	hang := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	a.withdraw("sub")
	records := []*registry.Record{a.record()}
	for i := range 16 { // as many as are fetched at once
		records = append(records, newAgent(fmt.Sprint(i), "slow").record())
	}
	for _, r := range records {
		s.answer(r, hang)
		s.list(r)
	}
	s.list(newAgent("b", "div").record())
	expect("gained div", "lost add unverified", "lost sub unverified")

	s.answer(a.record(), nil)
	close(release)
	expect("gained add")
}

func TestWatcherEndsTheSameFromAnywhereAndSkipsSupersededRecords(t *testing.T) {
	s, random := newStage(t), rand.New(rand.NewPCG(1, 2))
	s.SetPageSize(7)
	var agents []*agent
	for i := range 12 {
		agents = append(agents, newAgent(fmt.Sprint(i)))
	}
	type table map[string]string
	type consumer struct {
		state  subscriber.State
		routes table
	}
	catchUp := func(c *consumer, fromCheckpoint bool) *consumer {
		if c == nil {
			c = &consumer{routes: table{}}
		}
		log := s.follower()
		log.FromCheckpoint, c.state = fromCheckpoint, stored(t, c.state)
		err := subscriber.Watcher{Log: log}.Watch(t.Context(), &c.state, func(events []subscriber.Event) error {
			for _, e := range events {
				key := e.AgentID + " " + e.Capability
				if _, had := c.routes[key]; had == (e.Kind == subscriber.Gained) {
					t.Errorf("%+v does not follow from the events before it", e)
				}
				if c.routes[key] = e.Interface; e.Kind == subscriber.Lost {
					delete(c.routes, key)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	var (
		resuming, sleeper *consumer
		checkpoint        feed.Entry
	)
	for i := range 150 {
		a, name := agents[random.IntN(len(agents))], fmt.Sprint(random.IntN(2))
		if random.IntN(2) == 0 {
			a.withdraw(name)
		} else {
			a.announce(name, fmt.Sprint(random.IntN(3)))
		}
		if len(a.state.Capabilities) > 0 {
			s.list(a.record())
		} else {
			s.deregister(a.ID())
		}
		if i%20 == 0 {
			resuming = catchUp(resuming, false)
		}
		if i == 40 {
			sleeper = catchUp(nil, false)
		}
		if i == 140 {
			checkpoint = s.checkpoint()
		}
	}
	want := table{}
	for _, a := range agents {
		for name, c := range a.state.Capabilities {
			want[a.ID()+" "+name] = c.Interface
		}
	}
	s.fetches = 0
	consumers := map[string]*consumer{"from 0": catchUp(nil, false)}
	if s.fetches != len(s.directory) {
		t.Errorf("%d records were fetched for %d agents", s.fetches, len(s.directory))
	}
	consumers["resuming"] = catchUp(resuming, false)
	s.Prune(checkpoint.Seq)
	consumers["from the checkpoint"], consumers["across a gap"] = catchUp(nil, true), catchUp(sleeper, true)
	for name, c := range consumers {
		directory := registry.Directory{}
		for id, agent := range c.state.Agents {
			directory[id] = agent.Listing
		}
		if diff := cmp.Diff(want, c.routes) + cmp.Diff(s.directory, directory); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if n := len(c.state.Replay()); n != len(want) {
			t.Errorf("%s: replayed %d of %d", name, n, len(want))
		}
	}
}

func TestManyRecordsComeInBatchesAndABadOneHoldsUpNoOther(t *testing.T) {
	const agents = 700
	for _, server := range []string{"bulk", "static", "failing"} {
		s, state := newStage(t), new(subscriber.State)
		for i := range agents {
			record := newAgent(fmt.Sprint(i), "add").record()
			if i == 5 {
				s.change(record.ID, registry.Listing{FactsHash: feed.Digest([]byte("{}"))})
				continue
			}
			s.list(record)
		}
		log := s.follower()
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var digests []string
			switch {
			case r.Method != http.MethodPost || server == "static":
				s.ServeHTTP(w, r)
			case server == "failing" || json.UnmarshalRead(r.Body, &digests) != nil:
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				w.Header().Set("Content-Type", feedhttp.BulkType)
				for _, digest := range digests[:min(len(digests), 300)] { // as when they fill a page
					fmt.Fprintf(w, "%s\n", s.Document(digest))
				}
			}
		}))
		defer front.Close()
		log.URL = front.URL + "/feed"
		watchOnce(t, log, state, subscriber.ErrUnverified, slices.Repeat([]string{"gained add"}, agents-1)...)
		if (server == "bulk") != (s.fetches < agents/2) {
			t.Errorf("a %s server was asked for %d records singly", server, s.fetches)
		}
	}
}

func TestSlowBatchesDoNotPileUp(t *testing.T) {
	s := newStage(t)
	for i := range 1200 { // three batches
		s.change(feedtest.New(fmt.Sprint(i)).ID(), registry.Listing{FactsHash: feed.Digest(fmt.Append(nil, i))})
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var batches atomic.Int64
	s.route("/documents", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			batches.Add(1)
		}
		time.AfterFunc(100*time.Millisecond, stop)
		<-ctx.Done()
	}))
	w := subscriber.Watcher{Log: feedhttp.Follower{URL: s.url}, Grace: time.Millisecond}
	err := w.Watch(ctx, new(subscriber.State), func([]subscriber.Event) error { return nil })
	if n := batches.Load(); !errors.Is(err, context.Canceled) || n < 1 || n > 2 {
		t.Errorf("%d batches were asked for at once: %v", n, err)
	}
}
