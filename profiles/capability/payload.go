// Package capability is the profile in which an agent says what it can do.
//
// An agent's feed announces and withdraws capabilities by name. Folding those
// entries in order gives a [State]. An announcement carries the digest of a
// document that describes the capability, which [ReadFacts] reads.
//
// No entry says that an agent is online: a feed that has been frozen looks
// just like one with nothing to say.
package capability

import "verifeed/profiles/internal/payload"

// The payload types.
const (
	TypeAnnounced = "agent/capability-announced"
	TypeWithdrawn = "agent/capability-withdrawn"
	TypeLocated   = "agent/feed-located"
)

// MaxCapabilities is the limit on an agent's live capabilities.
const MaxCapabilities = 1000

// Announced is the payload that adds a capability, or replaces the one of its name.
type Announced struct {
	Type       string `json:"type"`
	Capability string `json:"capability" validate:"required,max=256,printable"`
	// Interface is free text, usually "a2a", "mcp" or an OpenAPI URL.
	Interface *string `json:"interface" validate:"required,maxbytes=2048"`
	FactsHash string  `json:"facts_hash" validate:"required,digest"`
}

// Announce returns an announcement, or the reason that a fold would skip it.
func Announce(name, iface, factsHash string) (Announced, error) {
	p := Announced{TypeAnnounced, name, &iface, factsHash}
	return p, payload.Check(&p)
}

// Withdrawn is the payload that removes a capability.
type Withdrawn struct {
	Type       string `json:"type"`
	Capability string `json:"capability"`
	Reason     string `json:"reason"`
}

// Withdraw returns a withdrawal.
func Withdraw(name, reason string) Withdrawn { return Withdrawn{TypeWithdrawn, name, reason} }

// Located is the payload by which an agent consents to be listed, and says
// where its feed is: "" if it only pushes.
type Located struct {
	Type string  `json:"type"`
	URL  *string `json:"url" validate:"required,endpoint"`
}

// Locate returns a location, or the reason that a fold would skip it.
func Locate(feedURL string) (Located, error) {
	p := Located{TypeLocated, &feedURL}
	return p, payload.Check(&p)
}

// IsEndpoint reports whether a URL is fit to publish as a place to call:
// http or https, at most 2,048 bytes, and without a user name.
func IsEndpoint(url string) bool { return payload.IsEndpoint(url) }
