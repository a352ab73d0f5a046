package subscriber

import (
	"maps"
	"slices"

	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// An EventKind is what happened to a capability.
type EventKind string

// The kinds of event.
const (
	Gained  EventKind = "gained"
	Changed EventKind = "changed"
	Lost    EventKind = "lost"
)

// The reasons for a loss, beside those that a registry gives when it deregisters an agent.
const (
	Withdrawn    = "withdrawn"    // the agent's new record does not have it
	Unverified   = "unverified"   // the agent's new record is not in hand
	Deregistered = "deregistered" // the registry gave no reason
)

// An Event is a change in where one capability can be routed. For a loss,
// Offer and Endpoint are what they were.
type Event struct {
	Kind       EventKind `json:"event"`
	AgentID    string    `json:"agent_id"`
	Capability string    `json:"capability"`
	capability.Offer
	Endpoint string `json:"endpoint"`
	Reason   string `json:"reason,omitempty"`
	Seq      int64  `json:"seq"` // of the log's entry that caused it
}

// A State is all that a watcher keeps. The zero value is the start of
// whichever log answers first. It can be stored as JSON.
type State struct {
	Place  feedhttp.Place   `json:"place"`
	Agents map[string]Agent `json:"agents"`
}

// An Agent is a registered agent.
type Agent struct {
	registry.Listing       // what the log last said
	Seq              int64 `json:"seq"` // of the entry that said it
	// Routable is whether the record that the listing names has verified.
	Routable bool `json:"routable"`
	// Reported is what the events so far add up to. Unless the agent is
	// routable, it is either empty or about to be corrected.
	Reported Routes `json:"reported,omitzero"`
}

// Routes is an agent's capabilities, and where to call them.
type Routes struct {
	Endpoint     string              `json:"endpoint"`
	Capabilities capability.Snapshot `json:"capabilities"`
}

// Replay returns a gain for each routable capability, for a consumer that
// starts again with nothing. Later events follow on from those.
func (s *State) Replay() (events []Event) {
	for _, id := range slices.Sorted(maps.Keys(s.Agents)) {
		agent := s.Agents[id]
		if !agent.Routable {
			agent.Reported = Routes{}
			s.Agents[id] = agent
		}
		events = append(events, difference(id, agent.Seq, Routes{}, agent.Reported, "")...)
	}
	return events
}

// difference returns the events that lead from one set of routes to another, losses first.
func difference(agentID string, seq int64, from, to Routes, reason string) (events []Event) {
	for _, name := range slices.Sorted(maps.Keys(from.Capabilities)) {
		if _, kept := to.Capabilities[name]; !kept {
			events = append(events, Event{Lost, agentID, name, from.Capabilities[name], from.Endpoint, reason, seq})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to.Capabilities)) {
		offer := to.Capabilities[name]
		if old, had := from.Capabilities[name]; !had {
			events = append(events, Event{Gained, agentID, name, offer, to.Endpoint, "", seq})
		} else if old != offer || from.Endpoint != to.Endpoint {
			events = append(events, Event{Changed, agentID, name, offer, to.Endpoint, "", seq})
		}
	}
	return events
}
