package node_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

var (
	simulateFor    = flag.Duration("simulate", 0, "go on to further seeds for this long")
	simulationSeed = flag.Uint64("simulate.seed", 1, "the first seed")
)

// The seed decides what the agents do and the stream of faults. Where each
// fault lands is up to the scheduler, so a seed is a recipe and not a replay.
func TestSimulation(t *testing.T) {
	t.Parallel()
	end := time.Now().Add(*simulateFor)
	for seed := *simulationSeed; !t.Failed() && (seed == *simulationSeed || time.Now().Before(end)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { simulate(t, seed) })
	}
}

// The kinds of simulated agent.
const (
	pulled = iota
	pushing
	pulledAndPushing
	lagging
	flaky
	forking
	agentKinds
)

type simulatedAgent struct {
	kind   int
	served *feedtest.Feed // the one with a server
	*feedtest.Feed
	acknowledged atomic.Int64 // the last seq that a push was told is held
	wake         chan struct{}
}

type simulation struct {
	t        *testing.T
	r        *nodetest.Registry
	random   *rand.Rand
	weather  *weather
	agents   []*simulatedAgent
	follower judge.Follower
	// up is held to talk to the registry, whose port changes as it restarts.
	up sync.RWMutex
}

func simulate(t *testing.T, seed uint64) {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), weather: newWeather(seed)}
	s.r = nodetest.Start(t, func(r *nodetest.Registry) {
		r.Config.PollInterval, r.Config.FetchTimeout, r.Config.RateLimit = 30*time.Millisecond, 250*time.Millisecond, 1e6
		r.Env.WrapBus, r.Env.WrapWrite, r.Env.Logger = s.weather.wrapBus, s.weather.wrapWrite, slog.New(slog.DiscardHandler)
		r.MayStopWith = store.ErrUnknownOutcome
	})
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range 3 * agentKinds {
		a := s.join(fmt.Sprint(seed, " ", i), i%agentKinds)
		if a.kind == pushing || a.kind == pulledAndPushing {
			clients.Go(func() { s.keepPushing(ctx, a) })
		}
	}
	clients.Go(func() { s.keepFollowing(ctx) })

	for round := range 4 {
		if s.storm(round); t.Failed() {
			return
		}
		s.settle()
	}
	// An agent's last word is not made good by a later one.
	s.weather.curt.Store(true)
	nodetest.Announce(s.agents[pulled].Feed, "last word", "")
	s.r.Await(s.agents[pulled].ID(), func(status feedhttp.Status) bool { return status.EntryHash == s.agents[pulled].Tip().Hash })
	s.weather.curt.Store(false)
	truth := s.settle()
	stop()
	clients.Wait()
	expectSound(t, s.r, &s.follower, truth)
	t.Logf("%d entries in our log; %v", s.follower.Head()+1, s.weather)
}

func (s *simulation) storm(round int) {
	s.weather.stormy.Store(true)
	for step := 0; !s.t.Failed() && (step < 150 || s.weather.struck.Load() < int64(2*(round+1))); step++ {
		s.act(s.agents[s.random.IntN(len(s.agents))], fmt.Sprintf("as of step %d.%d", round, step))
		if s.random.IntN(300) == 0 || s.weather.crashed.Load() {
			s.restart()
		}
		time.Sleep(time.Duration(s.random.IntN(10)) * time.Millisecond)
	}
	// The registry must now mend itself: one more restart would hide a lost timer.
	if s.weather.calm(); s.weather.crashed.Load() {
		s.restart()
	}
}

func (s *simulation) join(name string, kind int) *simulatedAgent {
	f := feedtest.New(name)
	a := &simulatedAgent{kind: kind, served: f, Feed: f, wake: make(chan struct{}, 1)}
	a.acknowledged.Store(feed.NoSeq)
	f.SetPageSize(s.random.IntN(4))
	if s.agents = append(s.agents, a); kind == pushing {
		s.r.Must(s.r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: f.ID()}, nil))
	} else {
		s.r.Add(f)
	}
	return a
}

func (s *simulation) restart() {
	s.up.Lock()
	defer s.up.Unlock()
	s.weather.stop(s.t, s.r)
	s.weather.whileCalm(s.r.Restart)
}

// talk runs a request if the registry is up.
func (s *simulation) talk(ctx context.Context, request func(context.Context) error) error {
	s.up.RLock()
	defer s.up.RUnlock()
	if s.weather.crashed.Load() {
		return judge.ErrNoAnswer
	}
	patience := 150 * time.Millisecond // the bus may have dropped it
	if !s.weather.stormy.Load() {
		patience = 5 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return request(ctx)
}

func (s *simulation) act(a *simulatedAgent, description string) {
	if s.random.IntN(4) == 0 {
		s.misbehave(a)
	}
	for range 1 + s.random.IntN(3) {
		switch name, roll := fmt.Sprint("capability ", s.random.IntN(3)), s.random.IntN(20); {
		case roll < 10:
			nodetest.Announce(a.Feed, name, description)
		case roll < 18:
			nodetest.Withdraw(a.Feed, name)
		case roll < 19:
			a.Append(map[string]string{"type": "agent/capability-announced", "capability": name})
		default:
			a.Append(map[string]string{"type": "agent/unheard-of", "capability": name})
		}
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (s *simulation) misbehave(a *simulatedAgent) {
	switch a.kind {
	case lagging:
		if a.Intercept(nil); s.random.IntN(2) == 0 {
			a.Intercept(a.Branch(s.random.IntN(len(a.Entries()) + 1)))
		}
	case flaky:
		a.Intercept([]http.Handler{nil, nil, answering(http.StatusServiceUnavailable), htmlPage, halfABody}[s.random.IntN(5)])
	case forking:
		// It forks once, at an entry that the registry holds, so that the fork must be found.
		if held := s.held(s.t.Context(), a); a.Feed == a.served && held >= 5 {
			a.Feed = a.Branch(s.random.IntN(int(held) + 1))
			nodetest.Announce(a.Feed, "another history", "")
			a.served.Intercept(a.Feed)
		}
	}
}

// held returns the last seq that the registry says it holds of a feed, or -1 if it does not say.
func (s *simulation) held(ctx context.Context, a *simulatedAgent) int64 {
	seq := int64(feed.NoSeq)
	_ = s.talk(ctx, func(ctx context.Context) error {
		acknowledged := a.acknowledged.Load()
		status, err := s.r.Operator.Status(ctx, s.r.URL, a.served.ID())
		if status.Seq != nil {
			seq = *status.Seq
		}
		if err == nil && seq < acknowledged {
			s.t.Errorf("entry %d of %s was acknowledged, and %d is the last held", acknowledged, status.FeedID, seq)
		}
		return err
	})
	return seq
}

// keepPushing never sends again what has been acknowledged, except as a replay of older pages.
func (s *simulation) keepPushing(ctx context.Context, a *simulatedAgent) {
	for n := int64(0); ctx.Err() == nil; n++ {
		err := s.talk(ctx, func(ctx context.Context) error {
			page := a.Page(max(a.acknowledged.Load()-n%3, feed.NoSeq), 0)
			data, _ := page.MarshalJSON()
			receipt, err := s.r.Operator.Push(ctx, s.r.URL, data)
			if err == nil && page.Head != nil {
				a.acknowledged.Store(page.Head.Seq)
			}
			for _, digest := range receipt.MissingDocuments {
				err = errors.Join(err, nodetest.PutDocument(ctx, s.r.Operator, s.r.URL, a.Document(digest)))
			}
			return err
		})
		if s.held(ctx, a); err != nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		select {
		case <-a.wake:
		case <-ctx.Done():
		}
	}
}

func (s *simulation) keepFollowing(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.talk(ctx, func(ctx context.Context) error {
			_, err := s.follower.Read(ctx, s.r.URL, "&limit=7&wait=50ms")
			if served, marked := s.follower.Head(), markedSeq(s.r); marked < served {
				return fmt.Errorf("head %d has been served, and the mark is at %d", served, marked)
			}
			return err
		})
		if errors.Is(err, judge.ErrNoAnswer) {
			time.Sleep(5 * time.Millisecond)
		} else if err != nil {
			s.t.Error(err)
			return
		}
	}
}

// markedSeq returns the seq of the latest head in the mark's file, or -1.
func markedSeq(r *nodetest.Registry) int64 {
	seq := int64(feed.NoSeq)
	data, _ := os.ReadFile(filepath.Join(r.Config.State(), "mark"))
	for slot := range bytes.Lines(data) {
		if head, err := feed.ParseHead(slot); err == nil {
			seq = max(seq, head.Seq)
		}
	}
	return seq
}

// settle lets every server behave, and waits until the registry has all that there is.
func (s *simulation) settle() (truth judge.Truth) {
	for _, a := range s.agents {
		a.Intercept(nil)
	}
	var verified int64
	for _, a := range s.agents {
		var status feedhttp.Status
		if a.Feed != a.served {
			status = s.r.Await(a.ID(), inState(store.Forked))
			truth.Past = append(truth.Past, a.served)
		} else {
			status = s.r.Await(a.ID(), func(status feedhttp.Status) bool {
				return status.EntryHash == a.Tip().Hash && status.MissingDocuments == 0 && status.Problem == nil
			})
			truth.Current = append(truth.Current, a.Feed)
		}
		if status.Seq != nil {
			verified += *status.Seq + 1
		}
	}
	expectVerified(s.t, s.r, verified)
	return truth
}
