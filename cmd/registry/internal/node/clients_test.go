package node_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/internal/changelog/logtest"
	"verifeed/internal/peertest"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
)

// oddAgents have no document, or one that breaks its schema. The first three leave during the test.
var oddAgents = []logtest.Agent{
	logtest.Described("withdraws", capability.Skill{ID: "only"}),
	logtest.Described("blocked", capability.Skill{ID: "spam", Description: "Sells zeppelins"}),
	logtest.Described("changes", capability.Skill{ID: "old", Description: "Sells zeppelins"}, capability.Skill{ID: "kept", Description: "Flies zeppelins"}),
	{Name: "bare", Interface: "mcp", Skills: []string{"count-llamas"}},
	{Name: "bare, with an endpoint", Interface: "a2a", Skills: []string{"a/b c"}},
	{Name: "blank", Interface: "a2a", Skills: []string{"x"}, Document: jsontext.Value(`{"name": " ", "version": 7, "protocolVersion": "1.0",
		"provider": {"organization": "No URL"}, "skills": [{"id": "x", "name": " ", "tags": [" ", 5]}], "defaultInputModes": [" "],
		"capabilities": {"streaming": "yes", "pushNotifications": null, "extensions": [7, {}, {"uri": "u", "params": []},
			{"uri": "v", "params": {"deep": ` + strings.Repeat(`{"a":`, 50) + "1" + strings.Repeat("}", 50) + `}}]},
		"security": [{"key": "all"}], "securitySchemes": {"a": 7, "b": {"type": "apiKey", "in": "body", "name": "n"}, "c": {"type": "http", "scheme": 1},
			"d": {"type": "oauth2", "flows": {"authorizationCode": {"tokenUrl": "t"}}}}}`)},
	{Name: "secured", Interface: "a2a", Skills: []string{"x"}, Document: jsontext.Value(`{"name": "Secured", "protocolVersion": "0.3.0",
		"security": [{"key": [], "login": ["read"]}], "securitySchemes": {
			"key": {"type": "apiKey", "in": "header", "name": "X-Key"}, "tls": {"mtlsSecurityScheme": {}},
			"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}, "id": {"type": "openIdConnect", "openIdConnectUrl": "https://id.example"},
			"login": {"type": "oauth2", "flows": {"deviceCode": {"tokenUrl": "t"}, "clientCredentials": {"tokenUrl": "t"}}}}}`)},
}

func TestRealClients(t *testing.T) {
	python := peertest.Python(t, "sm_bridge", "a2a", "mcp", "httpx")
	t.Run("odd agents", func(t *testing.T) { (&audience{t: t, python: python}).run(oddAgents) })
	t.Run("and the corpus", func(t *testing.T) { (&audience{t: t, python: python}).run(slices.Concat(oddAgents, logtest.Corpus(t))) })
}

// An audience is a registry, and the clients that read it.
type audience struct {
	*nodetest.Registry
	t      *testing.T
	python string
}

func (a *audience) run(agents []logtest.Agent) {
	a.Registry = nodetest.Start(a.t, func(r *nodetest.Registry) { r.Config.PollInterval = time.Hour })
	feeds := a.subscribe(agents)
	pull := a.client("bridge")
	a.checkBridge(pull, len(agents))

	nodetest.Withdraw(feeds[0], "only")
	nodetest.Withdraw(feeds[2], "old")
	for _, f := range []*feedtest.Feed{feeds[0], feeds[2]} {
		_, err := a.Push(f.Page(feed.NoSeq, 100))
		a.Must(err)
	}
	a.Must(a.Call(http.MethodPost, "/v1/blocks", map[string]string{"target": feeds[1].ID()}, nil))
	a.checkBridge(pull, len(agents)-2)
	a.checkBridge(a.client("bridge"), len(agents)-2) // one that starts after the erasure
	a.checkCards(feeds[6].ID())
	a.checkTools(feeds[1].ID(), feeds[2].ID(), feeds[3].ID())
}

// subscribe serves a feed for each agent. The operator gives those that speak A2A an endpoint.
func (a *audience) subscribe(agents []logtest.Agent) (feeds []*feedtest.Feed) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	a.t.Cleanup(server.Close)
	var batch []resource.Subscription
	for i, agent := range agents {
		f, digest, path := feedtest.New(agent.Name), "sha256:aa", fmt.Sprint("/", i)
		if agent.Document != nil {
			digest = f.AddDocument(agent.Document)
		}
		for _, name := range agent.Skills {
			f.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: name, Interface: &agent.Interface, FactsHash: digest})
		}
		mux.Handle(path+"/", http.StripPrefix(path, f))
		feeds, batch = append(feeds, f), append(batch, resource.Subscription{URL: server.URL + path + "/feed", FeedID: f.ID()})
		if agent.Interface == "a2a" && i < len(oddAgents) {
			batch[i].Endpoint = "https://agent.example/a2a"
		}
	}
	a.Must(a.Call(http.MethodPost, "/v1/feeds/batch", map[string]any{"feeds": batch}, nil))
	for _, f := range feeds {
		a.AwaitTip(f)
	}
	return feeds
}

// A client sends its input, if any, and returns the next line of the script's output.
type client func(input string, last bool, output any)

func (a *audience) client(name string) client {
	cmd := exec.CommandContext(a.t.Context(), a.python, filepath.Join(peertest.Root(a.t), "testdata/interop/clients.py"), name, a.URL)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	in, err := cmd.StdinPipe()
	a.Must(err)
	out, err := cmd.StdoutPipe()
	a.Must(err)
	a.Must(cmd.Start())
	a.t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	lines := bufio.NewReader(out)
	return func(input string, last bool, output any) {
		a.t.Helper()
		if _, _ = io.WriteString(in, input); last { // a script that has ended is noticed below
			_ = in.Close()
		}
		line, err := lines.ReadBytes('\n')
		if err != nil {
			a.t.Fatalf("the %s client failed: %v\n%s", name, cmd.Wait(), &stderr)
		}
		a.Must(json.Unmarshal(line, output))
	}
}

// checkBridge holds the puller's records to the digests in the signed log.
func (a *audience) checkBridge(pull client, agents int) {
	a.t.Helper()
	var pulled map[string]jsontext.Value
	pull("\n", false, &pulled)
	_, fold := a.Log()
	if len(pulled) != agents || len(fold) != agents {
		a.t.Errorf("sm-bridge holds %d agents and the log %d, want %d", len(pulled), len(fold), agents)
	}
	for id, record := range pulled {
		canonical, err := feed.Canonical(record)
		a.Must(err)
		if feed.Digest(canonical) != fold[id].FactsHash {
			a.t.Fatalf("sm-bridge holds a record that the log does not commit to: %s", canonical)
		}
	}
}

func (a *audience) checkCards(secured string) {
	var cards map[string]map[string][]string
	a.client("cards")("", true, &cards)
	_, fold := a.Log()
	for id := range fold {
		var skills []string
		if record, _ := a.Record(id); record.HasCard() {
			skills = slices.Sorted(maps.Keys(record.Metadata.Basis.Capabilities))
		}
		if diff := cmp.Diff(skills, cards[id]["skills"]); diff != "" {
			a.t.Errorf("the card of %s:\n%s", id, diff)
		}
	}
	a.t.Logf("%d agents, %d cards", len(fold), len(cards))
	want := "bearer:http_auth_security_scheme id:open_id_connect_security_scheme key:api_key_security_scheme login:oauth2_security_scheme tls:mtls_security_scheme"
	if got := strings.Join(cards[secured]["schemes"], " "); got != want {
		a.t.Errorf("the schemes are %s", got)
	}
}

func (a *audience) checkTools(blocked, changed, bare string) {
	if !nodetest.Eventually(func() bool {
		var status struct {
			Backlog map[string]int64 `json:"backlog"`
		}
		a.Must(a.Call(http.MethodGet, "/v1/status", nil, &status))
		return status.Backlog["search"] == 0
	}) {
		a.t.Fatal("search does not catch up")
	}
	type agent struct {
		ID           string `json:"agent_id"`
		Reason       string `json:"reason"`
		Capabilities []struct {
			Name string `json:"name"`
		} `json:"capabilities"`
	}
	calls := fmt.Sprintf(`[["search_agents", {"query": "I need zeppelins or llamas"}], ["get_agent", {"agent": %q}],
		["get_agent", {"agent": %q}], ["read_changes", {"since": %d}]]`, bare, blocked, a.Site.Log.Seq()-1)
	call := a.client("mcp")
	for _, input := range []string{calls, ""} {
		var got struct {
			Tools   []string `json:"tools"`
			Results []*struct {
				agent
				Agents  []agent `json:"agents"`
				Changes []agent `json:"changes"`
			} `json:"results"`
		}
		call(input, true, &got)
		r := got.Results
		saw := fmt.Sprint(got.Tools, r[0].Agents, r[1].agent, r[2], r[3].Changes)
		want := fmt.Sprintf("[get_agent read_changes search_agents] [{%s  [{count-llamas}]} {%s  [{kept}]}] {%[1]s  [{count-llamas}]} <nil> [{%[3]s blocked []}]", bare, changed, blocked)
		if saw != want {
			a.t.Errorf("the client saw\n%s, want\n%s", saw, want)
		}
	}
}
