package node_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
)

func TestAPeerCannotTakeAnothersNameByRotatingToIt(t *testing.T) {
	t.Parallel()
	r, usurper, honest := nodetest.Start(t, quickRounds, expectingErrors), feedtest.New("usurper"), feedtest.New("honest")
	usurper.Append(feed.NewRotation(usurper.Tip(), honest.ID()))
	register(honest, 3)
	addPeer(r, resource.PeerRequest{URL: usurper.Serve(t)})
	awaitPeer(t, r, peerAt(0))
	url := honest.Serve(t)
	if peer := addPeer(r, resource.PeerRequest{URL: url}); !strings.HasPrefix(url, peer.URL) {
		t.Fatalf("the name leads to %+v", peer)
	}
	r.Must(r.Call(http.MethodDelete, "/v1/peers/"+honest.ID(), nil, nil))
	r.Must(r.Call(http.MethodDelete, "/v1/peers/"+usurper.ID(), nil, nil))
}

func TestGossipPaysForEachRepeatOfALargeEntry(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.RateLimit = 1 }), feedtest.New("large")
	f.Append(map[string]string{"type": "agent/large", "text": strings.Repeat("x", 200<<10)})
	old := *headOf(f)
	nodetest.Announce(f, "a", "Does a")
	follows(r, f)
	tell(r, feedhttp.Gossip{Heads: []feed.Head{old}})
	_, err := feedhttp.Client{}.Gossip(t.Context(), r.URL, &feedhttp.Gossip{Heads: slices.Repeat([]feed.Head{old}, feedhttp.MaxGossipItems)})
	expectCode(t, err, "rate_limited")
}

func TestNeitherSourceNorWitnessRedirectsAMirrorToAPrivateAddress(t *testing.T) {
	t.Parallel()
	var reached, redirected atomic.Int64
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	t.Cleanup(private.Close)
	redirect := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		redirected.Add(1)
		http.Redirect(w, r, private.URL, http.StatusTemporaryRedirect)
	})
	witness := httptest.NewServer(redirect)
	t.Cleanup(witness.Close)
	log := feedtest.New("log")
	register(log, 1)
	c := mirrorConfig(t, log.Serve(t))
	c.Witness = []feedhttp.Witness{{ID: feedtest.New("witness").ID(), URL: witness.URL}}
	for range 2 {
		m := startMirror(t, c)
		if !nodetest.Eventually(func() bool { return redirected.Load() > 1 }) || reached.Load() > 0 {
			t.Fatalf("of %d redirects, %d were followed", redirected.Load(), reached.Load())
		}
		m.stop()
		redirected.Store(0)
		log.Intercept(redirect)
		c.Witness = nil
	}
}

func overQuota(p resource.Peer) bool { return p.Problem != nil && p.Problem.Code == "quota_exceeded" }

func TestAPeersLogIsStoredNoFasterThanItsAllowance(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, quickRounds, expectingErrors, func(r *nodetest.Registry) { r.Config.DailyMiB = 1 })
	log := feedtest.New("flood")
	for range 10 {
		log.Append(map[string]string{"type": "filler", "text": strings.Repeat("x", 200<<10)})
	}
	log.SetPageSize(2)
	addPeer(r, resource.PeerRequest{URL: log.Serve(t)})
	awaitPeer(t, r, overQuota)
	awaitPeer(t, r, peerAt(5))
	r.Config.DailyMiB = 2
	r.Restart()
	awaitPeer(t, r, peerAt(9))
}

func TestEachPeerHasAQuotaOfAdoptedFeeds(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, roundsByHand, func(r *nodetest.Registry) { r.Config.FeedsPerPeer = 2 })
	large, small := nodetest.Start(t), nodetest.Start(t)
	for _, name := range []string{"a", "b", "c"} {
		listAgent(large, name)
	}
	round := peerWith(r, large, true)
	listAgent(large, "later")
	if peer := round(); !overQuota(peer) || peer.Pending != 0 || summaryOf(r).Feeds != 2 {
		t.Fatalf("%d feeds are adopted from %+v", summaryOf(r).Feeds, peer)
	}
	f := listAgent(small, "d")
	peerWith(r, small, true)
	expectListed(t, r, f.ID(), "translate")

	r.Config.FeedsPerPeer = 4
	r.Restart()
	if peer := peerWith(r, large, true)(); peer.Problem != nil || summaryOf(r).Feeds != 5 {
		t.Errorf("with a larger quota, there are %d feeds and the problem %+v", summaryOf(r).Feeds, peer.Problem)
	}
}
