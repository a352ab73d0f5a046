package capability

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"verifeed/feed"
)

// MaxDescription is how many characters of a description are kept. The document has the rest.
const MaxDescription = 2000

// Bounds on the other text that is kept, which together bound a record.
const (
	maxName       = 255 // characters of a name or version
	maxItems      = 20  // tags, modes or methods in a list
	maxItem       = 64  // characters of each
	maxCardObject = 8 << 10
)

// A Skill is what a document says of one capability, in AgentFacts' shape.
type Skill struct {
	Description string   `json:"description"`
	ID          string   `json:"id"`
	InputModes  []string `json:"inputModes"`
	Name        string   `json:"name,omitempty"`
	OutputModes []string `json:"outputModes"`
	Tags        []string `json:"tags,omitempty"`
}

// A2A is the protocol fields of an A2A card, whatever its generation.
type A2A struct {
	Capabilities       jsontext.Value `json:"capabilities,omitempty"`
	DefaultInputModes  []string       `json:"defaultInputModes,omitempty"`
	DefaultOutputModes []string       `json:"defaultOutputModes,omitempty"`
	ProtocolBinding    string         `json:"protocolBinding,omitempty"`
	ProtocolVersion    string         `json:"protocolVersion,omitempty"`
	// Security is the requirements as cards before 1.0 write them, and SecurityRequirements as 1.0 does.
	Security             jsontext.Value `json:"security,omitempty"`
	SecurityRequirements jsontext.Value `json:"securityRequirements,omitempty"`
	SecuritySchemes      jsontext.Value `json:"securitySchemes,omitempty"`
}

// Facts is what an AgentFacts file or an A2A card says. Whatever it leaves
// out, or gives the wrong type, is empty.
type Facts struct {
	AgentName, Label, Description, Version string
	ProviderName, ProviderURL              string
	Endpoint, DocumentationURL             string
	Modalities, AuthMethods                []string
	Skills                                 []Skill
	A2A                                    *A2A // nil unless the document is a card
}

// document is the union of both formats.
type document struct {
	AgentName        string `json:"agent_name"`
	Label            string `json:"label"`
	Name             string `json:"name"`
	Description      string `json:"description"`
	Version          string `json:"version"`
	DocumentationURL string `json:"documentationUrl"`
	Provider         struct {
		Name         string `json:"name"`
		Organization string `json:"organization"`
		URL          string `json:"url"`
	} `json:"provider"`
	Endpoints struct {
		Static []string `json:"static"`
	} `json:"endpoints"`
	Skills []Skill `json:"skills"`

	A2A
	URL                 string          `json:"url"`
	PreferredTransport  string          `json:"preferredTransport"`
	SupportedInterfaces []cardInterface `json:"supportedInterfaces"`
}

type cardInterface struct {
	URL             string `json:"url"`
	ProtocolBinding string `json:"protocolBinding"`
	ProtocolVersion string `json:"protocolVersion"`
}

// readLeniently leaves mistyped fields empty, and goes on with the others. Canonical JSON has no duplicate names to look for.
func readLeniently(data []byte, into any) {
	_ = json.Unmarshal(data, into, jsonv1.ReportErrorsWithLegacySemantics(true), jsontext.AllowDuplicateNames(true))
}

// ReadFacts reads an AgentFacts file or an A2A card of any version, in
// canonical form. It cannot fail: real documents break their schemas.
func ReadFacts(canonical []byte) *Facts {
	var d document
	readLeniently(canonical, &d)
	var offered struct {
		Modalities     []string `json:"modalities"`
		Authentication struct {
			Methods []string `json:"methods"`
		} `json:"authentication"`
	}
	if len(d.Capabilities) > 0 {
		readLeniently(d.Capabilities, &offered)
	}
	preferred := d.preferredInterface()
	f := &Facts{
		AgentName:        Clip(cmp.Or(d.AgentName, d.Name, d.Label), maxName),
		Label:            Clip(cmp.Or(d.Label, d.Name, d.AgentName), maxName),
		Description:      Clip(d.Description, MaxDescription),
		Version:          Clip(d.Version, maxName),
		ProviderName:     Clip(cmp.Or(d.Provider.Name, d.Provider.Organization), maxName),
		ProviderURL:      firstEndpoint(d.Provider.URL),
		Endpoint:         firstEndpoint(append(d.Endpoints.Static, preferred.URL)...),
		DocumentationURL: firstEndpoint(d.DocumentationURL),
		Modalities:       clipList(offered.Modalities),
		AuthMethods:      clipList(offered.Authentication.Methods),
		Skills:           d.Skills,
	}
	if d.isCard() {
		f.A2A = &A2A{
			Capabilities:         keep(d.Capabilities, '{'),
			DefaultInputModes:    clipList(d.DefaultInputModes),
			DefaultOutputModes:   clipList(d.DefaultOutputModes),
			ProtocolBinding:      Clip(preferred.ProtocolBinding, maxName),
			ProtocolVersion:      Clip(preferred.ProtocolVersion, maxName),
			Security:             keep(d.Security, '['),
			SecurityRequirements: keep(d.SecurityRequirements, '['),
			SecuritySchemes:      keep(d.SecuritySchemes, '{'),
		}
	}
	return f
}

func (d *document) isCard() bool {
	return d.ProtocolVersion != "" || len(d.SupportedInterfaces)+len(d.DefaultInputModes) > 0 ||
		d.URL != "" && d.AgentName == "" && d.Label == ""
}

// preferredInterface is the first that a 1.0 card lists, else an older card's own.
func (d *document) preferredInterface() cardInterface {
	for _, listed := range d.SupportedInterfaces {
		if IsEndpoint(listed.URL) {
			listed.ProtocolVersion = cmp.Or(listed.ProtocolVersion, d.ProtocolVersion)
			return listed
		}
	}
	return cardInterface{d.URL, d.PreferredTransport, d.ProtocolVersion}
}

// Skill returns what the document says of a capability: the skill with that
// id, or else the document's own description.
func (f *Facts) Skill(name string) Skill {
	var s Skill
	if i := slices.IndexFunc(f.Skills, func(s Skill) bool { return s.ID == name }); i >= 0 {
		s = f.Skills[i]
	}
	s = Skill{
		ID:          name,
		Name:        Clip(s.Name, maxName),
		Description: cmp.Or(Clip(s.Description, MaxDescription), f.Description),
		Tags:        clipList(s.Tags),
		InputModes:  clipList(s.InputModes),
		OutputModes: clipList(s.OutputModes),
	}
	if f.A2A != nil && s.InputModes == nil {
		s.InputModes = f.A2A.DefaultInputModes
	}
	if f.A2A != nil && s.OutputModes == nil {
		s.OutputModes = f.A2A.DefaultOutputModes
	}
	return s
}

// Clip returns the first n characters of s.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for i := range s {
		if n--; n < 0 {
			return s[:i]
		}
	}
	return s
}

func clipList(list []string) (kept []string) {
	for _, item := range list {
		if item != "" && len(kept) < maxItems {
			kept = append(kept, Clip(item, maxItem))
		}
	}
	return kept
}

func firstEndpoint(urls ...string) string {
	if i := slices.IndexFunc(urls, IsEndpoint); i >= 0 {
		return urls[i]
	}
	return ""
}

// keep returns a part of a card if it is of the right kind, and small and
// shallow enough to sit inside a record.
func keep(value jsontext.Value, kind jsontext.Kind) jsontext.Value {
	const room = 8
	if value.Kind() != kind || len(value) > maxCardObject {
		return nil
	}
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) > feed.MaxDepth-room {
		nested := slices.Concat(bytes.Repeat([]byte("["), room), value, bytes.Repeat([]byte("]"), room))
		if _, err := feed.Canonical(nested); err != nil {
			return nil
		}
	}
	return value
}
