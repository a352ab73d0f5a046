package node_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/peertest"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

// roundsByHand leaves a test to hold every round but the one that adding a peer starts.
func roundsByHand(r *nodetest.Registry) { r.Config.GossipInterval = time.Hour }

func quickRounds(r *nodetest.Registry) { r.Config.GossipInterval = 30 * time.Millisecond }

func logID(r *nodetest.Registry) string { return r.Site.Log.Key().FeedID }

// addPeer shares the peer, whose URL is on loopback, as one at a public URL would be.
func addPeer(r *nodetest.Registry, want resource.PeerRequest) (peer resource.Peer) {
	want.Share = true
	r.Must(r.Call(http.MethodPost, "/v1/peers", want, &peer))
	return peer
}

// peerWith makes other a peer of r, and returns a function that holds a round. The first has ended.
func peerWith(r, other *nodetest.Registry, adopt bool) func() resource.Peer {
	id := addPeer(r, resource.PeerRequest{URL: other.URL, Adopt: adopt}).FeedID
	round := func() (peer resource.Peer) {
		r.Must(r.Call(http.MethodPost, "/v1/peers/"+id+"/sync", nil, &peer))
		return peer
	}
	round()
	return round
}

func awaitPeer(t *testing.T, r *nodetest.Registry, met func(resource.Peer) bool) resource.Peer {
	t.Helper()
	var peers api.List[resource.Peer]
	if !nodetest.Eventually(func() bool {
		peers = api.List[resource.Peer]{}
		r.Must(r.Call(http.MethodGet, "/v1/peers", nil, &peers))
		return met(peers.Items[0])
	}) {
		t.Fatalf("the peer stays %+v, with the problem %+v", peers.Items[0], peers.Items[0].Problem)
	}
	return peers.Items[0]
}

func peerAt(seq int64) func(resource.Peer) bool {
	return func(p resource.Peer) bool { return p.Seq != nil && *p.Seq == seq }
}

func follows(r *nodetest.Registry, f *feedtest.Feed) {
	r.Add(f)
	r.AwaitTip(f)
}

func proofsAgainst(r *nodetest.Registry, id string) []api.Evidence {
	var evidence api.List[api.Evidence]
	r.Must(r.Call(http.MethodGet, "/v1/evidence?feed_id="+id, nil, &evidence))
	return evidence.Items
}

// expectProof returns the one proof that a registry holds against a feed.
func expectProof(t *testing.T, r *nodetest.Registry, id string) []byte {
	t.Helper()
	proofs := proofsAgainst(r, id)
	if len(proofs) != 1 {
		t.Fatalf("%d proofs are held against the feed, want 1", len(proofs))
	}
	if v := feed.Check(proofs[0].Proof, feed.Expected{FeedID: id}); !v.OK || v.Kind != feed.KindEvidence {
		t.Fatalf("the proof does not verify: %+v", v)
	}
	return proofs[0].Proof
}

func headOf(f *feedtest.Feed) *feed.Head { return f.Page(feed.NoSeq, 1).Head }

func equivocation(a, b *feedtest.Feed) feed.Fork {
	return *feed.FindFork([]feed.Signed{{Head: headOf(a)}, {Head: headOf(b)}})
}

// twoFaced returns two histories of one key, which differ at their last entry.
func twoFaced(name string) (a, b *feedtest.Feed) {
	a = agentWith(name, "a", "b")
	b = a.Branch(1)
	nodetest.Announce(b, "c", "Does c")
	return a, b
}

func tell(r *nodetest.Registry, message feedhttp.Gossip) *feedhttp.Gossip {
	answer, err := feedhttp.Client{}.Gossip(context.Background(), r.URL, &message)
	r.Must(err)
	return answer
}

func TestOneRoundOfGossipGivesBothRegistriesAProof(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, roundsByHand), nodetest.Start(t, roundsByHand)
	round := peerWith(a, b, false) // one side is enough
	cases := []struct {
		name             string
		moreAtA, moreAtB int
		sawFork          bool // the one that is further on was shown a head at the fork
	}{{"level", 0, 0, true}, {"a further", 2, 0, true}, {"b further", 0, 2, true}, {"a unseen", 2, 0, false}, {"b unseen", 0, 2, false}}
	var ids []string
	for _, c := range cases {
		forA, forB := twoFaced(c.name)
		for _, side := range []struct {
			*nodetest.Registry
			f    *feedtest.Feed
			more int
		}{{a, forA, c.moreAtA}, {b, forB, c.moreAtB}} {
			if c.sawFork {
				follows(side.Registry, side.f)
			}
			for i := range side.more {
				nodetest.Announce(side.f, fmt.Sprint("more", i), "More")
			}
			follows(side.Registry, side.f)
		}
		ids = append(ids, forA.ID())
	}
	round()
	var requests bytes.Buffer
	for i, c := range cases {
		for _, r := range []*nodetest.Registry{a, b} {
			expectGone(t, r, ids[i], registry.Equivocation)
			proof := expectProof(t, r, ids[i])
			if ofHeads := bytes.Contains(proof, []byte(feed.EquivocationVersion)); ofHeads != c.sawFork {
				t.Errorf("%s: the proof is %s", c.name, proof)
			} else if ofHeads {
				r.Must(json.MarshalWrite(&requests, map[string]any{"kind": "evidence", "expected": feed.Expected{}, "input": proof}))
				requests.WriteByte('\n')
			}
		}
	}
	a.Audit()
	t.Run("the reference accepts them", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), peertest.Python(t, "sm_feed"), filepath.Join(peertest.Root(t), "testdata/interop/reference.py"), "verify")
		cmd.Stdin = &requests
		if out, err := cmd.CombinedOutput(); err != nil || bytes.Count(out, []byte(`"ok": true`)) != 6 {
			t.Errorf("%v\n%s", err, out)
		}
	})
}

func TestAWithdrawalHiddenFromOneRegistryReachesItThroughAnother(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, roundsByHand), nodetest.Start(t, roundsByHand)
	round := peerWith(a, b, false)
	frozen := agentWith("frozen", "a", "b")
	follows(a, frozen)
	// This one also shows a head that nobody can reach, against which the relay's would be a rewind.
	taunting := agentWith("taunting", "a", "b")
	taunting.Tamper(func(p *feed.Page) {
		*p = *feed.NewPage(p.FeedID, p.Since, p.Entries, taunting.Signer().Head(feed.Position{Seq: 99, Hash: feed.Digest(nil)}, ""))
	})
	addPushOnly(a, taunting)
	a.Must(pushAll(a, taunting.Branch(1)))
	a.Add(taunting)
	a.Await(taunting.ID(), func(s feedhttp.Status) bool { return *s.HeadSeq == 99 })

	var truths []*feedtest.Feed
	for _, f := range []*feedtest.Feed{frozen, taunting} {
		truth := f.Branch(2)
		nodetest.Withdraw(truth, "a")
		nodetest.Announce(truth, "c", "Told only to b")
		follows(b, truth)
		truths = append(truths, truth)
	}
	if peer := round(); peer.State != store.Following || peer.Pending != 0 {
		t.Fatalf("the peer is %+v, with the problem %+v", peer, peer.Problem)
	}
	for _, truth := range truths {
		if record := expectListed(t, a, truth.ID(), "b", "c"); record.Skills[1].Description != "Told only to b" {
			t.Errorf("the document did not come with its entry: %+v", record.Skills)
		}
	}
	a.Await(frozen.ID(), withProblem("lagging"))
	a.Audit()
}

func TestAFailedRelayIsTriedAgainAndStaysPrivate(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, quickRounds), nodetest.Start(t)
	var down atomic.Bool
	down.Store(true)
	url := relay(t, b, func(r *http.Request) bool { return down.Load() && strings.HasPrefix(r.URL.Path, "/v1/agents/") })
	defer a.Stop() // or its long poll would hold up the closing of the relay
	f := agentWith("hider", "a", "b")
	truth := f.Branch(2)
	nodetest.Withdraw(truth, "a")
	follows(a, f)
	follows(b, truth)
	addPeer(a, resource.PeerRequest{URL: url})
	awaitPeer(t, a, func(p resource.Peer) bool { return p.State == store.Failing && p.Pending == 1 })
	host := strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/feed")
	for _, path := range []string{"/", "/ui/feeds", "/v1/status", "/v1/peers", "/v1/feeds/" + f.ID(), "/v1/agents/" + f.ID(), "/v1/heads/" + logID(b)} {
		resp, err := http.Get(a.URL + path)
		a.Must(err)
		body, _ := io.ReadAll(resp.Body)
		if resp.Body.Close(); bytes.Contains(body, []byte(host)) {
			t.Errorf("%s shows a stranger the peer's URL", path)
		}
	}
	a.Restart()
	down.Store(false)
	a.AwaitTip(truth)
	awaitPeer(t, a, func(p resource.Peer) bool { return p.State == store.Following && p.Pending == 0 })
}

func TestGossipCountsOnlyForItsSignatures(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	forged, rival := twoFaced("forged")
	reset, abandoned := twoFaced("reset")
	blocked, blockedRival := twoFaced("blocked")
	for _, f := range []*feedtest.Feed{forged, reset, blocked} {
		follows(r, f)
	}
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+reset.ID()+"/reset", nil, nil))
	r.AwaitTip(reset)
	r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: blocked.ID()}, nil))
	forgery, noConflict := equivocation(forged, rival), equivocation(forged, rival)
	forgery.B.Head.Signature, noConflict.B = forgery.A.Head.Signature, noConflict.A
	ownForgery := *r.Site.Log.Key().Head
	ownForgery.Seq += 5

	answer := tell(r, feedhttp.Gossip{
		Heads:    []feed.Head{*forgery.B.Head, *headOf(abandoned), *headOf(blockedRival), ownForgery},
		Evidence: []feed.Fork{forgery, noConflict, equivocation(reset, abandoned), equivocation(blocked, blockedRival), equivocation(twoFaced("unknown"))},
	})
	if len(answer.Evidence) > 0 || len(proofsAgainst(r, "")) > 0 || len(answer.Heads) != 3 {
		t.Errorf("the answer is %+v, and the evidence %+v", answer, proofsAgainst(r, ""))
	}
	expectListed(t, r, forged.ID(), "a", "b")
	expectListed(t, r, reset.ID(), "a", "b")
	awaitReadiness(t, r, "")
	_, err := feedhttp.Client{}.Attestation(t.Context(), r.URL, blocked.ID(), feed.NoSeq)
	expectCode(t, err, "unknown_feed")

	tell(r, feedhttp.Gossip{Evidence: []feed.Fork{equivocation(forged, rival), equivocation(rival, forged)}})
	expectGone(t, r, forged.ID(), registry.Equivocation)
	expectProof(t, r, forged.ID())
	if a, err := (feedhttp.Client{}).Attestation(t.Context(), r.URL, forged.ID(), feed.NoSeq); err != nil || a.Cosignature != nil || a.Evidence == nil {
		t.Errorf("a forked feed is attested as %+v, %v", a, err)
	}
}

func TestGossipPastItsLimitsIsRefused(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.RateLimit = 1 })
	head := string(headOf(agentWith("any", "a")).AppendJSON(nil))
	heads := func(n int) string { return `{"heads":[` + strings.Repeat(head+",", n-1) + head + `]}` }
	send := func(body string) error {
		return feedhttp.Client{}.Call(t.Context(), http.MethodPost, r.URL+"/v1/gossip", []byte(body), nil)
	}
	expectCode(t, send(`[]`), "malformed_json")
	expectCode(t, send(`{"heads":[{}]}`), "field_set_mismatch")
	expectCode(t, send(heads(feedhttp.MaxGossipItems+1)), "too_large")
	expectCode(t, send(heads(feedhttp.MaxGossipItems)), "")
	var err error
	for i := 0; i < 10 && err == nil; i++ {
		err = send(heads(feedhttp.MaxGossipItems))
	}
	expectCode(t, err, "rate_limited")
	for i := 0; i < 1000 && (i == 0 || nodetest.Code(err) == "unknown_feed"); i++ {
		_, err = feedhttp.Client{}.Attestation(t.Context(), r.URL, logID(r), feed.NoSeq)
	}
	expectCode(t, err, "rate_limited")
}

func TestAPrivatePeersLogIsTheOperatorsAlone(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, quickRounds), nodetest.Start(t)
	listAgent(b, "internal")
	a.Must(a.Call(http.MethodPost, "/v1/peers", resource.PeerRequest{URL: b.URL}, nil))
	awaitPeer(t, a, peerAt(b.Site.Log.Seq()))
	for _, path := range []string{"/v1/peers/" + logID(b) + "/feed", "/v1/heads/" + feed.ShortName(logID(b)) + "?seq=0"} {
		expectCode(t, feedhttp.Client{}.Call(t.Context(), http.MethodGet, a.URL+path, nil, nil), "not_shared")
		a.Must(a.Call(http.MethodGet, path, nil, nil))
	}
}

func TestAPeersLogIsVerifiedAcrossRotationsUntilItForks(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t, quickRounds, expectingErrors), nodetest.Start(t, expectingErrors)
	first := logID(b)
	listAgent(b, "one")
	addPeer(a, resource.PeerRequest{URL: b.URL + "/feed", FeedID: first})
	b.Must(b.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	listAgent(b, "two")
	tip := b.Site.Log.Key().Tip()
	awaitPeer(t, a, peerAt(tip.Seq))
	a.Restart()
	if peer := addPeer(a, resource.PeerRequest{URL: b.URL}); peer.FeedID != logID(b) || *peer.Seq != tip.Seq {
		t.Errorf("added again, the peer is %+v", peer)
	}
	entries, _ := b.Log()
	copied := feedhttp.Follower{URL: a.URL + "/v1/peers/" + logID(b) + "/feed", Once: true}
	var reached feed.Position
	a.Must(copied.Follow(t.Context(), feedhttp.Start(first), func(run feedhttp.Run) error { reached = run.Place.At; return nil }))
	if reached != tip {
		t.Errorf("the copy of the log ends at %v, want %v", reached, tip)
	}
	before := a.Site.Log.Seq()
	for _, e := range entries {
		attestation, err := feedhttp.Client{}.Attestation(t.Context(), a.URL, e.FeedID, e.Seq)
		a.Must(err)
		if at, err := attestation.Vouched(logID(a), e.FeedID); err != nil || at != e.Position() {
			t.Errorf("for entry %d it vouches for %v: %v", e.Seq, at, err)
		}
	}
	if a.Site.Log.Seq() != before {
		t.Error("vouching added to the log")
	}

	// A head that b's key has signed on another history convicts it at a, and halts it once a passes that on.
	seed, err := node.ReadLine(b.Config.State(), "key")
	a.Must(err)
	key, err := feed.ParseKey(seed)
	a.Must(err)
	tell(a, feedhttp.Gossip{Heads: []feed.Head{*key.Head(feed.Position{Seq: tip.Seq, Hash: feed.Digest(nil)}, "")}})
	awaitPeer(t, a, func(p resource.Peer) bool { return p.State == store.Forked })
	awaitReadiness(t, b, "signing_refused")
	_, err = feedhttp.Client{}.Attestation(t.Context(), b.URL, logID(b), feed.NoSeq)
	expectCode(t, err, "signing_refused")
	a.Must(a.Call(http.MethodDelete, "/v1/peers/"+first, nil, nil))
	expectProof(t, a, logID(b))
}

func TestAPeerThatChangesItsHistoryOrHoldsItBackIsCaught(t *testing.T) {
	t.Parallel()
	r, log := nodetest.Start(t, quickRounds, expectingErrors), feedtest.New("a peer")
	register(log, 2)
	addPeer(r, resource.PeerRequest{URL: log.Serve(t)})
	awaitPeer(t, r, peerAt(1))
	other := log.Branch(2)
	register(other, 1)
	tell(r, feedhttp.Gossip{Heads: []feed.Head{*headOf(other)}})
	awaitPeer(t, r, func(p resource.Peer) bool { return p.Problem != nil && p.Problem.Code == "withholding" })
	other = log.Branch(1)
	announceMore(other, 3)
	log.Intercept(other)
	awaitPeer(t, r, func(p resource.Peer) bool { return p.State == store.Forked })
	expectProof(t, r, log.ID())
}

func TestOnlyAnotherRegistryCanBeAPeer(t *testing.T) {
	t.Parallel()
	a, b := nodetest.Start(t), nodetest.Start(t)
	listAgent(b, "one")
	down := httptest.NewServer(answering(http.StatusBadGateway))
	defer down.Close()
	for code, want := range map[string]resource.PeerRequest{
		"own_feed":         {URL: a.URL},
		"bad_url":          {URL: b.URL + "?secret"},
		"bad_feed_id":      {URL: b.URL, FeedID: "b"},
		"feed_id_mismatch": {URL: b.URL, FeedID: feedtest.New("other").ID()},
		"http_404":         {URL: b.URL + "/elsewhere"},
		"http_502":         {URL: down.URL},
		"":                 {URL: down.URL, FeedID: logID(b)},
	} {
		expectCode(t, a.Call(http.MethodPost, "/v1/peers", want, nil), code)
	}
	expectCode(t, a.Call(http.MethodDelete, "/v1/peers/"+logID(a), nil, nil), "unknown_peer")
	expectCode(t, feedhttp.Client{}.Call(t.Context(), http.MethodPost, a.URL+"/v1/peers", []byte(`{}`), nil), "unauthorized")
}

func TestARoundThatMeetsThePeersRateLimitAtOnceWaitsForIt(t *testing.T) {
	t.Parallel()
	r, other := nodetest.Start(t, roundsByHand), nodetest.Start(t)
	target, _ := url.Parse(other.URL)
	var limited atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost && limited.Swap(false) {
			feedhttp.WriteError(w, feedhttp.NewProblem(http.StatusTooManyRequests, "rate_limited", "Too many requests."))
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, request)
	}))
	defer front.Close()
	defer r.Stop()
	round := peerWith(r, &nodetest.Registry{Node: &node.Node{URL: front.URL}}, false)
	limited.Store(true)
	if peer := round(); peer.Problem != nil || limited.Load() {
		t.Errorf("the peer stands as %+v", peer)
	}
}
