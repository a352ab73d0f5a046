package nanda

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/internal/changelog/logtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
	"verifeed/web/webtest"
)

var (
	babel = logtest.Agent{
		Name: "babel", Interface: "a2a", Skills: []string{"translate", "undescribed"}, Settings: registry.Settings{Alias: "babel"},
		Document: jsontext.Value(`{"name": "Babel", "description": "Speaks in tongues", "url": "https://babel.example/a2a", "version": "2",
			"protocolVersion": "0.2.1", "preferredTransport": "REST", "capabilities": {"streaming": true, "ownIdea": 1},
			"provider": {"organization": "Tower", "url": "https://tower.example"},
			"skills": [{"id": "translate", "description": "Translates documents", "tags": ["text", "language"]}, {"id": "withdrawn"}]}`),
	}
	printer = logtest.Described("Printer", capability.Skill{ID: "print", Description: "Prints documents on paper", Tags: []string{"text"}})
	bare    = logtest.Agent{Name: "bare", Interface: "a2a", Skills: []string{"wait"}, Settings: registry.Settings{Endpoint: "https://bare.example"}}

	babelName, printerName, bareName = short("babel"), short("Printer"), short("bare")
)

func short(name string) string { return feed.ShortName(logtest.ID(name)) }

func start(t *testing.T) *webtest.Server {
	s := webtest.Start(t, Mount)
	s.Put(babel, printer, bare)
	return s
}

func TestTheIndexsCallBacks(t *testing.T) {
	s := start(t)
	urn := "urn:air:registry.example:agent:" + babelName
	for _, name := range []string{logtest.ID("babel"), babelName, "Babel", urn, url.QueryEscape(urn), "urn:air:Registry.Example:agent:babel"} {
		s.Expect("/agents/"+name, "", 200, fmt.Sprintf(`{"identifier": %q, "displayName": "Babel", "type": %q, "mediaType": %[2]q,
			"url": "https://registry.example/cards/%s.json", "tags": ["text", "language"], "capabilities": ["translate", "undescribed"],
			"version": "2", "metadata": {"did": "did:key:%[3]s"}}`, urn, typeCard, babelName))
		s.Expect("/cards/"+name+".json", "", 200, `{"name": "Babel"}`)
		s.Expect("/nanda/resolve?agent="+name, "", 200, `{"label": "Babel"}`)
	}
	s.Expect("/agents/search?q=who+can+print+my+documents", "", 200, `{"specVersion": "1.0", "host": null, "entries": [
		{"mediaType": "application/json", "url": "https://registry.example/nanda/resolve?agent=`+printerName+`", "description": null}, {"displayName": "Babel"}]}`)
	s.Expect("/agents/search?q=xylophone", "", 200, `{"specVersion": "1.0", "entries": []}`)
	s.Expect("/agents/search?q="+strings.Repeat("x", 5000), "", 400, `{"entries": null}`)
	s.Put(logtest.Agent{Name: "bare"})
	for _, path := range []string{"/agents/nobody", "/agents/" + bareName, "/agents/urn:air:other.example:agent:babel", "/cards/babel", "/cards/" + printerName + ".json", "/cards/" + bareName + ".json"} {
		s.Expect(path, "", 404, `{"identifier": null}`)
	}
}

func TestCards(t *testing.T) {
	s := start(t)
	s.Expect("/cards/babel.json", "", 200, `{"url": "https://babel.example/a2a", "protocolVersion": "0.2.1", "preferredTransport": "HTTP+JSON",
		"supportedInterfaces": [{"url": "https://babel.example/a2a", "protocolBinding": "HTTP+JSON", "protocolVersion": "0.2.1"}],
		"capabilities": {"streaming": true, "ownIdea": null}, "provider": {"organization": "Tower", "url": "https://tower.example"},
		"skills": [{"id": "translate", "name": "translate", "tags": ["text", "language"]}, {"id": "undescribed", "description": "Speaks in tongues"}]}`)
	s.Expect("/cards/"+bareName+".json", "", 200, fmt.Sprintf(`{"name": %q, "description": %[1]q, "version": "0", "provider": null, "capabilities": {},
		"protocolVersion": "0.3.0", "preferredTransport": "JSONRPC", "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
		"securitySchemes": null, "skills": [{"id": "wait", "name": "wait", "description": "wait", "tags": ["a2a"]}]}`, bareName))

	mixed := bare.Record(t)
	mixed.Skills = append(mixed.Skills, capability.Skill{ID: "tool"})
	mixed.Metadata.Basis.Capabilities["tool"] = capability.Offer{Interface: "mcp"}
	if skills := newCard(mixed).Skills; len(skills) != 1 {
		t.Errorf("a card offers what A2A cannot call: %v", skills)
	}
}

func TestAnswersFitWhatTheIndexReads(t *testing.T) {
	s := webtest.Start(t, Mount)
	var agents []logtest.Agent
	for i := range 12 {
		a := logtest.Agent{Name: fmt.Sprint(i), Document: map[string]any{"label": strings.Repeat("😀", 255)}}
		for j := range 60 {
			a.Skills = append(a.Skills, fmt.Sprint("large ", j, strings.Repeat("😀", 240)))
		}
		agents = append(agents, a)
	}
	s.Put(agents...)
	for path, first := range map[string]string{"/.well-known/ai-catalog.json": typeRegistry, "/.well-known/ard.json": typeRegistry, "/agents/search?q=large": typeRecord} {
		_, answer := s.Do(path, "")
		var got struct {
			SpecVersion string            `json:"specVersion"`
			Host        map[string]string `json:"host"`
			Entries     []entry           `json:"entries"`
		}
		if err := json.Unmarshal(answer, &got, json.RejectUnknownMembers(true)); err != nil {
			t.Fatal(err)
		}
		if len(answer) > indexBytes || len(answer) < indexBytes*3/4 || got.Entries[0].MediaType != first || got.Entries[1].DisplayName != strings.Repeat("😀", 127) {
			t.Errorf("%s has %d bytes: %.400s", path, len(answer), answer)
		}
	}
}

func TestLargeAgentsDoNotCrowdOthersOutOfTheIndexsTen(t *testing.T) {
	s := webtest.Start(t, Mount)
	var agents []logtest.Agent
	for i := range indexEntries {
		a := logtest.Agent{Name: fmt.Sprint(i), Document: map[string]any{"label": "Large", "description": strings.Repeat("\x01", 2000)}}
		for j := range 60 {
			a.Skills = append(a.Skills, fmt.Sprint(j, strings.Repeat("😀", 240)))
		}
		agents = append(agents, a)
	}
	// This one ranks first, and its record alone fills a page of the directory.
	huge := logtest.Agent{Name: "huge", Document: map[string]any{"description": strings.Repeat("😀", 2000)}, Settings: registry.Settings{Alias: "large"}}
	for j := range 530 {
		huge.Skills = append(huge.Skills, fmt.Sprint(j))
	}
	s.Put(append(agents, huge)...)
	s.Expect("/agents/search?q=large", "", 200, `{"entries": [`+strings.Repeat("{},", indexEntries-1)+`{}]}`)
}

func TestARD(t *testing.T) {
	s := start(t)
	const search, explore, refused = "/api/ard/search", "/api/ard/explore", `{"errorCode": "INVALID_ARGUMENT"}`
	s.Expect(search, `{"query": {"text": "print documents"}, "federation": "none", "pageSize": 1}`, 200,
		`{"results": [{"displayName": "Printer", "source": "https://registry.example/api/ard"}], "pageToken": "8589934593"}`)
	s.Expect(search, `{"query": {"text": "print documents"}, "pageSize": 1000, "pageToken": "8589934593"}`, 200, `{"results": [{"displayName": "Babel"}], "pageToken": null}`)
	s.Expect(search, `{"query": {"text": "babel"}}`, 200, `{"results": [{"score": 100}]}`)
	for filter, want := range map[string]string{
		`{"type": "application/json"}`: `[{"displayName": "Printer"}]`,
		`{"tags": ["language", "other"], "capabilities": "undescribed", "publisher": "registry.example"}`: `[{"displayName": "Babel"}]`,
		`{"tags": "language", "capabilities": "print"}`:                                                   `[]`,
		`{"type": "text/html"}`:            `[]`,
		`{"publisher": ["other.example"]}`: `[]`,
	} {
		s.Expect(search, `{"query": {"text": "documents", "filter": `+filter+`}}`, 200, `{"results": `+want+`}`)
	}
	for _, body := range []string{
		`{`, `[]`, `{}`, `{"query": "text"}`, `{"query": {"text": "x"}, "pageSize": -1}`, `{"query": {"text": "x"}, "pageToken": "z"}`,
		`{"query": {"text": "x", "filter": {"colour": "red"}}}`, `{"query": {"text": "x", "filter": {"tags": 1}}}`,
	} {
		s.Expect(search, body, 400, refused)
	}
	s.Expect(search, strings.Repeat(" ", maxARDBody+1), 413, refused)

	s.Expect(explore, `{"resultType": {"facets": [{"field": "type"}, {"field": "tags", "minCount": 2}, {"field": "capabilities", "limit": 1}, {"field": "publisher"}]}}`, 200,
		`{"resultType": "facets", "facets": {
			"type": {"buckets": [{"value": "`+typeCard+`", "count": 2}, {"value": "application/json", "count": 1}], "otherCount": null},
			"tags": {"buckets": [{"value": "text", "count": 2}], "otherCount": 1},
			"capabilities": {"buckets": [{"value": "print", "count": 1}], "otherCount": 3},
			"publisher": {"buckets": [{"value": "registry.example", "count": 3}]}}}`)
	s.Expect(explore, `{"query": {"text": "paper"}, "resultType": {"facets": [{"field": "tags"}]}}`, 200, `{"facets": {"tags": {"buckets": [{"value": "text", "count": 1}]}}}`)
	s.Expect(explore, `{}`, 400, refused)

	s.Expect("/api/ard/agents?pageSize=2", "", 200, `{"items": [{"displayName": "Babel"}, {"displayName": "Printer"}], "total": 3, "pageToken": "2"}`)
	s.Expect("/api/ard/agents?pageToken=2", "", 200, `{"items": [{"displayName": "`+bareName+`"}], "pageToken": null}`)
	s.Expect("/api/ard/agents?filter=type", "", 400, refused)
}

func TestBridge(t *testing.T) {
	s := start(t)
	s.Expect("/.well-known/nanda.json", "", 200, fmt.Sprintf(`{"registry_id": "registry.example", "registry_did": %q, "feed_id": %[1]q,
		"feed_url": "https://registry.example/feed", "deltas_url": "https://registry.example/nanda/deltas"}`, s.Site.Log.Key().FeedID))
	s.Expect("/nanda/resolve?agent=@babel", "", 200, `{"label": "Babel"}`)
	s.Expect("/nanda/resolve?agent=@registry.example/babel", "", 200, `{"label": "Babel"}`)
	s.Expect("/nanda/resolve?agent=@other.example/babel", "", 404, `{"label": null}`)
	s.Expect("/nanda/deltas", "", 200, `{"next_seq": 3, "deltas": [{"seq": 1, "action": "upsert", "agent": {"label": "Babel"}}, {"seq": 2}, {"seq": 3}]}`)
	first, err := s.Site.Log.Page(t.Context(), feed.NoSeq, 1)
	page, _ := feed.ParsePage(first.JSON)
	issued, _ := time.Parse(time.RFC3339, page.Entries[0].IssuedAt)
	if err != nil || issued.IsZero() {
		t.Fatal(issued, err)
	}
	s.Expect("/nanda/deltas", "", 200, `{"deltas": [{"recorded_at": "`+issued.Format(time.RFC3339Nano)+`"}, {}, {}]}`)

	s.Block("babel")
	s.Expect("/nanda/deltas?since=0", "", 200, `{"next_seq": 4, "deltas": [{"seq": 2}, {"seq": 3},
		{"seq": 4, "action": "delete", "agent": {"id": "did:key:`+babelName+`", "label": "`+babelName+`", "skills": [{"id": ""}], "metadata": {"x_verifeed": null}}}]}`)
	s.Expect("/nanda/deltas?since=4", "", 200, `{"next_seq": 4, "deltas": []}`)
	s.Expect("/nanda/index?limit=1", "", 200, `{"registry_id": "registry.example", "total_count": 2, "agents": [{"label": "Printer"}]}`)
	s.Expect("/nanda/index?offset=1", "", 200, `{"agents": [{"label": "`+bareName+`"}]}`)
	s.Expect("/nanda/index?offset=2", "", 200, `{"agents": [], "total_count": 2}`)
	for _, path := range []string{"/nanda/index?limit=501", "/nanda/index?limit=0", "/nanda/index?offset=-1", "/nanda/deltas?since=x", "/nanda/resolve"} {
		s.Expect(path, "", 400, `{"code": null}`)
	}
}

func TestLongAnswersAreSentWholeInParts(t *testing.T) {
	s := webtest.Start(t, Mount)
	agents := make([]logtest.Agent, 250)
	for i := range agents {
		agents[i] = logtest.Described(fmt.Sprint(i), capability.Skill{ID: "x", Description: strings.Repeat("x", 2000)})
	}
	s.Put(agents...)
	rows := func(n int) string { return "[" + strings.Repeat("{},", n-1) + "{}]" }
	s.Expect("/nanda/deltas", "", 200, `{"next_seq": 250, "deltas": `+rows(250)+`}`)
	s.Expect("/nanda/index?limit=230&offset=5", "", 200, `{"agents": `+rows(230)+`}`)
}

func TestAnAgentWhoseRecordAMirrorLacksIsLeftOut(t *testing.T) {
	s := webtest.Start(t, Mount)
	s.PutLate(babel)
	s.Put(printer)
	s.Expect("/agents/"+babelName, "", 404, `{}`)
	s.Expect("/nanda/index", "", 200, `{"agents": [{"label": "Printer"}]}`)
	s.Expect("/nanda/deltas", "", 200, `{"deltas": [{"seq": 1, "action": "delete"}, {"seq": 2}]}`)
	s.Expect("/api/ard/agents", "", 200, `{"items": [{"displayName": "Printer"}]}`)
	s.Expect("/.well-known/ard.json", "", 200, `{"entries": [{"url": "https://registry.example/api/ard"}, {"displayName": "Printer"}]}`)
}

func FuzzAnyDocumentGivesACard(f *testing.F) {
	f.Add([]byte(babel.Document.(jsontext.Value)))
	f.Add([]byte(`{"protocolVersion": "1.0", "name": " ", "securityRequirements": [{"schemes": {"a": {}}}], "securitySchemes": {"a": {"type": "mutualTLS"}}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		canonical, err := feed.Canonical(document)
		if err != nil {
			return
		}
		a := bare
		a.Document = jsontext.Value(canonical)
		c := newCard(a.Record(t))
		if _, err := json.Marshal(c); err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{c.Name, c.Description, c.Version, c.ProtocolVersion, c.PreferredTransport, c.DefaultInputModes[0], c.Skills[0].Name, c.Skills[0].Description, c.Skills[0].Tags[0]} {
			if strings.TrimSpace(text) == "" {
				t.Fatalf("a required field is blank in %+v", c)
			}
		}
	})
}
