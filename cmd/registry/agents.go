package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"verifeed/internal/directory"
	"verifeed/web"
)

type agentsCmd struct {
	List   agentsListCmd   `cmd:"" help:"List agents."`
	Search agentsSearchCmd `cmd:"" help:"Find agents by what they can do, the best first."`
	Show   agentsShowCmd   `cmd:"" help:"Show one agent and its capabilities."`
	Prove  agentsProveCmd  `cmd:"" help:"Check, on this machine, that a listing is what the agent signed."`
}

// agentFilters is embedded by the commands that list agents.
type agentFilters struct {
	Capability string `placeholder:"NAME" help:"Only agents with this capability."`
	Interface  string `help:"Only agents with a capability that has this interface."`
	Tag        string `help:"Only agents with a capability that has this tag."`
}

func (f agentFilters) list(ctx context.Context, flags *listFlags, text, empty string) error {
	if f != (agentFilters{}) {
		empty = "No agent passes these filters."
	}
	return printList(ctx, flags, "/v1/agents", web.Query("q", text, "capability", f.Capability, "interface", f.Interface, "tag", f.Tag), empty,
		[]string{"AGENT", "NAME", "CAPABILITIES", "ENDPOINT"}, func(item directory.Item) []string {
			record := item.Facts()
			return []string{item.AgentID, web.Abridge(record.Label, 30), web.Abridge(strings.Join(item.Match.First(record), ", "), 50), cmp.Or(item.Endpoint, "-")}
		})
}

type agentsListCmd struct {
	agentFilters
	listFlags
}

func (c *agentsListCmd) Run(ctx context.Context) error {
	return c.list(ctx, &c.listFlags, "", "No agents are listed. Subscribe to one with `registry feeds add URL`.")
}

type agentsSearchCmd struct {
	Text []string `arg:"" help:"What you need, in your own words; or a DID, short name, alias, URN or endpoint."`
	agentFilters
	reportFlags
	Limit int `default:"10" placeholder:"N" help:"Print at most this many; 0 is all (default: 10)."`
}

func (c *agentsSearchCmd) Run(ctx context.Context) error {
	return c.list(ctx, &listFlags{c.reportFlags, c.Limit}, strings.Join(c.Text, " "), "No agent matches. Try other words.")
}

type agentsShowCmd struct {
	Name string `arg:"" name:"did" help:"The agent's DID, short name, alias or URN."`
	reportFlags
}

func (c *agentsShowCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodGet, "/v1/agents/"+url.PathEscape(c.Name), nil, printAgent)
}

func printAgent(item directory.Item) error {
	record := item.Facts()
	basis, entry := record.Metadata.Basis, fmt.Sprintf("entry %d of the log", item.Seq)
	if item.Seq < 0 {
		entry = "the snapshot at which this mirror began"
	}
	rows := [][]string{
		{"agent", item.AgentID},
		{"name", record.Label},
		{"alias", basis.Alias},
		{"description", web.Abridge(record.Description, 200)},
		{"endpoint", item.Endpoint},
		{"record", item.FactsHash + ", in " + entry},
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
		rows = append(rows, []string{skill.ID, web.Abridge(basis.Capabilities[skill.ID].Interface, 40), web.Abridge(skill.Description, 80)})
	}
	return printTable(rows)
}
