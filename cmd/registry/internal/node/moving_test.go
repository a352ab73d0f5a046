package node_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/capability/kit"
)

// poke asks, as a stranger, for a feed to be polled.
func poke(t *testing.T, r *nodetest.Registry, id string) {
	t.Helper()
	r.Must(feedhttp.Client{}.Call(t.Context(), http.MethodPost, r.URL+"/v1/feeds/"+id+"/poll", nil, nil))
}

// joined returns a stranger's feed that a registry has read at its signed URL.
func joined(t *testing.T, r *nodetest.Registry, name string, capabilities ...string) *feedtest.Feed {
	f := agentWith(name, capabilities...)
	url := f.Serve(t)
	nodetest.Locate(f, url)
	r.Must(submit(r, resource.Subscription{URL: url}))
	r.AwaitTip(f)
	return f
}

// stalled returns a handler that answers 503 only once it is released, and a channel that says it has been asked.
func stalled(t *testing.T) (h http.HandlerFunc, asked <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(released) })
	return func(w http.ResponseWriter, req *http.Request) {
		arrive()
		select {
		case <-released:
		case <-t.Context().Done():
		}
		answering(http.StatusServiceUnavailable, "Retry-After", "86400")(w, req)
	}, arrived, release
}

func patientFetches(r *nodetest.Registry) { r.Config.FetchTimeout = time.Hour }

func TestAWithdrawalDoesNotWaitForANewURLThatStalls(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, rarePolls, patientFetches)
	f := joined(t, r, "stalls", "a", "b")
	elsewhere := feedtest.New("elsewhere")
	stall, _, _ := stalled(t)
	elsewhere.Intercept(stall)
	nodetest.Locate(f, elsewhere.Serve(t))
	signed := f.Page(feed.NoSeq, 0)
	nodetest.Withdraw(f, "a")
	_, err := r.Push(signed)
	r.Must(err)
	r.AwaitTip(f)
	expectListed(t, r, f.ID(), "b")
}

func TestAnOldServerCannotPutOffAMove(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, rarePolls, patientFetches)
	f := joined(t, r, "leaver", "a")
	stall, asked, release := stalled(t)
	f.Intercept(stall)
	poke(t, r, f.ID())
	<-asked

	moved := f.Branch(2)
	second := moved.Serve(t)
	nodetest.Locate(moved, second)
	r.Must(submit(r, resource.Subscription{URL: second}))
	release()
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.URL == second })
}

func TestAFeedThatHasMovedAndBeenPrunedIsFoundAgain(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, rarePolls)
	f := joined(t, r, "far", "a", "b")
	f.Intercept(http.NotFoundHandler())
	moved := f.Branch(3)
	second := moved.Serve(t)
	nodetest.Withdraw(moved, "a")
	checkpoint := moved.Append(checkpointOf(moved))
	nodetest.Locate(moved, second)
	moved.Prune(checkpoint.Seq)

	// Only the URL that the agent has signed can show that entries are gone.
	expectCode(t, submit(r, resource.Subscription{URL: moved.Serve(t)}), "gap")
	expectListed(t, r, f.ID(), "a", "b")
	r.Must(submit(r, resource.Subscription{URL: second}))
	r.AwaitTip(moved)
	expectListed(t, r, f.ID(), "b")
}

func TestAFeedThatGoesBackToPushingStopsFailing(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, openToLoopback), agentWith("undecided", "a")
	f.Intercept(http.NotFoundHandler())
	nodetest.Locate(f, f.Serve(t))
	r.Must(pushAll(r, f))
	r.Await(f.ID(), inState("failing"))
	nodetest.Locate(f, "")
	r.Must(pushAll(r, f))
	if s := r.Status(f.ID()); s.State != "following" || s.Problem != nil {
		t.Errorf("the feed is %s, with the problem %+v", s.State, s.Problem)
	}
}

func TestAskingForPollsDoesNotLengthenABackOff(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, rarePolls), agentWith("down", "a")
	f.Intercept(http.NotFoundHandler())
	r.Add(f)
	r.Await(f.ID(), inState("failing"))
	first := rowOf(t, r, f)
	for polls := first.Polls; polls < first.Polls+3; polls++ {
		poke(t, r, f.ID())
		nodetest.Eventually(func() bool { return rowOf(t, r, f).Polls > polls })
	}
	if last := rowOf(t, r, f); last.DueAt.After(first.DueAt) {
		t.Errorf("the next poll has gone from %v to %v", first.DueAt, last.DueAt)
	}
}

func TestRotatingDoesNotRenewAnAllowance(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, func(r *nodetest.Registry) { r.Config.DailyMiB = 24 })
	f := consenting("key")
	var err error
	for name := "key+"; err == nil && len(name) < 10; name += "+" {
		f.Append(feed.NewRotation(f.Tip(), feedtest.New(name).ID()))
		err = pushAll(r, f)
		f = f.Succeed(name, feed.NewCheckpoint(f.Tip(), "sha256:aa"))
	}
	expectCode(t, err, "allowance_used")
}

func TestARotationDoesNotPutAnotherAgentAtAStrangersURL(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback)
	f, other := joined(t, r, "stranger", "a"), consenting("other")
	f.Append(feed.NewRotation(f.Tip(), other.ID()))
	r.Await(f.ID(), withProblem("successor_not_found"))
	f.Intercept(other)
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.Problem == nil })
	expectCode(t, r.Call(http.MethodGet, "/v1/feeds/"+other.ID(), nil, nil), "unknown_feed")
}

func TestASuccessorThatIsFoundAtTheSecondTryStillInherits(t *testing.T) {
	t.Parallel()
	r, old := nodetest.Start(t), agentWith("old", "a")
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: old.Serve(t), Endpoint: "https://kept.example/"}, nil))
	old.Append(feed.NewRotation(old.Tip(), feedtest.New("next").ID()))
	r.Await(old.ID(), withProblem("successor_not_found"))
	next := old.Succeed("next", checkpointOf(old))
	var up atomic.Bool
	old.Intercept(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !up.Load() && req.URL.Query().Has("since") {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		up.Store(true)
		next.ServeHTTP(w, req)
	}))
	r.Await(old.ID(), func(s feedhttp.Status) bool { return s.Problem == nil })
	if s := r.AwaitTip(next); s.Endpoint != "https://kept.example/" {
		t.Errorf("the successor's endpoint is %q", s.Endpoint)
	}
}

// A site is an agent on a static host, to which only the files that change are uploaded.
type site struct {
	*kit.Agent
	r        *nodetest.Registry
	dir, out string
	url      string
}

func newSite(t *testing.T, r *nodetest.Registry, capabilities ...string) *site {
	s := &site{r: r, dir: t.TempDir(), out: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		data, err := os.ReadFile(filepath.Join(s.out, req.URL.Path))
		if err != nil {
			http.NotFound(w, req)
			return
		}
		// A feed only grows, so its size serves as the time of its last change.
		http.ServeContent(w, req, "", time.Unix(1e9+int64(len(data)), 0), bytes.NewReader(data))
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/feed"
	var err error
	s.Agent, err = kit.Create(s.dir, s.url)
	r.Must(err)
	t.Cleanup(func() { r.Must(s.Close()) })
	for _, name := range capabilities {
		_, err := s.Announce(kit.Capability{Name: name, Interface: "a2a", Document: []byte(`{"description":"Does ` + name + `"}`)})
		r.Must(err)
	}
	return s
}

// publish exports the feed, and subscribes to one of its keys as the operator.
func (s *site) publish(id string) {
	_, err := kit.Export(s.dir, s.out)
	s.r.Must(err)
	s.r.Must(s.r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: s.url, FeedID: id}, nil))
}

func (s *site) awaitTip(t *testing.T) {
	t.Helper()
	if !nodetest.Eventually(func() bool {
		status, err := s.r.Operator.Status(t.Context(), s.r.URL, s.Log().ID())
		return err == nil && status.EntryHash == s.Log().Tip().Hash && status.MissingDocuments == 0
	}) {
		t.Fatalf("the registry does not reach entry %d", s.Log().Tip().Seq)
	}
}

func TestAStaticFeedIsFollowedAcrossSeveralRotations(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, rarePolls)
	s := newSite(t, r, "a")
	r.Must(s.Rotate())
	r.Must(s.Rotate())
	s.publish(s.Log().IDs()[0])
	s.awaitTip(t)
	expectListed(t, r, s.Log().ID(), "a")
}

func TestASuccessorHasTheCapabilitiesOfAPrunedPredecessor(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, rarePolls)
	s := newSite(t, r, "a")
	r.Must(s.Checkpoint(true))
	r.Must(s.Rotate())
	s.publish(s.Log().IDs()[0])
	s.awaitTip(t)
	expectListed(t, r, s.Log().ID(), "a")
	r.Audit()
}

func TestASuccessorsValidatorIsNotSentToItsPredecessorsFile(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, rarePolls)
	s := newSite(t, r, "a", "b")
	r.Must(s.Checkpoint(true))
	r.Must(s.Rotate())
	for range 2 {
		r.Must(s.Locate(s.url)) // the successor's file is now the later
	}
	s.publish(s.Log().ID())
	s.awaitTip(t)
	_, err := s.Withdraw("", "a")
	r.Must(err)
	s.publish(s.Log().ID())
	poke(t, r, s.Log().ID())
	s.awaitTip(t)
	expectListed(t, r, s.Log().ID(), "b")
}
