// Package registry is the profile in which a registry publishes its changes.
//
// Each entry of a registry's log registers, updates or deregisters one agent.
// Folding them in order gives a [Directory]. An entry carries the digest of
// the agent's [Record], which says what the agent can do and which entry of
// the agent's own feed that rests on.
package registry

import (
	"fmt"

	"verifeed/feed"
	"verifeed/profiles/internal/payload"
)

// The payload types.
const (
	TypeRegistered   = "registry/agent-registered"
	TypeUpdated      = "registry/agent-updated"
	TypeDeregistered = "registry/agent-deregistered"
)

// The reasons for which this registry deregisters an agent.
const (
	NoCapabilities = "no-capabilities"
	Unsubscribed   = "unsubscribed"
	Blocked        = "blocked"
	Equivocation   = "equivocation"
	KeyRotation    = "key-rotation"
)

// A Listing is what a log says of a registered agent.
type Listing struct {
	Endpoint  string `json:"endpoint"`
	FactsHash string `json:"facts_hash"`
}

// A Change is one entry of a log, in either shape.
type Change struct {
	Type    string
	AgentID string
	Listing        // unless deregistered
	Reason  string // if deregistered
}

type listed struct {
	Type      string  `json:"type"`
	AgentID   string  `json:"agent_id" validate:"required,maxbytes=2048"`
	FactsHash string  `json:"facts_hash" validate:"required,digest"`
	Endpoint  *string `json:"endpoint" validate:"required,maxbytes=2048"`
}

// Payload returns the value to sign, with exactly the profile's fields.
func (c Change) Payload() any {
	if c.Type == TypeDeregistered {
		return map[string]string{"type": c.Type, "agent_id": c.AgentID, "reason": c.Reason}
	}
	return listed{c.Type, c.AgentID, c.FactsHash, &c.Endpoint}
}

// ReadChange returns the change in an entry: nil for an entry of another type,
// and an error for a payload that cannot be used, which a fold skips.
func ReadChange(e *feed.Entry) (*Change, error) {
	switch e.Type {
	case TypeRegistered, TypeUpdated:
		var p listed
		if err := payload.Read(e.Payload, &p); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Type, err)
		}
		return &Change{Type: e.Type, AgentID: p.AgentID, Listing: Listing{*p.Endpoint, p.FactsHash}}, nil
	case TypeDeregistered:
		var p struct {
			AgentID string `json:"agent_id" validate:"required"`
			Reason  any    `json:"reason"`
		}
		if err := payload.Read(e.Payload, &p); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Type, err)
		}
		reason, _ := p.Reason.(string)
		return &Change{Type: e.Type, AgentID: p.AgentID, Reason: reason}, nil
	}
	return nil, nil
}
