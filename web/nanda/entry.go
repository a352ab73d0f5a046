package nanda

import (
	"slices"
	"strings"
	"unicode/utf16"

	"verifeed/feed"
	"verifeed/internal/directory"
)

// The media types of entries.
const (
	typeCard     = "application/a2a-agent-card+json"
	typeRecord   = "application/json"
	typeRegistry = "application/ai-registry+json"
)

// The index's limits on an entry, and ours on its capabilities.
const (
	maxName         = 255
	maxDescription  = 2000
	maxTags         = 20
	maxTag          = 64
	maxCapabilities = 50
)

// An entry is an agent in a catalog. The index reads only its mediaType, and ARD only its type.
type entry struct {
	Identifier   string            `json:"identifier"`
	DisplayName  string            `json:"displayName"`
	Type         string            `json:"type"`
	MediaType    string            `json:"mediaType"`
	URL          string            `json:"url"`
	Description  string            `json:"description,omitempty"`
	Tags         []string          `json:"tags,omitempty"`
	Capabilities []string          `json:"capabilities,omitempty"`
	Version      string            `json:"version,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
}

func (s routes) entry(item directory.Item) entry {
	record, name := item.Facts(), feed.ShortName(item.AgentID)
	capabilities := item.Match.First(record)
	e := entry{
		Identifier: s.Directory.URN(item.AgentID), DisplayName: filled(clip(record.Label, maxName), name),
		Type: typeRecord, URL: s.PublicURL + "/nanda/resolve?agent=" + name,
		Description: clip(record.Description, maxDescription), Version: record.Version,
		Capabilities: capabilities[:min(len(capabilities), maxCapabilities)],
		Metadata:     map[string]string{"did": item.AgentID, "facts_hash": item.FactsHash},
	}
	if record.HasCard() {
		e.Type, e.URL = typeCard, s.PublicURL+"/cards/"+name+".json"
	}
	e.MediaType = e.Type
	for _, skill := range record.Skills {
		for _, tag := range skill.Tags {
			if tag = clip(tag, maxTag); len(e.Tags) < maxTags && !slices.Contains(e.Tags, tag) {
				e.Tags = append(e.Tags, tag)
			}
		}
	}
	return e
}

// clip cuts text to a length as JavaScript counts it, in UTF-16.
func clip(text string, length int) string {
	for i, r := range text {
		if length -= utf16.RuneLen(r); length < 0 {
			return text[:i]
		}
	}
	return text
}

// filled returns the first text that is not blank, or else the last.
func filled(texts ...string) (text string) {
	for _, text = range texts {
		if strings.TrimSpace(text) != "" {
			break
		}
	}
	return text
}
