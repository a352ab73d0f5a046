package subscriber_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// An agent signs its feed, and keeps the fold that an honest registry would.
type agent struct {
	*feedtest.Feed
	state capability.State
}

func newAgent(name string, capabilities ...string) *agent {
	a := &agent{Feed: feedtest.New(name)}
	for _, c := range capabilities {
		a.announce(c, "a2a")
	}
	return a
}

func (a *agent) say(payload any) {
	e := a.Append(payload)
	_ = a.state.Apply(&e)
}

func (a *agent) announce(name, iface string) {
	p, _ := capability.Announce(name, iface, a.AddDocument(map[string]string{
		"name": "Agent of " + name, "description": "Does " + name, "url": "https://agent.test/a2a",
	}))
	a.say(p)
}

func (a *agent) withdraw(name string) { a.say(capability.Withdraw(name, "")) }

func (a *agent) facts(digest string) *capability.Facts {
	if data := a.Document(digest); data != nil {
		return capability.ReadFacts(data)
	}
	return nil
}

func (a *agent) record() *registry.Record {
	return registry.NewRecord(a.ID(), &a.state, a.facts, registry.Settings{})
}

// A stage is a registry that lists whatever a test tells it to.
type stage struct {
	*feedtest.Feed
	url       string
	directory registry.Directory

	mu      sync.Mutex
	routes  map[string]http.Handler // by prefix of the path
	fetches int
}

func newStage(t interface{ Cleanup(func()) }) *stage {
	s := &stage{Feed: feedtest.New("registry"), directory: registry.Directory{}, routes: map[string]http.Handler{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL + "/feed"
	return s
}

func (s *stage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var h http.Handler = s.Feed
	s.mu.Lock()
	for prefix, route := range s.routes {
		if route != nil && strings.HasPrefix(r.URL.Path, prefix) {
			h = route
		}
	}
	if strings.HasPrefix(r.URL.Path, "/documents/") {
		s.fetches++
	}
	s.mu.Unlock()
	h.ServeHTTP(w, r)
}

func (s *stage) route(prefix string, h http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes[prefix] = h
}

func (s *stage) relay(id string, h http.Handler) { s.route("/v1/agents/"+id, h) }

// answer makes h answer for a record.
func (s *stage) answer(r *registry.Record, h http.Handler) {
	digits, _ := feed.DigestHex(s.AddDocument(r))
	s.route("/documents/"+digits, h)
}

func (s *stage) list(r *registry.Record) {
	s.change(r.ID, registry.Listing{Endpoint: r.Endpoint(), FactsHash: s.AddDocument(r)})
}

func (s *stage) change(id string, listing registry.Listing) {
	c := registry.Change{Type: registry.TypeRegistered, AgentID: id, Listing: listing}
	if _, listed := s.directory[id]; listed {
		c.Type = registry.TypeUpdated
	}
	s.directory[id] = listing
	s.Append(c.Payload())
}

func (s *stage) deregister(id string) {
	delete(s.directory, id)
	s.Append(registry.Change{Type: registry.TypeDeregistered, AgentID: id, Reason: registry.Blocked}.Payload())
}

func (s *stage) checkpoint() feed.Entry {
	return s.Append(feed.NewCheckpoint(s.Tip(), s.AddDocument(s.directory)))
}

func (s *stage) follower() feedhttp.Follower { return feedhttp.Follower{URL: s.url, Once: true} }

var gone = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })

// stored returns a value as it comes back from storage.
func stored[T any](t *testing.T, v T) (back T) {
	t.Helper()
	data, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil {
		t.Fatal(err)
	}
	return back
}
