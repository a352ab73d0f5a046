package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/internal/bus"
	"verifeed/internal/durable"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web/api"
)

// expectingErrors keeps the faults that a test stages out of its output.
func expectingErrors(r *nodetest.Registry) {
	r.Env.Logger, r.MayStopWith = slog.New(slog.DiscardHandler), store.ErrUnknownOutcome
}

func awaitReadiness(t *testing.T, r *nodetest.Registry, code string) {
	t.Helper()
	var err error
	if !nodetest.Eventually(func() bool { err = r.Call(http.MethodGet, "/readyz", nil, nil); return nodetest.Code(err) == code }) {
		t.Fatalf("readiness stays %v, want %q", err, code)
	}
}

// readOnce shows the follower what is being served.
func readOnce(t *testing.T, r *nodetest.Registry, follower *judge.Follower) {
	t.Helper()
	_, err := follower.Read(t.Context(), r.URL, "")
	r.Must(err)
	if served, marked := follower.Head(), markedSeq(r); served > marked {
		t.Errorf("head %d is served, and the mark is at %d", served, marked)
	}
}

func TestFailedWriteLosesNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range writeFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failing atomic.Bool
			d := &disk{strike: func(what durable.Write) (writeFault, bool) { return fault, failing.Load() && what == fault.what }}
			r := nodetest.Start(t, expectingErrors, func(r *nodetest.Registry) { r.Env.WrapWrite = d.wrapWrite })
			f, follower := announcing("written", 2), new(judge.Follower)
			r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: f.ID()}, nil))
			_, err := r.Push(f.Page(feed.NoSeq, 0))
			r.Must(err)
			readOnce(t, r, follower)
			before := follower.Head()

			failing.Store(true)
			nodetest.Withdraw(f, "skill-0")
			page, _ := f.Page(1, 0).MarshalJSON()
			ctx, giveUp := context.WithCancel(t.Context())
			pushed := make(chan error, 1)
			go func() { _, err := r.Operator.Push(ctx, r.URL, page); pushed <- err }()
			if fault.fatal {
				nodetest.Eventually(d.crashed.Load)
			} else {
				awaitReadiness(t, r, "unavailable")
				if readOnce(t, r, follower); follower.Head() != before {
					t.Errorf("head %d is served though its write failed", follower.Head())
				}
			}
			if giveUp(); <-pushed == nil {
				t.Error("the push was acknowledged though its write failed")
			}
			if failing.Store(false); fault.fatal {
				d.stop(t, r)
				r.Restart()
			}
			awaitReadiness(t, r, "")
			readOnce(t, r, follower)
			_, err = r.Push(f.Page(1, 0))
			r.Must(err)
			expectSound(t, r, follower, judge.Truth{Current: []*feedtest.Feed{f}})
			expectVerified(t, r, 3)
		})
	}
}

// The reset is committed and reported as failed. It must take its course all the same.
func TestChangeWhoseMarkFailedIsScheduled(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	d := &disk{strike: func(what durable.Write) (writeFault, bool) {
		return writeFaults["mark lost"], what == durable.Mark && failing.Swap(false)
	}}
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Env.WrapWrite = d.wrapWrite })
	f := announcing("paused, then reset", 2)
	r.Add(f)
	r.AwaitTip(f)
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/pause", nil, nil))
	r.Restart()
	failing.Store(true)
	if err := r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/reset", nil, nil); nodetest.Code(err) != "unavailable" {
		t.Fatalf("the reset got %v", err)
	}
	expectCurrent(t, r, f)
}

// A gatedBus holds back, or loses, the messages that a test picks.
type gatedBus struct {
	node.Bus
	pass func(step string, run *bus.Run) bool
}

func gated(pass func(step string, run *bus.Run) bool) func(*nodetest.Registry) {
	return func(r *nodetest.Registry) { r.Env.WrapBus = func(b node.Bus) node.Bus { return gatedBus{b, pass} } }
}

func (b gatedBus) SendRun(ctx context.Context, run *bus.Run) (err error) {
	for _, run := range cutRun(run) {
		if b.pass("verified", run) {
			err = errors.Join(err, b.Bus.SendRun(ctx, run))
		}
	}
	return err
}

func (b gatedBus) Runs(ctx context.Context, apply func([]*bus.Run) error) error {
	return b.Bus.Runs(ctx, func(runs []*bus.Run) (err error) {
		for _, run := range runs {
			if b.pass("delivered", run) {
				err = errors.Join(err, apply([]*bus.Run{run}))
				b.pass("committed", run)
			}
		}
		return err
	})
}

// The steps within a commit are in TestFailedWriteLosesNothing.
func TestDeathAtEachStepLosesNothing(t *testing.T) {
	t.Parallel()
	for _, fatalStep := range []string{"verified", "delivered", "committed"} {
		t.Run(fatalStep, func(t *testing.T) {
			var doomed, dead atomic.Bool
			r := nodetest.Start(t, gated(func(step string, run *bus.Run) bool {
				if step == fatalStep && len(run.Entries) > 0 && doomed.Swap(false) {
					dead.Store(true)
				}
				return !dead.Load()
			}))
			f, follower := announcing("interrupted", 2), new(judge.Follower)
			r.Add(f)
			r.AwaitTip(f)
			doomed.Store(true)
			announceMore(f, 1)
			nodetest.Eventually(dead.Load)
			readOnce(t, r, follower)
			r.Stop()
			// The bus keeps nothing, and whatever stands in its directory is of no account.
			r.Must(os.RemoveAll(filepath.Join(r.Config.Data, "bus")))
			dead.Store(false)
			r.Restart()
			r.AwaitTip(f)
			expectSound(t, r, follower, judge.Truth{Current: []*feedtest.Feed{f}})
			expectVerified(t, r, 3)
		})
	}
}

func TestBusThatLosesAllIsRefilled(t *testing.T) {
	t.Parallel()
	var lost atomic.Int64
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.FetchTimeout = 250 * time.Millisecond },
		gated(func(step string, _ *bus.Run) bool { return step != "delivered" || lost.Add(1) > 10 }))
	feeds := make([]*feedtest.Feed, 5)
	for i := range feeds {
		feeds[i] = announcing(fmt.Sprint("refilled ", i), 10)
		r.Add(feeds[i])
	}
	expectCurrent(t, r, feeds...)
	expectVerified(t, r, 50)
}

func TestRunOnTheBusDoesNotUndoTheOperator(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		method, path string
		state        string // afterwards
	}{
		"remove": {http.MethodDelete, "/v1/feeds/%s", ""},
		"block":  {http.MethodPost, "/v1/blocks", store.Blocked},
		"reset":  {http.MethodPost, "/v1/feeds/%s/reset", store.Failing},
		"pause":  {http.MethodPost, "/v1/feeds/%s/pause", store.Paused},
	} {
		t.Run(name, func(t *testing.T) {
			f := announcing("in flight", 2)
			var wrapped node.Bus
			caught, applied := make(chan *bus.Run, 100), make(chan struct{}, 100)
			var catching atomic.Bool
			r := nodetest.Start(t, func(r *nodetest.Registry) {
				r.Env.WrapBus = func(b node.Bus) node.Bus {
					wrapped = b
					return gatedBus{b, func(step string, run *bus.Run) bool {
						switch {
						case len(run.Entries) == 0:
						case step == "verified":
							if caught <- run; catching.Load() {
								return false
							}
						case step == "committed":
							applied <- struct{}{}
						}
						return true
					}}
				}
			})
			r.Add(f)
			r.AwaitTip(f)
			<-applied
			catching.Store(true)
			announceMore(f, 1)
			// One starts the feed, and so would fit a reset; the other continues it.
			runs := []*bus.Run{<-caught, <-caught}
			f.Intercept(answering(http.StatusNotFound))
			r.Must(r.Call(c.method, strings.Replace(c.path, "%s", f.ID(), 1), api.Block{Target: f.ID()}, nil))
			logged := r.Site.Log.Seq()
			for _, run := range runs {
				r.Must(wrapped.SendRun(t.Context(), run))
				<-applied
			}
			if c.state != "" {
				r.Await(f.ID(), inState(c.state))
			} else if _, err := r.Operator.Status(t.Context(), r.URL, f.ID()); nodetest.Code(err) != "unknown_feed" {
				t.Errorf("the removed feed's status: %v", err)
			}
			if expectVerified(t, r, 2); r.Site.Log.Seq() != logged {
				t.Errorf("the log went on from %d to %d", logged, r.Site.Log.Seq())
			}
			switch c.state {
			case store.Paused:
				expectCurrent(t, r, f.Branch(2))
			case store.Blocked:
				expectSound(t, r, new(judge.Follower), judge.Truth{Erased: []*feedtest.Feed{f}})
			default:
				expectSound(t, r, new(judge.Follower), judge.Truth{Past: []*feedtest.Feed{f}})
			}
		})
	}
}

func TestFollowingDuringIngestWhileTheClockStepsBack(t *testing.T) {
	t.Parallel()
	var behind atomic.Int64
	r := nodetest.Start(t, func(r *nodetest.Registry) {
		r.Env.Now = func() time.Time { return time.Now().Round(0).Add(-time.Duration(behind.Load())) }
	})
	feeds := make([]*feedtest.Feed, 20)
	for i := range feeds {
		feeds[i] = announcing(fmt.Sprint("clocked ", i), 5)
		r.Add(feeds[i])
	}
	follower := new(judge.Follower)
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		for ctx.Err() == nil {
			if _, err := follower.Read(ctx, r.URL, "&limit=3&wait=10s"); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	for _, step := range []time.Duration{time.Second, time.Hour, 0, 400 * 24 * time.Hour, 0} {
		for i, f := range feeds {
			if announceMore(f, 5); i == len(feeds)/2 {
				behind.Add(int64(step))
			}
		}
		// Neither a poll nor a push has to wait for the clock to catch up.
		_, err := r.Push(feeds[0].Page(feed.NoSeq, 0))
		r.Must(err)
		for _, f := range feeds {
			r.AwaitTip(f)
		}
	}
	stop()
	following.Wait()
	expectSound(t, r, follower, judge.Truth{Current: feeds})
}
