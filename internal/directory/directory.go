// Package directory answers who is listed. Every public view of agents, in any
// protocol, is made from its items.
package directory

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

// An Item is a listed agent.
type Item struct {
	AgentID   string         `json:"agent_id"`
	Seq       int64          `json:"seq" doc:"The last entry of the log about this agent"`
	FactsHash string         `json:"facts_hash" doc:"The digest of the record, to which that entry commits"`
	Endpoint  string         `json:"endpoint"`
	Record    jsontext.Value `json:"record,omitzero" doc:"The agent's AgentFacts; a mirror that lacks it leaves it out"`
	Feed      *FeedState     `json:"feed,omitzero" doc:"How the agent's own feed stands; a mirror leaves it out"`
}

// A FeedState says how recently an agent's feed was verified. It never says that the agent is online.
type FeedState struct {
	State     string     `json:"state"`
	CheckedAt *time.Time `json:"checked_at"`
}

// Resolve returns the agent with a DID, short name or alias. One that is
// unknown is a 404 [*feedhttp.Problem], and one that is deregistered a 410.
func Resolve(v *store.View, name string) (Item, error) {
	agent, err := v.AgentNamed(name)
	switch {
	case err != nil:
		return Item{}, err
	case agent == nil:
		return Item{}, feedhttp.NewProblem(http.StatusNotFound, "unknown_agent", "No agent %.80q has been listed here.", name)
	case agent.Listed:
		return newItem(v, agent)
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

// pageBytes ends a page of large records early.
const pageBytes = 4 << 20

// List returns up to limit agents after a row, in the order in which they first
// registered, and the row to go on from, or 0 at the end.
func List(v *store.View, filter store.Filter, after int64, limit int) (items []Item, next int64, err error) {
	agents, err := v.Agents(filter, after, limit+1)
	size := 0
	for i := range agents {
		if i == limit || size > pageBytes {
			return items, agents[i-1].N, nil
		}
		item, err := newItem(v, &agents[i])
		if err != nil {
			return nil, 0, err
		}
		items, size = append(items, item), size+len(item.Record)
	}
	return items, 0, err
}

func newItem(v *store.View, a *store.Agent) (item Item, err error) {
	item = Item{AgentID: a.ID, Seq: a.Seq, FactsHash: a.FactsHash, Endpoint: a.Endpoint}
	if item.Record, err = v.RecordAt(a.Seq); err != nil {
		return item, err
	}
	state, checkedAt, err := v.FeedState(a.ID)
	if state != "" {
		item.Feed = &FeedState{State: state}
		if !checkedAt.IsZero() {
			item.Feed.CheckedAt = &checkedAt
		}
	}
	return item, err
}
