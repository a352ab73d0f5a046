package registry_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gowebpki/jcs"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/peertest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// An agent folds its own feed as it signs it.
type agent struct {
	*feedtest.Feed
	capability.State
}

func newAgent() *agent { return &agent{Feed: feedtest.New("agent")} }

func (a *agent) say(payload any) { must(0, a.Apply(new(a.Append(payload)))) }

// announce names a document that is not in hand if document is nil.
func (a *agent) announce(name, iface string, document any) {
	digest := feed.Digest(nil)
	if document != nil {
		digest = a.AddDocument(document)
	}
	a.say(must(capability.Announce(name, iface, digest)))
}

func (a *agent) record(settings registry.Settings) *registry.Record {
	return registry.NewRecord(a.ID(), &a.State, func(digest string) *capability.Facts {
		if document := a.Document(digest); document != nil {
			return capability.ReadFacts(document)
		}
		return nil
	}, settings)
}

func TestABareRecordInventsNothing(t *testing.T) {
	a := newAgent()
	a.announce("a", "mcp", nil)
	want := fmt.Sprintf(`{"agent_name":%[2]q,"capabilities":{"authentication":{"methods":[]},"modalities":[]},"description":"",`+
		`"endpoints":{"static":[]},"id":%[1]q,"label":%[2]q,"metadata":{"x_verifeed":{"capabilities":{"a":{"facts_hash":%[3]q,"interface":"mcp"}},`+
		`"source":{"entry_hash":%[4]q,"seq":0}}},"provider":{"name":"","url":%[1]q},`+
		`"skills":[{"description":"","id":"a","inputModes":[],"outputModes":[]}],"version":""}`,
		a.ID(), feed.ShortName(a.ID()), feed.Digest(nil), a.Tip().Hash)
	if got := must(feed.Marshal(a.record(registry.Settings{}))); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheLatestDescribedCapabilityLeads(t *testing.T) {
	a := newAgent()
	first, second := object{"name": "first", "description": "1"}, object{"name": "second", "description": "2"}
	expect := func(label, skills string) {
		t.Helper()
		r, got := a.record(registry.Settings{}), ""
		for _, skill := range r.Skills {
			got += skill.ID + skill.Description
		}
		if r.Label != label || got != skills {
			t.Errorf("got %s with %s, want %s with %s", r.Label, got, label, skills)
		}
	}
	a.announce("😀", "", first)
	a.announce("\uffff", "", second)
	a.announce("Z", "", nil)
	expect("second", "Z\uffff2😀1")
	a.announce("😀", "", first)
	expect("first", "Z\uffff2😀1")
	a.say(capability.Withdraw("😀", ""))
	expect("second", "Z\uffff2")
	a.announce("a", "", first)
	a.State = capability.Restore(a.Tip(), must(feed.Marshal(a.Snapshot())))
	expect("second", "Za1\uffff2")
}

func TestTheEndpointIsTheOperatorsThenTheDocumentsThenAnInterface(t *testing.T) {
	for _, c := range []struct{ operator, document, iface, want string }{
		{"https://o.example", "https://d.example", "https://i.example", "https://o.example"},
		{"", "https://d.example", "https://i.example", "https://d.example"},
		{"", "https://user@d.example", "https://i.example", "https://i.example"},
		{"", "https://d.example/" + strings.Repeat("x", 2048), "javascript:x", ""},
	} {
		a := newAgent()
		a.say(must(capability.Locate("https://agent.example/feed")))
		a.announce("a", c.iface, object{"url": c.document})
		r := a.record(registry.Settings{Endpoint: c.operator, Alias: "alias"})
		if basis := r.Metadata.Basis; r.Endpoint() != c.want || basis.FeedURL != "https://agent.example/feed" || basis.Alias != "alias" {
			t.Errorf("%.80v: got %q", c, r.Endpoint())
		}
	}
}

// checkRecord holds a record to what its readers rely on.
func checkRecord(t *testing.T, r *registry.Record) {
	t.Helper()
	data := must(feed.Marshal(r))
	if again := must(feed.Marshal(must(registry.ParseRecord(data)))); !bytes.Equal(again, data) || !bytes.Equal(must(jcs.Transform(data)), data) {
		t.Fatalf("written %s\nread    %s", data, again)
	}
	for _, url := range []string{r.Endpoint(), r.DocumentationURL, strings.TrimPrefix(r.Provider.URL, r.ID)} {
		if url != "" && !capability.IsEndpoint(url) {
			t.Fatalf("it publishes %q", url)
		}
	}
}

// FuzzDocument takes any bytes as a document and as a snapshot, all the way to a record.
func FuzzDocument(f *testing.F) {
	f.Add([]byte(`{"name":"n","url":"https://a.example","protocolVersion":"1","capabilities":{"a":null},"security":[{}],"securitySchemes":{},` +
		`"defaultInputModes":["t"],"supportedInterfaces":[{"url":"http://b"}],"skills":[{"id":"a","tags":["t",1],"description":"\u2028"}]}`))
	f.Add([]byte("\uFEFF" + `{"agent_name":1,"provider":{"url":"x"},"endpoints":{"static":[null]},"capabilities":{"modalities":[""],"authentication":{"methods":["m"]}}}`))
	f.Add([]byte(`{"a":{"interface":"https://a.example","facts_hash":"sha256:aa"},"😀":null}`))
	f.Add([]byte(`{"protocolVersion":"1","security":` + strings.Repeat("[", 63) + strings.Repeat("]", 63) + `}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		canonical, err := feed.Canonical(bytes.TrimPrefix(data, []byte("\uFEFF")))
		kept, refusal := feedhttp.CheckDocument(data, feed.Digest(canonical), math.MaxInt)
		if (err == nil) != (refusal == nil) || !bytes.Equal(kept, canonical) {
			t.Fatalf("%v, but %v", err, refusal)
		}
		if err != nil {
			return
		}
		state := capability.Restore(feed.Position{}, canonical)
		if state.Capabilities == nil {
			state.Capabilities = map[string]capability.Capability{}
		}
		state.Capabilities["a"] = capability.Capability{Offer: capability.Offer{FactsHash: feed.Digest(canonical)}}
		facts := capability.ReadFacts(canonical)
		checkRecord(t, registry.NewRecord("did:key:z6Mk", &state, func(string) *capability.Facts { return facts }, registry.Settings{}))
	})
}

func corpusLines(t testing.TB, name string) [][]byte {
	return slices.Collect(bytes.Lines(must(os.ReadFile(filepath.Join(peertest.Corpus(t), name)))))
}

func TestEveryCardInTheCorpusIsRead(t *testing.T) {
	for _, line := range corpusLines(t, "a2a-cards.jsonl") {
		var card struct {
			Name   string             `json:"name"`
			URL    string             `json:"url"`
			Skills []capability.Skill `json:"skills"`
		}
		must(0, json.Unmarshal(line, &card))
		a := newAgent()
		for _, skill := range card.Skills {
			a.announce(skill.ID, "a2a", jsontext.Value(line))
		}
		r := a.record(registry.Settings{})
		checkRecord(t, r)
		if r.Label != card.Name || r.Metadata.Basis.A2A == nil || r.Endpoint() == "" || len(r.Skills) != len(card.Skills) {
			t.Errorf("%s at %q: got %q at %q, with %d skills", card.Name, card.URL, r.Label, r.Endpoint(), len(r.Skills))
		}
		for _, want := range card.Skills {
			if !slices.ContainsFunc(r.Skills, func(s capability.Skill) bool {
				return s.ID == want.ID && s.Name == want.Name && s.Description == capability.Clip(want.Description, capability.MaxDescription)
			}) {
				t.Errorf("%s: skill %s is misread", card.Name, want.ID)
			}
		}
	}
}

// BenchmarkCard takes the corpus's cards through each step, and reports how many times SHA-256 of the card it costs.
func BenchmarkCard(b *testing.B) {
	type card struct {
		sent, canonical []byte
		digest          string
		facts           *capability.Facts
		state           capability.State
	}
	var cards []card
	for _, line := range corpusLines(b, "a2a-cards.jsonl") {
		a, canonical := newAgent(), must(feed.Canonical(line))
		facts := capability.ReadFacts(canonical)
		for _, skill := range facts.Skills[:min(5, len(facts.Skills))] {
			a.announce(skill.ID, "a2a", jsontext.Value(line))
		}
		cards = append(cards, card{line, canonical, feed.Digest(canonical), facts, a.State})
	}
	timed := func(op func(*card)) float64 {
		start := time.Now()
		for i := range cards {
			op(&cards[i])
		}
		return float64(time.Since(start)) / float64(len(cards))
	}
	for _, step := range []struct {
		name string
		op   func(*card)
	}{
		{"check", func(c *card) { must(feedhttp.CheckDocument(c.sent, c.digest, feedhttp.MaxDocumentSize)) }},
		{"check-canonical", func(c *card) { must(feedhttp.CheckDocument(c.canonical, c.digest, feedhttp.MaxDocumentSize)) }},
		{"read", func(c *card) { capability.ReadFacts(c.canonical) }},
		{"record", func(c *card) {
			must(feed.Marshal(registry.NewRecord("did:key:z6Mk", &c.state, func(string) *capability.Facts { return c.facts }, registry.Settings{})))
		}},
	} {
		b.Run(step.name, func(b *testing.B) {
			ours, hashing := math.Inf(1), math.Inf(1)
			for b.Loop() {
				ours, hashing = min(ours, timed(step.op)), min(hashing, timed(func(c *card) { sha256.Sum256(c.canonical) }))
			}
			b.ReportMetric(ours, "ns/op")
			b.ReportMetric(ours/hashing, "sha256s/op")
		})
	}
}

func ExampleNewRecord() {
	agent := feedtest.New("translator")
	card := agent.AddDocument(map[string]string{"name": "Translator", "description": "French to English", "url": "https://agent.example"})
	announcement, _ := capability.Announce("translate", "a2a", card)
	entry := agent.Append(announcement)

	var state capability.State
	if err := state.Apply(&entry); err != nil {
		fmt.Println(err)
	}
	facts := func(digest string) *capability.Facts { return capability.ReadFacts(agent.Document(digest)) }
	record := registry.NewRecord(agent.ID(), &state, facts, registry.Settings{})
	fmt.Println(record.Label, record.Endpoint(), record.Skills[0].ID, record.Skills[0].Description)
	// Output: Translator https://agent.example translate French to English
}
