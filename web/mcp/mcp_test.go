package mcp

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"verifeed/internal/changelog/logtest"
	"verifeed/profiles/capability"
	"verifeed/web/webtest"
)

// proxy sends the public Host, as a reverse proxy on the registry's machine does.
type proxy struct{}

func (proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = "registry.example"
	return http.DefaultTransport.RoundTrip(r)
}

func TestTools(t *testing.T) {
	s := webtest.Start(t, Mount)
	var skills []capability.Skill
	for i := range 7 {
		skills = append(skills, capability.Skill{ID: fmt.Sprint("tool-", i), Description: strings.Repeat("word ", 100)})
	}
	s.Put(logtest.Described("Kit", skills...), logtest.Described("Gone", skills[0]), logtest.Agent{Name: "Gone"})
	s.Settle()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: s.URL + "/mcp", HTTPClient: &http.Client{Transport: proxy{}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	call := func(tool string, arguments map[string]any, out any) (refusal string) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			t.Fatal(err)
		}
		text := result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			return text
		}
		if err := json.Unmarshal([]byte(text), out); err != nil {
			t.Fatal(err)
		}
		return ""
	}

	var found searchOutput
	call("search_agents", map[string]any{"query": "6"}, &found)
	if a := found.Agents; len(a) != 1 || a[0].Capabilities[0].Name != "tool-6" || a[0].More != 2 || len(a[0].Capabilities[0].Description) != briefText {
		t.Errorf("found %+v", found)
	}
	var whole agent
	if call("get_agent", map[string]any{"agent": logtest.ID("Kit")}, &whole); len(whole.Capabilities) != 7 || len(whole.Capabilities[0].Description) != 500 {
		t.Errorf("got %+v", whole)
	}
	var first, rest changesOutput
	call("read_changes", map[string]any{"limit": 1}, &first)
	call("read_changes", map[string]any{"since": first.Next}, &rest)
	if len(first.Changes) != 1 || first.HeadSeq != 2 || len(rest.Changes) != 2 || rest.Next != 2 || rest.Changes[1].Reason != "no-capabilities" {
		t.Errorf("read %+v and then %+v", first, rest)
	}
	for want, refusal := range map[string]string{
		"deregistered": call("get_agent", map[string]any{"agent": logtest.ID("Gone")}, nil),
		"from 1 to 50": call("search_agents", map[string]any{"query": "x", "limit": 51}, nil),
		"colour":       call("search_agents", map[string]any{"query": "x", "colour": "red"}, nil),
		"since":        call("read_changes", map[string]any{"since": -2}, nil),
	} {
		if !strings.Contains(refusal, want) {
			t.Errorf("the refusal %q does not say %q", refusal, want)
		}
	}
}

func TestABatchIsRefused(t *testing.T) {
	s := webtest.Start(t, Mount)
	request, _ := http.NewRequest(http.MethodPost, s.URL+"/mcp", strings.NewReader(` [{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}]`))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("a batch gets %s", response.Status)
	}
}
