package ui

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// A reference is the OpenAPI description, set out for reading.
type reference struct {
	Tags   []string
	Groups map[string][]route // by tag
	Shapes map[string][]member
}

type route struct {
	*huma.Operation
	Access, Command string
	Parameters      []member
	Body, Answer    *kind
}

// A member is a parameter, or a field of an object.
type member struct {
	Name, In, About string
	Kind            *kind
	Required        bool
}

// A kind is a type in words, which may end in the name of a shape.
type kind struct{ Words, Shape string }

func (p *pages) reference(*http.Request) (*page, error) {
	description := p.site.API.OpenAPI()
	ref := reference{Groups: map[string][]route{}, Shapes: map[string][]member{}}
	for _, pattern := range slices.Sorted(maps.Keys(description.Paths)) {
		item := description.Paths[pattern]
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
			if op != nil {
				tag := cmp.Or(op.Tags...)
				ref.Groups[tag] = append(ref.Groups[tag], newRoute(op, p.site.PublicURL))
			}
		}
	}
	ref.Tags = slices.SortedFunc(maps.Keys(ref.Groups), func(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) })
	for name, schema := range description.Components.Schemas.Map() {
		ref.Shapes[name] = nil
		for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
			property := schema.Properties[field]
			ref.Shapes[name] = append(ref.Shapes[name], member{Name: field, About: property.Description, Kind: kindOf(property)})
		}
	}
	return &page{template: "reference", Title: "API", Tab: "api", JSON: "openapi.json", Data: ref}, nil
}

func newRoute(op *huma.Operation, publicURL string) route {
	r := route{Operation: op}
	if len(op.Security) == 1 {
		r.Access = "operator"
	} else if len(op.Security) > 1 {
		r.Access = "operator, or open"
	}
	for _, p := range op.Parameters {
		r.Parameters = append(r.Parameters, member{p.Name, p.In, p.Description, kindOf(p.Schema), p.Required})
	}
	if op.RequestBody != nil {
		r.Body = jsonKind(op.RequestBody.Content)
	}
	r.Command = "curl"
	if op.Method != http.MethodGet {
		r.Command += " -X " + op.Method
	}
	if r.Access != "" {
		r.Command += ` -H "Authorization: Bearer $REGISTRY_TOKEN"`
	}
	if r.Body != nil {
		r.Command += " --json @body.json"
	}
	r.Command += " " + publicURL + op.Path
	if answer := op.Responses["200"]; answer != nil {
		r.Answer = jsonKind(answer.Content)
	}
	return r
}

func jsonKind(content map[string]*huma.MediaType) *kind {
	if media := content["application/json"]; media != nil {
		return kindOf(media.Schema)
	}
	return nil
}

func kindOf(s *huma.Schema) *kind {
	switch {
	case s == nil:
		return &kind{Words: "any"}
	case s.Ref != "":
		return &kind{Shape: path.Base(s.Ref)}
	case s.Type == huma.TypeArray:
		k := kindOf(s.Items)
		k.Words = "list of " + k.Words
		return k
	}
	words := []string{cmp.Or(s.Type, "any")}
	if len(s.Enum) > 0 {
		words = nil
		for _, value := range s.Enum {
			words = append(words, fmt.Sprint(value))
		}
	}
	if s.Nullable {
		words = append(words, "null")
	}
	k := &kind{Words: strings.Join(words, " | ")}
	if s.Default != nil {
		k.Words += fmt.Sprintf(", default %v", s.Default)
	}
	return k
}
