package node_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

func TestRegistriesThatAdoptInARingConvergeAndFallSilent(t *testing.T) {
	t.Parallel()
	var (
		ring   []*nodetest.Registry
		feeds  []*feedtest.Feed
		rounds []func() resource.Peer
	)
	for i := range 3 {
		r := nodetest.Start(t, roundsByHand)
		for j := range 3 {
			feeds = append(feeds, listAgent(r, fmt.Sprint("ring", i, j)))
		}
		ring = append(ring, r)
	}
	for i, r := range ring {
		rounds = append(rounds, peerWith(r, ring[(i+1)%3], true))
	}
	// turn holds a round at each registry, and returns the length of the three logs.
	turn := func() (entries int64) {
		for _, round := range rounds {
			round()
		}
		for _, r := range ring {
			entries += r.Site.Log.Seq() + 1
		}
		return entries
	}
	settle := func(want int64) {
		t.Helper()
		turn()
		for range 4 {
			if got := turn(); got != want {
				t.Fatalf("the logs hold %d entries, want %d", got, want)
			}
		}
	}
	settle(3 * 9)
	nodetest.Announce(feeds[0], "more", "More")
	ring[0].AwaitTip(feeds[0])
	nodetest.Withdraw(feeds[4], "translate")
	ring[1].AwaitTip(feeds[4])
	settle(3 * 11)
	for _, r := range ring {
		expectCurrent(t, r, feeds...)
	}
}

func TestAnAdoptedAgentIsReadAtItsSignedURLOnlyIfAStrangersCouldBe(t *testing.T) {
	t.Parallel()
	b, f := nodetest.Start(t), agentWith("located", "a")
	var requests atomic.Int64
	signed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests.Add(1); f.ServeHTTP(w, r) }))
	t.Cleanup(signed.Close)
	nodetest.Locate(f, signed.URL+"/feed")
	follows(b, f)

	guarded := nodetest.Start(t, roundsByHand)
	round := peerWith(guarded, b, true)
	guarded.Await(f.ID(), withProblem("address_refused"))
	nodetest.Announce(f, "b", "Does b")
	b.AwaitTip(f)
	round()
	if expectListed(t, guarded, f.ID(), "a", "b"); requests.Load() > 0 {
		t.Error("a private URL was dialled on an agent's word")
	}

	allowing := nodetest.Start(t, roundsByHand, func(r *nodetest.Registry) { r.Config.AllowNetwork = loopbackOnly })
	peerWith(allowing, b, true)
	allowing.Must(allowing.Call(http.MethodDelete, "/v1/peers/"+logID(b), nil, nil))
	nodetest.Withdraw(f, "a")
	allowing.AwaitTip(f)
}

func TestAnAgentThatWasRemovedOrBlockedIsNotAdoptedAgain(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, roundsByHand), nodetest.Start(t)
	removed, blocked, barred := listAgent(b, "removed"), listAgent(b, "blocked"), listAgent(b, "barred")
	a.Must(a.Call(http.MethodPost, "/v1/blocks", api.Block{Target: barred.ID()}, nil))
	peerWith(a, b, false)
	if a.Site.Log.Seq() != feed.NoSeq {
		t.Fatal("agents were adopted without --adopt")
	}
	peerWith(a, b, true)
	a.Must(a.Call(http.MethodDelete, "/v1/feeds/"+removed.ID(), nil, nil))
	a.Must(a.Call(http.MethodPost, "/v1/blocks", api.Block{Target: blocked.ID()}, nil))
	for _, f := range []*feedtest.Feed{removed, blocked, barred} {
		nodetest.Announce(f, "again", "Again")
		b.AwaitTip(f)
	}
	a.Restart()
	if peer := peerWith(a, b, true)(); peer.State != store.Following || peer.Pending != 0 {
		t.Errorf("the peer is %+v, with the problem %+v", peer, peer.Problem)
	}
	expectGone(t, a, removed.ID(), registry.Unsubscribed)
	expectGone(t, a, blocked.ID(), registry.Blocked)
	if _, problem := a.Record(barred.ID()); problem == nil {
		t.Error("an agent that was blocked beforehand is listed")
	}
	follows(a, removed) // the operator still can
}

func TestAnAdoptedAgentKeepsItsSettingsAcrossARotation(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, roundsByHand), nodetest.Start(t)
	old := agentWith("rotating", "a")
	addPushOnly(b, old)
	b.Must(pushAll(b, old))
	round := peerWith(a, b, true)
	a.Must(a.Call(http.MethodPut, "/v1/feeds/"+old.ID()+"/alias", api.Alias{Alias: "steady"}, nil))
	old.Append(feed.NewRotation(old.Tip(), feedtest.New("rotated").ID()))
	next := old.Succeed("rotated", checkpointOf(old))
	b.Must(pushAll(b, old))
	b.Must(pushAll(b, next))
	round()
	expectGone(t, a, old.ID(), registry.KeyRotation)
	if record := expectListed(t, a, "steady", "a"); record.ID != next.ID() {
		t.Errorf("the alias names %s", record.ID)
	}
	// One that comes later joins the successor at its checkpoint.
	late := nodetest.Start(t, roundsByHand)
	peerWith(late, a, true)
	expectListed(t, late, next.ID(), "a")
}

func TestNothingThatAPeerHasAlteredIsAdopted(t *testing.T) {
	t.Parallel()
	r, log, f := nodetest.Start(t, roundsByHand), feedtest.New("a lying peer"), agentWith("slandered", "a")
	f.Tamper(func(p *feed.Page) { p.Entries[0].IssuedAt = "altered" })
	mux := http.NewServeMux()
	mux.Handle("/feed", log)
	mux.Handle("/v1/agents/", f)
	mux.HandleFunc("/v1/gossip", func(w http.ResponseWriter, _ *http.Request) {
		feedhttp.WriteJSON(w, fmt.Appendf(nil, `{"heads":[%s]}`, headOf(f).AppendJSON(nil)))
	})
	liar := httptest.NewServer(mux)
	t.Cleanup(liar.Close)
	addPeer(r, resource.PeerRequest{URL: liar.URL, Adopt: true})
	awaitPeer(t, r, func(p resource.Peer) bool {
		return p.Problem != nil && p.Problem.Code == string(feed.EntryHashMismatch)
	})
	if summary := summaryOf(r); summary.Feeds != 0 || summary.Agents != 0 {
		t.Errorf("the registry holds %+v", summary)
	}
}
