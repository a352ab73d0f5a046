package kit

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
)

type object = map[string]any

// An Override replaces what a file says of the agent. Empty fields change nothing.
type Override struct {
	Name     string
	Endpoint string
}

// apply sets the fields that the document's own format has for them.
func (o Override) apply(agent object) error {
	if o.Endpoint != "" && !capability.IsEndpoint(o.Endpoint) {
		return errors.New("the endpoint must be an http(s) URL of at most 2,048 bytes, without a user name")
	}
	card := factsOf(agent).A2A != nil
	set := func(key string, native bool, value any) {
		if _, present := agent[key]; present || native {
			agent[key] = value
		}
	}
	if o.Name != "" {
		set("name", card, o.Name)
		set("agent_name", !card, o.Name)
		set("label", !card, o.Name)
	}
	if o.Endpoint != "" {
		interfaces, _ := agent["supportedInterfaces"].([]any)
		var preferred object
		if len(interfaces) > 0 {
			preferred, _ = interfaces[0].(object)
		}
		if preferred != nil {
			preferred["url"] = o.Endpoint
		}
		set("url", card && preferred == nil, o.Endpoint)
		set("endpoints", !card, object{"static": []string{o.Endpoint}})
	}
	return nil
}

// Describe returns a capability with a document made for it. A registry takes
// an agent's name and endpoint from its latest announcement, so the document
// repeats all that the latest one says of the agent, except what is overridden.
// If the capability is live, what the skill and iface leave empty stays as it is.
func (a *Agent) Describe(skill capability.Skill, iface string, override Override) (Capability, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	live := a.fold.State.Capabilities
	var latest capability.Capability
	for _, name := range a.names() {
		if c := live[name]; c.Seq >= latest.Seq {
			latest = c
		}
	}
	agent := a.document(latest.FactsHash)
	if err := override.apply(agent); err != nil {
		return Capability{}, err
	}
	described := object{"id": skill.ID}
	skills, _ := a.document(live[skill.ID].FactsHash)["skills"].([]any)
	for _, old := range skills {
		if old, ok := old.(object); ok && old["id"] == skill.ID {
			described = old
		}
	}
	for key, text := range map[string]string{"name": skill.Name, "description": skill.Description} {
		if text != "" {
			described[key] = text
		}
	}
	for key, list := range map[string][]string{"tags": skill.Tags, "inputModes": skill.InputModes, "outputModes": skill.OutputModes} {
		if len(list) > 0 {
			described[key] = list
		}
	}
	document, err := withSkill(agent, described)
	return Capability{skill.ID, cmp.Or(iface, live[skill.ID].Interface), document}, err
}

// document returns an empty object for a document that is lost, or is no object.
func (a *Agent) document(digest string) object {
	var document object
	if data, err := a.feed.Log().Document(digest); err != nil || json.Unmarshal(data, &document) != nil || document == nil {
		return object{}
	}
	return document
}

func factsOf(agent object) *capability.Facts {
	data, _ := feed.Marshal(agent) // a failure shows when the document is made
	return capability.ReadFacts(data)
}

// withSkill returns the agent's document with one skill. A card's signatures
// cover the whole card, so they are left out.
func withSkill(agent, skill object) ([]byte, error) {
	agent["skills"] = []any{skill}
	delete(agent, "signatures")
	document, err := feed.Marshal(agent)
	if len(document) > feedhttp.MaxDocumentSize {
		return nil, fmt.Errorf("its document of %d KiB is larger than the limit of %d KiB", len(document)>>10, feedhttp.MaxDocumentSize>>10)
	}
	return document, err
}
