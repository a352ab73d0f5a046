package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/profiles/capability"
)

// MaxRecordSize is above the largest record that the limits on an agent allow.
const MaxRecordSize = 64 << 20

// A Record is the AgentFacts document that a registry serves for an agent, and
// that its log commits to. Every word in it is the agent's own claim, except
// the operator's [Settings].
type Record struct {
	AgentName        string             `json:"agent_name"`
	Capabilities     Abilities          `json:"capabilities"`
	Description      string             `json:"description"`
	DocumentationURL string             `json:"documentationUrl,omitempty"`
	Endpoints        Endpoints          `json:"endpoints"`
	ID               string             `json:"id"`
	Label            string             `json:"label"`
	Metadata         Metadata           `json:"metadata"`
	Provider         Provider           `json:"provider"`
	Skills           []capability.Skill `json:"skills"`
	Version          string             `json:"version"`
}

// Abilities is AgentFacts' "capabilities", which is not the list of skills.
type Abilities struct {
	Authentication Authentication `json:"authentication"`
	Modalities     []string       `json:"modalities"`
}

// Authentication is how an agent says that callers authenticate.
type Authentication struct {
	Methods []string `json:"methods"`
}

// Endpoints holds the log's endpoint, if there is one.
type Endpoints struct {
	Static []string `json:"static"`
}

// Provider is who an agent says runs it.
type Provider struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// Metadata is AgentFacts' place for extensions.
type Metadata struct {
	Basis Basis `json:"x_verifeed"`
}

// A Basis ties a record to the agent's own feed: folding that feed up to
// Source gives Capabilities and FeedURL.
type Basis struct {
	A2A          *capability.A2A     `json:"a2a,omitzero"`
	Alias        string              `json:"alias,omitempty"`
	Capabilities capability.Snapshot `json:"capabilities"`
	FeedURL      string              `json:"feed_url,omitempty"`
	Source       feed.Position       `json:"source"`
}

// Settings is what an operator has set for one agent.
type Settings struct {
	Endpoint string
	Alias    string
}

// NewRecord makes an agent's record: a pure function of its fold, the
// documents in hand and the operator's settings. facts returns nil for a
// document that is not in hand. The state is described as a side effect.
func NewRecord(agentID string, state *capability.State, facts func(digest string) *capability.Facts, settings Settings) *Record {
	state.Describe(facts)
	var (
		skills       []capability.Skill
		latest       capability.Capability
		interfaceURL string
	)
	for _, name := range slices.Sorted(maps.Keys(state.Capabilities)) {
		c := state.Capabilities[name]
		skills = append(skills, *cmp.Or(c.Skill, &capability.Skill{ID: name}))
		if c.Skill != nil && c.Seq >= latest.Seq {
			latest = c
		}
		if interfaceURL == "" && capability.IsEndpoint(c.Interface) {
			interfaceURL = c.Interface
		}
	}
	lead := new(capability.Facts)
	if latest.Skill != nil {
		lead = cmp.Or(facts(latest.FactsHash), lead)
	}
	r := &Record{
		ID:               agentID,
		AgentName:        cmp.Or(lead.AgentName, feed.ShortName(agentID)),
		Label:            cmp.Or(lead.Label, feed.ShortName(agentID)),
		Description:      lead.Description,
		Version:          lead.Version,
		DocumentationURL: lead.DocumentationURL,
		Provider:         Provider{lead.ProviderName, cmp.Or(lead.ProviderURL, agentID)},
		Capabilities:     Abilities{Authentication{lead.AuthMethods}, lead.Modalities},
		Skills:           skills,
		Metadata:         Metadata{Basis{lead.A2A, settings.Alias, state.Snapshot(), state.FeedURL, state.Source}},
	}
	endpoints := []string{settings.Endpoint, lead.Endpoint, interfaceURL}
	if i := slices.IndexFunc(endpoints, capability.IsEndpoint); i >= 0 {
		r.Endpoints.Static = []string{endpoints[i]}
	}
	return r
}

// Endpoint returns the endpoint that the log gives for the agent, or "".
func (r *Record) Endpoint() string { return cmp.Or(r.Endpoints.Static...) }

// SpeaksA2A reports whether a capability's interface is "a2a", in any case.
func (r *Record) SpeaksA2A(name string) bool {
	return strings.EqualFold(r.Metadata.Basis.Capabilities[name].Interface, "a2a")
}

// HasCard reports whether an A2A client can call the agent: it has an endpoint and an a2a capability.
func (r *Record) HasCard() bool {
	return r.Endpoint() != "" && slices.ContainsFunc(r.Skills, func(s capability.Skill) bool { return r.SpeaksA2A(s.ID) })
}

// ParseRecord reads a record, whose digest the caller has checked.
func ParseRecord(data []byte) (*Record, error) {
	r := new(Record)
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("reading a record: %w", err)
	}
	return r, nil
}
