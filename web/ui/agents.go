package ui

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"verifeed/internal/directory"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
	"verifeed/web"
)

// What the search shows: agents to a page, matching capabilities of each, and things that the text names.
const agentsPerPage, matchesShown, hitsShown = 20, 3, 5

type agentList struct {
	directory.Query
	Total       int64
	Hits        []hit
	Agents      []agentRow
	First, Next string // links
}

// Link returns the list's own link, with one filter changed.
func (l *agentList) Link(filter, value string) string { return l.at("ui/agents", filter, value) }

func (l *agentList) at(path, parameter, value string) string {
	query := web.Query("q", l.Text, "capability", l.Capability, "interface", l.Interface, "tag", l.Tag)
	if query.Del(parameter); value != "" {
		query.Set(parameter, value)
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// Filtered reports whether anything narrows the list.
func (l *agentList) Filtered() bool { return l.Text+l.Capability+l.Interface+l.Tag != "" }

// A hit is something that the text names outright.
type hit struct{ Link, Title, Note string }

type agentRow struct {
	Agent   name
	Record  *registry.Record
	Feed    *directory.FeedState
	Matched []capability.Skill
	Others  []string
}

func (p *pages) agents(r *http.Request) (*page, error) {
	query := r.URL.Query()
	l := &agentList{Query: directory.Query{
		Text: strings.TrimSpace(query.Get("q")), Capability: query.Get("capability"), Interface: query.Get("interface"), Tag: query.Get("tag"),
	}}
	cursor := query.Get("cursor")
	found, err := p.site.Directory.Search(r.Context(), l.Query, cursor, agentsPerPage)
	if err != nil {
		return nil, err
	}
	l.Total = found.Total
	for _, item := range found.Items {
		l.Agents = append(l.Agents, newAgentRow(item, l.Capability))
	}
	if found.Next != "" {
		l.Next = l.Link("cursor", found.Next)
	}
	shown := &page{template: "agents", Title: "Agents", Tab: "agents", JSON: l.at("v1/agents", "cursor", cursor), Data: l}
	if cursor != "" {
		l.First = l.Link("cursor", "")
		return shown, nil
	}
	return p.read(r, shown, l.lookUp)
}

func newAgentRow(item directory.Item, wanted string) agentRow {
	record := item.Facts()
	row := agentRow{Agent: nameIn(item.AgentID, record), Record: record, Feed: item.Feed}
	match := item.Match
	if match == nil && wanted != "" {
		match = &directory.Match{Capabilities: []string{wanted}}
	}
	row.Others = match.First(record)
	if match != nil {
		skills, n := skillsOf(record), min(len(match.Capabilities), matchesShown)
		for _, id := range row.Others[:n] {
			row.Matched = append(row.Matched, skills[id])
		}
		row.Others = row.Others[n:]
	}
	return row
}

// lookUp takes the text for a seq, for a hash, and for an agent that search does not list.
func (l *agentList) lookUp(v *store.View) error {
	if l.Text == "" {
		return nil
	}
	entry := func(seq int64, note string) {
		l.Hits = append(l.Hits, hit{fmt.Sprintf("ui/log/%d", seq), fmt.Sprintf("Entry %d", seq), note})
	}
	last, err := v.LastSeq()
	if err != nil {
		return err
	}
	if seq := number(strings.TrimPrefix(l.Text, "#"), newest); seq <= last {
		entry(seq, "of this registry's log")
	}
	hashed, err := v.FindHash(strings.TrimPrefix(strings.ToLower(l.Text), "sha256:"), hitsShown)
	if err != nil {
		return err
	}
	for _, seq := range hashed.Entries {
		entry(seq, "has this hash")
	}
	for _, seq := range hashed.Records {
		entry(seq, "commits to the record with this hash")
	}
	for _, id := range hashed.Feeds {
		agent, err := nameOf(v, id)
		if err != nil {
			return err
		}
		l.Hits = append(l.Hits, hit{agent.Link(), agent.Title(), "names the document with this hash"})
	}
	known, err := findAgent(v, l.Text)
	if known != nil && !known.Listed() {
		l.Hits = append(l.Hits, hit{agentLink(known.id), short(known.id), "is known here, and not listed"})
	}
	return err
}
