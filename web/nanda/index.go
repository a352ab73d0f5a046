package nanda

import (
	"math"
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
	// indexRoom is what an answer's envelope leaves for its entries.
	indexRoom = indexBytes - 1<<10
)

// recordBytes bounds the records that are read for one answer, since a short entry may be made from a huge one.
const recordBytes = 32 << 20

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

	size int
}

func newCatalog() *catalog { return &catalog{SpecVersion: "1.0"} }

// add takes an entry, and reports whether it fits. It sheds capabilities until
// ten like it would fit, so that no agent takes another's place.
func (c *catalog) add(e entry) bool {
	data, err := json.Marshal(e, json.Deterministic(true))
	if len(data) >= indexRoom/indexEntries && len(e.Capabilities) > 0 {
		e.Capabilities = e.Capabilities[:len(e.Capabilities)/2]
		return c.add(e)
	}
	if c.size += len(data) + 1; err != nil || c.size > indexRoom {
		return false
	}
	c.Entries = append(c.Entries, data)
	return true
}

// fill adds the agents that a text finds, until the catalog is full or has so many entries.
func (s routes) fill(r *http.Request, c *catalog, text string, entries int) error {
	const atOnce = 100
	for cursor, read := "", 0; ; {
		page, err := s.Directory.Search(r.Context(), directory.Query{Text: text}, cursor, min(entries-len(c.Entries), atOnce))
		for _, item := range page.Items {
			if read += len(item.Record); item.Record != nil && !c.add(s.entry(item)) {
				return err
			}
		}
		if cursor = page.Next; err != nil || cursor == "" || len(c.Entries) == entries || read >= recordBytes {
			return err
		}
	}
}

func (s routes) searchCatalog(_ http.ResponseWriter, r *http.Request) (any, error) {
	c := newCatalog()
	return c, s.fill(r, c, r.URL.Query().Get("q"), indexEntries)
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
	return c, s.fill(r, c, "", math.MaxInt)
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
