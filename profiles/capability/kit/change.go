package kit

import (
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
)

// A Capability is one to announce.
type Capability struct {
	Name      string
	Interface string // free text, usually "a2a", "mcp" or an OpenAPI URL
	// Document describes it: AgentFacts or an A2A card, in the form that [feed.Canonical] gives.
	Document []byte
}

// A Change is an entry that was appended, or would be.
type Change struct {
	Action     Action `json:"action"`
	Capability string `json:"capability"`

	payload any
}

// An Action is what a [Change] does to a capability.
type Action string

// The actions.
const (
	Announce Action = "announce"
	Update   Action = "update" // an announcement that replaces a live capability
	Withdraw Action = "withdraw"
)

// Announce adds capabilities, or replaces those of their names.
func (a *Agent) Announce(capabilities ...Capability) ([]Change, error) {
	return a.change(capabilities, func() ([]Change, error) { return a.plan(capabilities, nil, "") })
}

// Withdraw removes live capabilities.
func (a *Agent) Withdraw(reason string, names ...string) ([]Change, error) {
	return a.change(nil, func() ([]Change, error) {
		return a.plan(nil, slices.Compact(slices.Sorted(slices.Values(names))), reason)
	})
}

// Sync makes these the only live capabilities, by appending what differs.
func (a *Agent) Sync(capabilities []Capability) ([]Change, error) {
	return a.change(capabilities, func() ([]Change, error) { return a.planSync(capabilities) })
}

// Diff returns what [Agent.Sync] would append.
func (a *Agent) Diff(capabilities []Capability) ([]Change, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.planSync(capabilities)
}

// change stores the documents of unchanged capabilities too, which mends a lost one.
func (a *Agent) change(described []Capability, plan func() ([]Change, error)) (changes []Change, err error) {
	err = a.write(func() (err error) {
		if changes, err = plan(); err != nil {
			return err
		}
		documents := make([][]byte, len(described))
		for i, c := range described {
			documents[i] = c.Document
		}
		if err := a.feed.Store(documents...); err != nil {
			return err
		}
		payloads := make([]any, len(changes))
		for i, c := range changes {
			payloads[i] = c.payload
		}
		return a.feed.Append(payloads...)
	})
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func (a *Agent) planSync(capabilities []Capability) ([]Change, error) {
	wanted := map[string]bool{}
	for _, c := range capabilities {
		wanted[c.Name] = true
	}
	return a.plan(capabilities, slices.DeleteFunc(a.names(), func(name string) bool { return wanted[name] }), "no longer offered")
}

func (a *Agent) plan(announce []Capability, withdraw []string, reason string) ([]Change, error) {
	live := a.fold.State.Capabilities
	var announced, withdrawn []Change
	seen, peak := map[string]bool{}, len(live)
	for _, c := range announce {
		payload, err := c.announcement()
		if err != nil {
			return nil, fmt.Errorf("cannot announce %.80q: %w", c.Name, err)
		}
		if seen[c.Name] {
			return nil, fmt.Errorf("%.80q is listed twice; give each capability a name of its own", c.Name)
		}
		seen[c.Name] = true
		if old, ok := live[c.Name]; !ok {
			announced = append(announced, Change{Announce, c.Name, payload})
			peak++
		} else if old.FactsHash != payload.FactsHash || old.Interface != c.Interface {
			announced = append(announced, Change{Update, c.Name, payload})
		}
	}
	for _, name := range withdraw {
		if _, ok := live[name]; !ok {
			return nil, fmt.Errorf("%.80q is not a live capability; those are %.40q", name, a.names()[:min(len(live), 20)])
		}
		withdrawn = append(withdrawn, Change{Withdraw, name, capability.Withdraw(name, reason)})
	}
	switch after := peak - len(withdrawn); {
	case after > capability.MaxCapabilities:
		return nil, tooMany(after)
	case peak > capability.MaxCapabilities:
		return append(withdrawn, announced...), nil
	}
	// In this order, an agent that replaces all it offers is never left with nothing.
	return append(announced, withdrawn...), nil
}

func tooMany(n int) error {
	return fmt.Errorf("%d capabilities are more than the limit of %d for one agent", n, capability.MaxCapabilities)
}

func (c Capability) announcement() (capability.Announced, error) {
	digest := feed.Digest(c.Document)
	if _, err := feedhttp.CheckDocument(c.Document, digest, feedhttp.MaxDocumentSize); err != nil {
		return capability.Announced{}, fmt.Errorf("its document must be canonical JSON within the limits: %w", err)
	}
	return capability.Announce(c.Name, c.Interface, digest)
}
