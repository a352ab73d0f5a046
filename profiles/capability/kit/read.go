package kit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/profiles/capability"
)

// MaxFileSize is the limit on a file that lists capabilities, in bytes.
const MaxFileSize = 16 << 20

// ReadCapabilities reads an A2A card (0.2 to 1.0), an AgentFacts file or an MCP
// tools/list result. Each capability gets a document that describes the agent
// and that capability alone, so that editing one skill announces one again.
func ReadCapabilities(data []byte, override Override) ([]Capability, error) {
	file, err := readObject(data)
	if err != nil {
		return nil, err
	}
	agent, list, iface := file, "skills", ""
	if _, ok := file["skills"]; !ok {
		agent, list, iface = object{}, "tools", "mcp"
	}
	items, ok := file[list].([]any)
	switch cursor, _ := file["nextCursor"].(string); {
	case !ok:
		keys := slices.Sorted(maps.Keys(file))
		return nil, fmt.Errorf(`it has no array "skills" (an A2A card or AgentFacts) or "tools" (an MCP tools/list result); its keys are %.30q`, keys[:min(len(keys), 20)])
	case cursor != "":
		return nil, errors.New(`it has a "nextCursor", so it is only one page of the tools; join all the pages' tools in one list`)
	case len(items) > capability.MaxCapabilities:
		return nil, tooMany(len(items))
	}
	delete(agent, "skills")
	if err := override.apply(agent); err != nil {
		return nil, err
	}
	if facts := factsOf(agent); facts.A2A != nil {
		iface = "a2a"
	} else {
		iface = cmp.Or(iface, facts.Endpoint)
	}
	capabilities := make([]Capability, len(items))
	for i, item := range items {
		skill, _ := item.(object)
		id, _ := skill["id"].(string)
		name, _ := skill["name"].(string)
		if list == "tools" || id == "" {
			id = name
		}
		if id = strings.TrimSpace(id); id == "" {
			return nil, fmt.Errorf(`item %d of %q has no "name" or "id" to announce it by`, i+1, list)
		}
		if title, _ := skill["title"].(string); list == "tools" && title != "" {
			skill["name"] = title
		}
		skill["id"] = id
		document, err := withSkill(agent, skill)
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", id, err)
		}
		capabilities[i] = Capability{id, iface, document}
	}
	return capabilities, nil
}

// ReadDocument reads a file as the document of one capability.
func ReadDocument(data []byte, override Override) ([]byte, error) {
	agent, err := readObject(data)
	if err != nil {
		return nil, err
	}
	if err := override.apply(agent); err != nil {
		return nil, err
	}
	return feed.Marshal(agent)
}

// readObject takes a JSON-RPC answer for its result, and a bare array for tools.
func readObject(data []byte) (object, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	switch {
	case len(data) > MaxFileSize:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxFileSize>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("it is empty")
	case !utf8.Valid(data) || bytes.IndexByte(data[:min(len(data), 4)], 0) >= 0:
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			line := 1 + bytes.Count(data[:min(syntax.ByteOffset, int64(len(data)))], []byte("\n"))
			return nil, fmt.Errorf("it is not valid JSON: line %d: %w", line, syntax.Err)
		}
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	switch value := value.(type) {
	case []any:
		return object{"tools": value}, nil
	case object:
		if result, ok := value["result"].(object); ok && value["skills"] == nil {
			return result, nil
		}
		return value, nil
	}
	return nil, errors.New("it is not a JSON object")
}
