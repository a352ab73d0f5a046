package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/audit"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

// A replica is a running mirror.
type replica struct {
	*node.Node
	t      *testing.T
	config node.MirrorConfig
	ended  chan error
	stop   func()
}

func mirrorConfig(t *testing.T, feedURL string) node.MirrorConfig {
	c := node.MirrorConfig{URL: feedURL, Data: filepath.Join(t.TempDir(), "mirror"), Interval: 20 * time.Millisecond, HTTP: node.Defaults().HTTP}
	c.Listen = "127.0.0.1:0"
	return c
}

func openMirror(c node.MirrorConfig) (*node.Node, error) {
	return node.OpenMirror(c, node.Environment{Logger: slog.New(slog.DiscardHandler)})
}

func startMirror(t *testing.T, c node.MirrorConfig) *replica {
	t.Helper()
	n, err := openMirror(c)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	m, done := &replica{Node: n, t: t, config: c, ended: make(chan error, 1)}, make(chan struct{})
	go func() { m.ended <- n.Run(ctx); close(done) }()
	m.stop = sync.OnceFunc(func() { cancel(); <-done })
	t.Cleanup(m.stop)
	return m
}

func (m *replica) get(path string, out any) error {
	return feedhttp.Client{}.Call(context.Background(), http.MethodGet, m.URL+path, nil, out)
}

func (m *replica) awaitStatus(met func(api.Summary) bool) (status api.Summary) {
	m.t.Helper()
	if !nodetest.Eventually(func() bool { status = api.Summary{}; return m.get("/v1/status", &status) == nil && met(status) }) {
		m.t.Fatalf("the mirror's status stays %+v, %v", status, status.Mirror)
	}
	return status
}

func (m *replica) awaitTip(tip feed.Position) {
	m.t.Helper()
	m.awaitStatus(func(api.Summary) bool { return m.Site.Log.Key().Tip() == tip })
}

// equal waits for the registry's head, and compares the two directories.
func (m *replica) equal(r *nodetest.Registry) {
	m.t.Helper()
	m.awaitTip(r.Site.Log.Key().Tip())
	var want, got api.Agents
	r.Must(errors.Join(r.Call(http.MethodGet, "/v1/agents", nil, &want), m.get("/v1/agents", &got)))
	if got.Total != want.Total || *got.AsOf != *want.AsOf || len(got.Items) != len(want.Items) {
		m.t.Fatalf("the mirror lists %d agents as of %v, and the registry %d as of %v", got.Total, got.AsOf, want.Total, want.AsOf)
	}
	records := func(page api.Agents) map[string]string {
		all := map[string]string{}
		for _, item := range page.Items {
			all[item.AgentID] = item.FactsHash + item.Endpoint + string(item.Record)
		}
		return all
	}
	if diff := cmp.Diff(records(want), records(got)); diff != "" {
		m.t.Fatal(diff)
	}
	var peer bridgePeer
	if r.Must(peer.pull(m)); len(peer.agents) != len(want.Items) {
		m.t.Fatalf("the mirror's deltas leave a peer with %d agents, and the registry lists %d", len(peer.agents), len(want.Items))
	}
	for _, item := range want.Items {
		if got := peer.agents[item.AgentID]; got != item.FactsHash {
			m.t.Fatalf("the mirror's deltas leave a peer with the record %q, not %q", got, item.FactsHash)
		}
	}
}

// A bridgePeer folds deltas as sm-bridge does, into the digest of each agent's record.
type bridgePeer struct {
	since  int64
	agents map[string]string
}

func (p *bridgePeer) pull(m *replica) error {
	var page struct {
		Deltas []struct {
			Seq    int64          `json:"seq"`
			Action string         `json:"action"`
			Agent  jsontext.Value `json:"agent"`
		} `json:"deltas"`
	}
	if err := m.get(fmt.Sprint("/nanda/deltas?since=", p.since), &page); err != nil {
		return err
	}
	if p.agents == nil {
		p.agents = map[string]string{}
	}
	for _, delta := range page.Deltas {
		record, err := registry.ParseRecord(delta.Agent)
		if err != nil {
			return err
		}
		if p.since, p.agents[record.ID] = delta.Seq, feed.Digest(delta.Agent); delta.Action == "delete" {
			delete(p.agents, record.ID)
		}
	}
	return nil
}

func listAgent(r *nodetest.Registry, name string) *feedtest.Feed {
	f := feedtest.New(name)
	nodetest.Announce(f, "translate", "Translates for "+name)
	r.Add(f)
	r.AwaitTip(f)
	return f
}

// relay stands before a registry, and answers 503 to the requests that refuse picks.
func relay(t *testing.T, r *nodetest.Registry, refuse func(*http.Request) bool) string {
	target, err := url.Parse(r.URL)
	r.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if refuse(req) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/feed"
}

func TestChainedMirrorsCrossRotationsAndRestarts(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	first := startMirror(t, mirrorConfig(t, r.URL+"/feed"))
	first.awaitStatus(func(s api.Summary) bool { return s.Problem == nil }) // an empty log is current too
	gone, kept := listAgent(r, "gone"), listAgent(r, "kept")
	first.equal(r)
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	listAgent(r, "later")

	second := startMirror(t, mirrorConfig(t, first.URL+"/feed"))
	second.equal(r)
	late := mirrorConfig(t, second.URL+"/feed")
	late.FromCheckpoint = true
	third := startMirror(t, late)
	third.equal(r)
	var item struct {
		Seq       int64  `json:"seq"`
		FactsHash string `json:"facts_hash"`
	}
	if r.Must(third.get("/v1/agents/"+gone.ID(), &item)); item.Seq != -1 {
		t.Errorf("an agent from the snapshot has seq %d", item.Seq)
	}

	third.stop()
	nodetest.Withdraw(gone, "translate")
	nodetest.Announce(kept, "summarise", "Summarises")
	r.AwaitTip(gone)
	r.AwaitTip(kept)
	third = startMirror(t, late)
	for _, m := range []*replica{first, second, third} {
		m.equal(r)
		if code := nodetest.Code(m.get("/documents/"+strings.TrimPrefix(item.FactsHash, "sha256:"), nil)); code != "record_gone" {
			t.Errorf("the record of a deregistered agent gives %q", code)
		}
	}
}

func TestMirrorServesAnEntryWhoseRecordComesLater(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	var failing atomic.Bool
	m := startMirror(t, mirrorConfig(t, relay(t, r, func(req *http.Request) bool {
		return failing.Load() && strings.Contains(req.URL.Path, "documents")
	})))
	f, leaving := listAgent(r, "agent"), listAgent(r, "leaving")
	m.equal(r)
	failing.Store(true)
	nodetest.Announce(f, "summarise", "Summarises")
	r.AwaitTip(f)
	m.awaitTip(r.Site.Log.Key().Tip())
	var offering api.Agents
	if r.Must(m.get("/v1/agents?capability=translate", &offering)); offering.Total != 1 {
		t.Error("a capability is listed from a superseded record")
	}
	m.awaitStatus(func(s api.Summary) bool { return s.Agents == 2 && s.Backlog["records"] == 1 })
	r.Must(r.Call(http.MethodDelete, "/v1/feeds/"+leaving.ID(), nil, nil))
	m.awaitTip(r.Site.Log.Key().Tip())
	var early, late bridgePeer
	r.Must(early.pull(m))
	failing.Store(false)
	m.awaitStatus(func(s api.Summary) bool { return s.Backlog["records"] == 0 })
	m.equal(r)
	if r.Must(errors.Join(early.pull(m), late.pull(m))); !cmp.Equal(early.agents, late.agents) {
		t.Errorf("a peer that pulled while the record was missing holds %v, not %v", early.agents, late.agents)
	}
}

func TestAFirstCopyResumesAmongItsRecords(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	listAgent(r, "before the rotation")
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	listAgent(r, "second")
	listAgent(r, "third")
	var (
		requests atomic.Int64
		running  = make(chan *replica, 1)
	)
	// Each request for records gets one, and the mirror is stopped during the third.
	c := mirrorConfig(t, relay(t, r, func(req *http.Request) bool {
		if req.Method != http.MethodPost {
			return false
		}
		var digests []string
		if err := json.UnmarshalRead(req.Body, &digests); err != nil {
			return true
		}
		first := fmt.Sprintf("[%q]", digests[0])
		req.Body, req.ContentLength = io.NopCloser(strings.NewReader(first)), int64(len(first))
		if n := requests.Add(1); n >= 3 {
			m := <-running
			if head := m.Site.Log.Key().Head; head != nil {
				t.Errorf("head %d is served before its records have been tried", head.Seq)
			}
			for _, path := range []string{"/v1/agents", "/v1/agents?q=second"} {
				if code := nodetest.Code(m.get(path, nil)); code != "catching_up" {
					t.Errorf("during request %d of the first copy, %s gives %q", n, path, code)
				}
			}
			if n == 3 {
				m.stop()
			}
		}
		return false
	}))
	m := startMirror(t, c)
	running <- m
	r.Must(<-m.ended)
	m = startMirror(t, c)
	running <- m
	if m.equal(r); requests.Load() != 4 {
		t.Errorf("three records took %d requests, want one more for the restart", requests.Load())
	}
	if report, err := audit.Run(t.Context(), audit.Options{Data: c.Data}); err != nil || !report.OK {
		t.Errorf("the audit gives %+v, %v", report, err)
	}
}

func register(log *feedtest.Feed, n int) {
	for range n {
		listing := registry.Listing{Endpoint: "https://agent.example", FactsHash: "sha256:aa"}
		log.Append(registry.Change{Type: registry.TypeRegistered, AgentID: fmt.Sprint("agent:", len(log.Entries())), Listing: listing}.Payload())
	}
}

func TestMirrorOfAPlainLogServesOnlyUpToAHead(t *testing.T) {
	t.Parallel()
	log := feedtest.New("plain")
	register(log, 2)
	log.SetPageSize(2)
	c := mirrorConfig(t, log.Serve(t))
	c.MaxLag = 2 * time.Second
	m := startMirror(t, c)
	held := log.Tip()
	m.awaitTip(held)
	chained := startMirror(t, mirrorConfig(t, m.URL+"/feed"))
	chained.awaitTip(held)

	// The source fails between two heads, and the one that it showed is then passed in mid-page.
	serveUpTo := func(source *feedtest.Feed, since string) {
		source.SetPageSize(2)
		log.Intercept(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("since") > since {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			source.ServeHTTP(w, r)
		}))
	}
	ahead := log.Branch(2)
	register(ahead, 3)
	shown := ahead.Tip()
	serveUpTo(ahead, "1")
	status := m.awaitStatus(func(s api.Summary) bool { return s.Mirror.Behind == 1 && s.Problem != nil })
	page, err := feedhttp.Client{}.Pull(t.Context(), m.URL+"/feed", feedhttp.Query{Since: feed.NoSeq})
	if err != nil || len(page.Entries) != 2 || page.Head.Position() != held || status.Agents != 2 {
		t.Fatalf("between heads the mirror lists %d agents and serves %+v, %v", status.Agents, page, err)
	}
	if code := nodetest.Code(m.get("/readyz", nil)); code != "stale" {
		t.Errorf("readiness gives %q", code)
	}
	chained.awaitStatus(func(s api.Summary) bool { return s.Problem == nil && *s.Mirror.LagSeconds > 2 })

	further := ahead.Branch(5)
	register(further, 3)
	serveUpTo(further, "3")
	m.awaitTip(shown)
	serveUpTo(further, "9")
	chained.awaitTip(further.Tip())
	m.awaitStatus(func(s api.Summary) bool { return s.Agents == 8 && s.Problem == nil && s.Backlog["records"] == 0 })
}

func TestMirrorStopsOnAForkWithTheProof(t *testing.T) {
	t.Parallel()
	log := feedtest.New("forking")
	register(log, 2)
	m := startMirror(t, mirrorConfig(t, log.Serve(t)))
	m.awaitTip(log.Tip())
	other := log.Branch(1)
	other.Append(map[string]string{"type": "other"})
	log.Intercept(other)
	refusal, _ := errors.AsType[*feed.Error](<-m.ended)
	if refusal == nil || refusal.Fork == nil || refusal.Fork.Verify() != nil {
		t.Fatalf("the mirror ended with %v", refusal)
	}
}

func TestMirrorAndRegistryRefuseEachOthersData(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	listAgent(r, "agent")
	m := startMirror(t, mirrorConfig(t, r.URL+"/feed"))
	m.equal(r)
	m.stop()
	r.Stop()

	onRegistry, ofAnother, onMirror := m.config, m.config, r.Config
	onRegistry.Data, ofAnother.ID = r.Config.Data, feedtest.New("another").ID()
	onMirror.StateDir, onMirror.Data = r.Config.State(), m.config.Data
	_, errRegistry := openMirror(onRegistry)
	_, errAnother := openMirror(ofAnother)
	_, errMirror := node.Open(t.Context(), onMirror, r.Env)
	for want, err := range map[string]error{"a registry's own data": errRegistry, "is a mirror of": errAnother, "a mirror's data": errMirror} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	// With the registry gone, it starts and serves what it has.
	m = startMirror(t, m.config)
	m.awaitStatus(func(s api.Summary) bool { return s.Agents == 1 && s.Mirror.CurrentAt != nil })
}
