// Package directory answers who is listed. Every public view of agents, in any
// protocol, is made from its items.
package directory

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/search"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// A Directory is the agents that a log lists.
type Directory struct {
	// Host is the domain in the agents' URNs.
	Host string

	log   *changelog.Log
	index *search.Index
	// turns keeps searches, which use a core each, from taking every connection to the database.
	turns *semaphore.Weighted
}

// New returns the directory of a log that is served at a public URL.
func New(log *changelog.Log, index *search.Index, publicURL string) *Directory {
	d := &Directory{log: log, index: index, turns: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))}
	if parsed, err := url.Parse(publicURL); err == nil {
		d.Host = strings.ToLower(parsed.Hostname())
	}
	return d
}

// URN returns an agent's name in NANDA's catalogs.
func (d *Directory) URN(agentID string) string {
	return "urn:air:" + d.Host + ":agent:" + feed.ShortName(agentID)
}

// LocalName returns the name in one of our URNs, and any other text as it is.
func (d *Directory) LocalName(name string) string {
	if prefix := d.URN(""); len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
		return name[len(prefix):]
	}
	return name
}

// An Item is a listed agent.
type Item struct {
	AgentID   string         `json:"agent_id"`
	Seq       int64          `json:"seq" doc:"The last entry of the log about this agent; -1 on a mirror that began at a later checkpoint"`
	FactsHash string         `json:"facts_hash" doc:"The digest of the record, to which that entry commits"`
	Endpoint  string         `json:"endpoint"`
	Record    jsontext.Value `json:"record,omitzero" doc:"The agent's AgentFacts; a mirror that lacks it leaves it out"`
	Feed      *FeedState     `json:"feed,omitzero" doc:"How the agent's own feed stands; a mirror leaves it out"`
	Match     *Match         `json:"match,omitzero" doc:"Why a search found the agent"`

	facts *registry.Record // if the record has been read already
}

// Facts returns the item's record, or an empty one where a mirror lacks it.
func (i Item) Facts() *registry.Record {
	if i.facts != nil {
		return i.facts
	}
	record, _ := registry.ParseRecord(i.Record)
	return cmp.Or(record, new(registry.Record))
}

// A FeedState says how recently an agent's feed was verified. It never says that the agent is online.
type FeedState struct {
	State     string     `json:"state"`
	CheckedAt *time.Time `json:"checked_at"`
}

// Resolve returns the agent with a DID, short name, alias or URN. One that is
// unknown is a 404 [*feedhttp.Problem], and one that is deregistered a 410.
func (d *Directory) Resolve(ctx context.Context, name string) (Item, error) {
	return changelog.Read(ctx, d.log, func(v *store.View) (Item, error) { return resolve(v, d.LocalName(name)) })
}

func resolve(v *store.View, name string) (Item, error) {
	agent, err := v.AgentNamed(name)
	switch {
	case err != nil:
		return Item{}, err
	case agent == nil:
		return Item{}, feedhttp.NewProblem(http.StatusNotFound, "unknown_agent", "No agent %.80q has been listed here.", name)
	case agent.Listed:
		return readItem(v, agent)
	}
	gone := feedhttp.NewProblem(http.StatusGone, "deregistered", "The agent was deregistered by entry %d, for the reason %.80q.", agent.Seq, agent.Reason)
	gone.Reason = agent.Reason
	f, err := v.Feed(agent.ID)
	if err != nil {
		return Item{}, err
	}
	if f != nil && f.Successor != "" {
		gone.Successor = f.Successor
		gone.Detail += " Its feed names the successor " + f.Successor + "."
	}
	return Item{}, gone
}

func readItem(v *store.View, a *store.Agent) (Item, error) {
	record, err := v.RecordAt(a.Seq)
	if err != nil {
		return Item{}, err
	}
	return newItem(v, a, record)
}

func newItem(v *store.View, a *store.Agent, record []byte) (Item, error) {
	item := Item{AgentID: a.ID, Seq: max(a.Seq, -1), FactsHash: a.FactsHash, Endpoint: a.Endpoint, Record: record}
	state, checkedAt, err := v.FeedState(a.ID)
	if state != "" {
		item.Feed = &FeedState{State: state}
		if !checkedAt.IsZero() {
			item.Feed.CheckedAt = &checkedAt
		}
	}
	return item, err
}
