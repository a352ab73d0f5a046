package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"verifeed/internal/directory"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

type agentsCmd struct {
	List  agentsListCmd  `cmd:"" help:"List agents."`
	Show  agentsShowCmd  `cmd:"" help:"Show one agent and its capabilities."`
	Prove agentsProveCmd `cmd:"" help:"Check, on this machine, that a listing is what the agent signed."`
}

type agentsListCmd struct {
	Capability string `placeholder:"NAME" help:"Only agents with this capability."`
	Interface  string `help:"Only agents with a capability that has this interface."`
	listFlags
}

func (c *agentsListCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/agents", query("capability", c.Capability, "interface", c.Interface),
		"No agents are listed. Subscribe to one with `registry feeds add URL`.",
		[]string{"AGENT", "NAME", "CAPABILITIES", "ENDPOINT"}, func(item directory.Item) []string {
			record := recordOf(item)
			var names []string
			for _, skill := range record.Skills {
				names = append(names, skill.ID)
			}
			return []string{item.AgentID, brief(record.Label, 30), brief(strings.Join(names, ", "), 50), cmp.Or(item.Endpoint, "-")}
		})
}

// recordOf returns an item's record, or an empty one where a mirror lacks it.
func recordOf(item directory.Item) *registry.Record {
	record, _ := registry.ParseRecord(item.Record)
	return cmp.Or(record, new(registry.Record))
}

// brief cuts text to fit a column.
func brief(text string, width int) string {
	if clipped := capability.Clip(text, width); clipped != text {
		return clipped + "…"
	}
	return text
}

type agentsShowCmd struct {
	Name string `arg:"" name:"did" help:"The agent's DID, short name or alias."`
	serverFlags
	jsonFlag
}

func (c *agentsShowCmd) Run(ctx context.Context) error {
	item, err := call[directory.Item](ctx, &c.serverFlags, http.MethodGet, "/v1/agents/"+url.PathEscape(c.Name), nil)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(item)
	}
	record := recordOf(item)
	basis := record.Metadata.Basis
	rows := [][]string{
		{"agent", item.AgentID},
		{"name", record.Label},
		{"alias", basis.Alias},
		{"description", brief(record.Description, 200)},
		{"endpoint", item.Endpoint},
		{"record", fmt.Sprintf("%s, in entry %d of the log", item.FactsHash, item.Seq)},
	}
	if item.Feed != nil {
		rows = append(rows, []string{"feed", fmt.Sprintf("%s; listed as of its entry %d; checked %s", item.Feed.State, basis.Source.Seq, ago(item.Feed.CheckedAt))})
	}
	if err := printFields(rows); err != nil {
		return err
	}
	printf("")
	rows = [][]string{{"CAPABILITY", "INTERFACE", "DESCRIPTION"}}
	for _, skill := range record.Skills {
		rows = append(rows, []string{skill.ID, brief(basis.Capabilities[skill.ID].Interface, 40), brief(skill.Description, 80)})
	}
	return printTable(rows)
}
