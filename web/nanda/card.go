package nanda

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// A card is an A2A agent card in 1.0's shape, with the fields that 0.3 needs beside.
type card struct {
	Name                string          `json:"name"`
	Description         string          `json:"description"`
	Version             string          `json:"version"`
	DocumentationURL    string          `json:"documentationUrl,omitempty"`
	Provider            *cardProvider   `json:"provider,omitzero"`
	SupportedInterfaces []cardInterface `json:"supportedInterfaces"`
	URL                 string          `json:"url"`
	ProtocolVersion     string          `json:"protocolVersion"`
	PreferredTransport  string          `json:"preferredTransport"`
	Capabilities        map[string]any  `json:"capabilities"`
	DefaultInputModes   []string        `json:"defaultInputModes"`
	DefaultOutputModes  []string        `json:"defaultOutputModes"`
	Skills              []cardSkill     `json:"skills"`
	security
}

type cardProvider struct {
	Organization string `json:"organization"`
	URL          string `json:"url"`
}

type cardInterface struct {
	URL             string `json:"url"`
	ProtocolBinding string `json:"protocolBinding"`
	ProtocolVersion string `json:"protocolVersion"`
}

type cardSkill struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	InputModes  []string `json:"inputModes,omitempty"`
	OutputModes []string `json:"outputModes,omitempty"`
}

// newCard makes the card of a record that has one. Clients refuse a whole card
// for one blank or mistyped field, so none is passed on unchecked.
func newCard(r *registry.Record) card {
	own := cmp.Or(r.Metadata.Basis.A2A, new(capability.A2A))
	via := cardInterface{r.Endpoint(), filled(own.ProtocolBinding, "JSONRPC"), filled(own.ProtocolVersion, "0.3.0")}
	if strings.EqualFold(via.ProtocolBinding, "REST") {
		via.ProtocolBinding = "HTTP+JSON"
	}
	name := filled(r.Label, feed.ShortName(r.ID))
	c := card{
		Name: name, Description: filled(r.Description, name), Version: filled(r.Version, "0"), DocumentationURL: r.DocumentationURL,
		SupportedInterfaces: []cardInterface{via}, URL: via.URL, ProtocolVersion: via.ProtocolVersion, PreferredTransport: via.ProtocolBinding,
		DefaultInputModes: filledList(own.DefaultInputModes, "text/plain"), DefaultOutputModes: filledList(own.DefaultOutputModes, "text/plain"),
		Capabilities: features(own.Capabilities), security: newSecurity(own),
	}
	if filled(r.Provider.Name, "") != "" && capability.IsEndpoint(r.Provider.URL) {
		c.Provider = &cardProvider{r.Provider.Name, r.Provider.URL}
	}
	for _, s := range r.Skills {
		if r.SpeaksA2A(s.ID) {
			name := filled(s.Name, s.ID, c.Name)
			c.Skills = append(c.Skills, cardSkill{s.ID, name, filled(s.Description, name), filledList(s.Tags, "a2a"), filledList(s.InputModes), filledList(s.OutputModes)})
		}
	}
	return c
}

// filledList returns the items that are not blank, or if there are none, the others given.
func filledList(items []string, otherwise ...string) []string {
	if items = slices.DeleteFunc(slices.Clone(items), func(item string) bool { return filled(item, "") == "" }); len(items) > 0 {
		return items
	}
	return otherwise
}

// read returns a part of an agent's card, or the zero value if it is absent or mistyped.
func read[T any](data jsontext.Value) (value T) {
	if json.Unmarshal(data, &value) != nil {
		return *new(T)
	}
	return value
}

// maxParamsDepth keeps a card within what Protocol Buffers will parse.
const maxParamsDepth = 16

type extension struct {
	URI         string         `json:"uri"`
	Description string         `json:"description,omitempty"`
	Required    bool           `json:"required,omitzero"`
	Params      map[string]any `json:"params,omitempty"`
}

// features returns the "capabilities" of a card that A2A defines.
func features(data jsontext.Value) map[string]any {
	given, kept := read[map[string]jsontext.Value](data), map[string]any{}
	for _, name := range []string{"streaming", "pushNotifications", "stateTransitionHistory", "extendedAgentCard"} {
		if flag := read[*bool](given[name]); flag != nil {
			kept[name] = *flag
		}
	}
	var extensions []extension
	for _, item := range read[[]jsontext.Value](given["extensions"]) {
		if e := read[extension](item); e.URI != "" && nestsWithin(e.Params, maxParamsDepth) {
			extensions = append(extensions, e)
		}
	}
	if extensions != nil {
		kept["extensions"] = extensions
	}
	return kept
}

func nestsWithin(value any, depth int) bool {
	items, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		items = slices.Collect(maps.Values(object))
	}
	return depth >= 0 && !slices.ContainsFunc(items, func(item any) bool { return !nestsWithin(item, depth-1) })
}
