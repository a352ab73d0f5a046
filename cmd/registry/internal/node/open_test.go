package node_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

var loopbackOnly = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

// openToLoopback opens a registry to strangers whose feeds are the test's own servers.
func openToLoopback(r *nodetest.Registry) { r.Config.Open, r.Config.AllowNetwork = true, loopbackOnly }

// submit asks, as a stranger, for a feed to be followed.
func submit(r *nodetest.Registry, want resource.Subscription) error {
	body, _ := json.Marshal(want)
	return feedhttp.Client{}.Call(context.Background(), http.MethodPost, r.URL+"/v1/feeds", body, nil)
}

// consenting returns a feed whose agent has signed that it only pushes.
func consenting(name string) *feedtest.Feed {
	f := agentWith(name, "a")
	nodetest.Locate(f, "")
	return f
}

func TestAStrangerAddsOnlyAFeedWhoseAgentConsents(t *testing.T) {
	t.Parallel()
	f := agentWith("joiner", "a")
	want := resource.Subscription{URL: f.Serve(t)}
	expectCode(t, submit(nodetest.Start(t), want), "unauthorized")

	r := nodetest.Start(t, openToLoopback)
	expectCode(t, pushAll(r, f), "not_located")
	if err := submit(r, want); !strings.Contains(fmt.Sprint(err), `{"type": "agent/feed-located", "url": "`+want.URL+`"}`) {
		t.Fatalf("the refusal does not show the entry to append: %v", err)
	}
	nodetest.Locate(f, want.URL)
	expectCode(t, submit(r, resource.Subscription{URL: want.URL, Endpoint: "https://mine.example/"}), "operator_only")

	// A stale copy leads to the URL that the agent has signed.
	stale := f.Branch(2).Serve(t)
	nodetest.Announce(f, "b", "Does b")
	r.Must(submit(r, resource.Subscription{URL: stale}))
	if s := r.AwaitTip(f); s.URL != want.URL {
		t.Errorf("the feed is polled at %s", s.URL)
	}
	expectListed(t, r, f.ID(), "a", "b")
}

func TestAFeedMovesOnceItsNewURLVerifies(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, openToLoopback), agentWith("mover", "a")
	first := f.Serve(t)
	nodetest.Locate(f, first)
	r.Must(submit(r, resource.Subscription{URL: first}))
	r.AwaitTip(f)

	moved := f.Branch(2)
	second := moved.Serve(t)
	nodetest.Locate(moved, second)
	f.Intercept(http.NotFoundHandler())
	r.Must(submit(r, resource.Subscription{URL: second}))
	nodetest.Announce(moved, "b", "Does b")
	if s := r.AwaitTip(moved); s.URL != second {
		t.Errorf("the feed is polled at %s", s.URL)
	}
}

func TestAnOperatorsPrivateURLIsNeitherMovedNorShown(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, openToLoopback), agentWith("private", "a")
	nodetest.Locate(f, f.Serve(t))
	secret := f.Serve(t) + "?key=hush"
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: secret}, nil))
	r.AwaitTip(f)
	f.Intercept(http.NotFoundHandler())
	if s := r.Await(f.ID(), func(s feedhttp.Status) bool { return s.State == "failing" }); s.URL != secret {
		t.Errorf("the feed is polled at %s", s.URL)
	}
	for _, path := range []string{"/v1/feeds/" + f.ID(), "/v1/agents/" + f.ID(), "/feed", "/v1/status"} {
		var answer any
		r.Must(feedhttp.Client{}.Call(t.Context(), http.MethodGet, r.URL+path, nil, &answer))
		if text := fmt.Sprint(answer); strings.Contains(text, "hush") || strings.Contains(text, strings.TrimSuffix(secret, "/feed?key=hush")) {
			t.Errorf("%s shows the operator's URL: %s", path, text)
		}
	}
}

func TestStrangersHaveQuotas(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, func(r *nodetest.Registry) {
		r.Config.FeedsPerAddress, r.Config.FeedsPerDomain, r.Config.TrustedProxy = 2, 1, loopbackOnly
	})
	pushFrom := func(forwarded, name string) error {
		page, _ := consenting(name).Page(feed.NoSeq, 0).MarshalJSON()
		answer, err := feedhttp.Client{}.Do(t.Context(), http.MethodPost, r.URL+"/v1/push", http.Header{"X-Forwarded-For": {forwarded}}, bytes.NewReader(page))
		if err == nil {
			err = answer.Body.Close()
		}
		return err
	}
	r.Must(pushFrom("2001:db8::1", "one"))
	r.Must(pushFrom("2001:db8::2", "two"))
	// Only the hop that the proxy wrote counts, and a /64 is one party.
	expectCode(t, pushFrom("192.0.2.9, 2001:db8::3", "three"), "quota_exceeded")
	r.Must(pushFrom("192.0.2.9", "three"))

	served := func(name string) resource.Subscription {
		f := agentWith(name, "a")
		url := f.Serve(t)
		nodetest.Locate(f, url)
		return resource.Subscription{URL: url}
	}
	r.Must(submit(r, served("four")))
	expectCode(t, submit(r, served("five")), "quota_exceeded")
	r.Config.Hub = map[string]int64{"127.0.0.1": 5}
	r.Restart()
	r.Must(submit(r, served("five")))
}

func TestAStrangersRateIsLimited(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, func(r *nodetest.Registry) { r.Config.RateLimit = 1 })
	expectCode(t, submit(r, resource.Subscription{}), "bad_url")
	expectCode(t, submit(r, resource.Subscription{}), "rate_limited")
	expectCode(t, r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{}, nil), "bad_url")
}

func TestABlockErasesAndOutlivesARestore(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	bad, other := agentWith("bad", "shared"), agentWith("other", "shared")
	nodetest.Announce(bad, "own", "Unrepeatable words")
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: bad.Serve(t), Endpoint: "https://a.Bad.example/x"}, nil))
	r.Add(other)
	r.AwaitTip(bad)
	r.AwaitTip(other)

	var result api.BlockResult
	if r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: "BAD.example"}, &result)); result.Erased != 1 {
		t.Fatalf("the block gave %+v", result)
	}
	expectGone(t, r, bad.ID(), registry.Blocked)
	expectCode(t, pushAll(r, bad), "blocked")
	expectCode(t, r.Call(http.MethodGet, "/v1/agents/"+bad.ID()+"/feed", nil, nil), "blocked")
	nodetest.Announce(other, "more", "Does more")
	r.AwaitTip(other)
	if got := expectListed(t, r, other.ID(), "more", "shared").Skills[1].Description; got != "Does shared" {
		t.Errorf("a document that another agent names was lost: %q", got)
	}
	r.Stop()
	files, _ := filepath.Glob(filepath.Join(r.Config.Data, "*"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte("Unrepeatable")) {
			t.Errorf("%s still holds the agent's text", file)
		}
	}

	// The state directory has a block that the database has never seen.
	r.Must(os.WriteFile(filepath.Join(r.Config.State(), "blocks"), []byte("bad.example\r\n"+other.ID()), 0o600))
	r.Restart()
	expectGone(t, r, other.ID(), registry.Blocked)

	r.Must(r.Call(http.MethodDelete, "/v1/blocks/bad.example", nil, nil))
	r.Add(bad)
	r.AwaitTip(bad)
	expectListed(t, r, bad.ID(), "own", "shared")
}

func TestABlockErasesTheEvidenceAgainstARemovedFeedThatWasNeverListed(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	forkAndRemove := func(name string) string {
		f := feedtest.New(name)
		nodetest.Withdraw(f, "one history")
		r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: f.ID()}, nil))
		r.Must(pushAll(r, f))
		other := f.Branch(0)
		nodetest.Withdraw(other, "another")
		expectCode(t, pushAll(r, other), "forked")
		r.Must(r.Call(http.MethodDelete, "/v1/feeds/"+f.ID(), nil, nil))
		return f.ID()
	}
	expectProofs := func(want int64) {
		t.Helper()
		var proofs api.List[any]
		if r.Must(r.Call(http.MethodGet, "/v1/evidence", nil, &proofs)); proofs.Total != want {
			t.Errorf("%d proofs are served, want %d", proofs.Total, want)
		}
	}
	first, second := forkAndRemove("first"), forkAndRemove("second")
	expectProofs(2)
	r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: first}, nil))
	expectProofs(1)
	r.Stop()
	r.Must(os.WriteFile(filepath.Join(r.Config.State(), "blocks"), []byte("bad.example\n"+second), 0o600))
	r.Restart()
	expectProofs(0)
}
