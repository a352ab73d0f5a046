package api_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/internal/changelog/logtest"
	"verifeed/profiles/capability"
	"verifeed/web"
	"verifeed/web/api"
	"verifeed/web/webtest"
)

func mount(site *web.Site) { api.Mount(site, new(api.Health), nil) }

func tagged(name, description string) logtest.Agent {
	return logtest.Described(name, capability.Skill{ID: "act", Description: description, Tags: []string{"Office"}}, capability.Skill{ID: "rest"})
}

func TestAgentsAreSearchedAndFiltered(t *testing.T) {
	s := webtest.Start(t, mount)
	s.Expect("/v1/agents?q=pdf", "", 200, `{"items": [], "total": 0}`)
	s.Put(tagged("One", "Prints a PDF"), tagged("Two", "Converts a PDF to Markdown"), tagged("Three", "Makes tea"))
	s.Expect("/v1/agents?limit=1&q=turn+a+pdf+into+markdown", "", 200,
		`{"items": [{"record": {"label": "Two"}, "match": {"capabilities": ["act"]}}], "total": 2, "next": "8589934593", "as_of": {"seq": 2}}`)
	s.Expect("/v1/agents?cursor=8589934593&q=turn+a+pdf+into+markdown", "", 200, `{"items": [{"record": {"label": "One"}}], "next": ""}`)
	s.Expect("/v1/agents?q=pdf&cursor=2147483647", "", 200, `{"items": [], "next": ""}`)
	s.Expect("/v1/agents?q=tea&capability=act&interface=mcp&tag=office", "", 200, `{"total": 1}`)
	s.Expect("/v1/agents?q=tea&capability=rest", "", 200, `{"total": 0}`)
	s.Expect("/v1/agents?q=+&limit=1", "", 200, `{"items": [{"match": null}], "total": 3}`)
	urn := s.Directory.URN(logtest.ID("Three"))
	s.Expect("/v1/agents?q="+urn, "", 200, `{"items": [{"record": {"label": "Three"}, "match": {"score": 1}}]}`)
	s.Expect("/v1/agents/"+urn, "", 200, `{"record": {"label": "Three"}}`)
	for _, query := range []string{"tags=office", "q=pdf&cursor=-1", "q=" + strings.Repeat("x", 4097)} {
		s.Expect("/v1/agents?"+query, "", 400, `{"code": "bad_parameter"}`)
	}
}

func TestPagingByTagMissesNobodyWhenAnAgentLeaves(t *testing.T) {
	s := webtest.Start(t, mount)
	s.Put(tagged("One", ""), tagged("Two", ""), tagged("Three", ""))
	s.Expect("/v1/agents?tag=office&limit=1", "", 200, `{"items": [{"record": {"label": "One"}}], "next": "1"}`)
	s.Put(logtest.Agent{Name: "One"})
	s.Expect("/v1/agents?tag=office&cursor=1", "", 200, `{"items": [{"record": {"label": "Two"}}, {"record": {"label": "Three"}}], "next": ""}`)
}

func TestPagingASearchNeitherSkipsNorRepeatsWhenOthersComeAndGo(t *testing.T) {
	for name, change := range map[string]logtest.Agent{
		"an earlier one leaves": {Name: "One"}, "the last one shown leaves": {Name: "Two"}, "a better one comes": tagged("Tea", ""),
	} {
		t.Run(name, func(t *testing.T) {
			s := webtest.Start(t, mount)
			s.Put(tagged("One", "Makes tea"), tagged("Two", "Makes tea"), tagged("Three", "Makes tea"))
			var first api.Agents
			if _, answer := s.Do("/v1/agents?q=tea&limit=2", ""); json.Unmarshal(answer, &first) != nil {
				t.Fatalf("%s", answer)
			}
			s.Put(change)
			s.Expect("/v1/agents?q=tea&cursor="+first.Next, "", 200, `{"items": [{"record": {"label": "Three"}}], "next": ""}`)
		})
	}
}

// BenchmarkAgents times requests over loopback HTTP, one at a time, with 100,000 agents listed.
func BenchmarkAgents(b *testing.B) {
	const agents = 100_000
	s := webtest.Start(b, mount)
	s.PutFleet(agents)
	s.Settle()
	random := rand.New(rand.NewPCG(3, 4))
	var sentences []string
	for _, a := range logtest.Corpus(b) {
		sentences = append(sentences, "I need an agent that can "+capability.Clip(a.Record(b).Skills[0].Description, 100))
	}
	common := strings.Fields("get list create search use return data file id specific information retrieve update user name new all tool details project api text content model")
	search := func(limit int, text string) string {
		return fmt.Sprintf("/v1/agents?limit=%d&q=%s", limit, url.QueryEscape(text))
	}
	for _, kind := range []struct {
		name string
		path func() string
	}{
		{"resolve", func() string { return "/v1/agents/" + logtest.ID(logtest.FleetName(random.IntN(agents))) }},
		{"sentence", func() string { return search(10, sentences[random.IntN(len(sentences))]) }},
		{"common-word", func() string { return search(10, common[random.IntN(len(common))]) }},
		{"common-word-100-results", func() string { return search(100, common[random.IntN(len(common))]) }},
		{"24-common-words", func() string { return search(10, strings.Join(common, " ")) + "&interface=mcp" }},
	} {
		b.Run(kind.name, func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				path := kind.path()
				began := time.Now()
				status, answer := s.Do(path, "")
				if took = append(took, time.Since(began)); status != 200 {
					b.Fatalf("%s: %s", path, answer)
				}
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
