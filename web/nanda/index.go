package nanda

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/internal/directory"
)

// What the NANDA index reads of an answer.
const (
	indexBytes   = 256 << 10
	indexEntries = 10
)

func (s routes) mountIndex() {
	f := family{s, "NANDA index", detail}
	f.handle("GET /agents/search", "The ten best catalog entries for a query", map[string]string{"q": "What you need, in your own words"}, s.searchCatalog)
	f.handle("GET /agents/{name}", "One agent's catalog entry", nil, func(_ http.ResponseWriter, r *http.Request) (any, error) {
		item, err := s.resolve(r, r.PathValue("name"))
		return s.entry(item), err
	})
	f.handle("GET /cards/{name}", "An agent's A2A card; the name is followed by .json", nil, s.card)
	f.handle("GET /.well-known/ai-catalog.json", "This registry, and as many agents as the index reads", nil, s.catalog)
	f.handle("GET /.well-known/ard.json", "The same catalog, where ARD looks for it", nil, s.catalog)
}

// A catalog is entries that fit in what the index reads.
type catalog struct {
	SpecVersion string            `json:"specVersion"`
	Host        map[string]string `json:"host,omitempty"`
	Entries     []jsontext.Value  `json:"entries"`

	room int
}

func newCatalog() *catalog {
	const envelope = 1 << 10
	return &catalog{SpecVersion: "1.0", room: indexBytes - envelope}
}

// add takes an entry, and reports whether it fits.
func (c *catalog) add(e entry) bool {
	data, err := json.Marshal(e, json.Deterministic(true))
	if err != nil || len(data) >= c.room {
		return false
	}
	c.Entries, c.room = append(c.Entries, data), c.room-len(data)-1
	return true
}

func (s routes) searchCatalog(_ http.ResponseWriter, r *http.Request) (any, error) {
	page, err := s.Directory.Search(r.Context(), directory.Query{Text: r.URL.Query().Get("q")}, "", indexEntries)
	c := newCatalog()
	for _, e := range s.entries(page.Items) {
		c.add(e)
	}
	return c, err
}

func (s routes) catalog(_ http.ResponseWriter, r *http.Request) (any, error) {
	c, name := newCatalog(), "VeriFeed Registry at "+s.Directory.Host
	c.Host = map[string]string{"displayName": name}
	c.add(entry{
		Identifier: "urn:air:" + s.Directory.Host + ":registry:verifeed", DisplayName: clip(name, maxName),
		Type: typeRegistry, MediaType: typeRegistry, URL: s.PublicURL + ardPath,
		Description: "Searches all of this registry's agents, each listed from its own signed feed.",
		Metadata:    map[string]string{"did": s.Log.Key().FeedID, "feed_url": s.PublicURL + "/feed"},
	})
	err := s.eachAgent(r, func(item directory.Item) bool { return c.add(s.entry(item)) })
	return c, err
}

func (s routes) card(_ http.ResponseWriter, r *http.Request) (any, error) {
	name, ok := strings.CutSuffix(r.PathValue("name"), ".json")
	if !ok {
		return nil, notFound("A card is at /cards/NAME.json.")
	}
	item, err := s.resolve(r, name)
	if err != nil {
		return nil, err
	}
	record := item.Facts()
	if !record.HasCard() {
		return nil, notFound("The agent has no A2A card, which takes an endpoint and a capability whose interface is a2a. Its record is at /nanda/resolve.")
	}
	return newCard(record), nil
}
