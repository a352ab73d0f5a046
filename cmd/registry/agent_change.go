package main

import (
	"fmt"

	"verifeed/profiles/capability"
	"verifeed/profiles/capability/kit"
)

// agentOverride has the fields of [kit.Override].
type agentOverride struct {
	Name     string `help:"The agent's name."`
	Endpoint string `placeholder:"URL" help:"Where the agent is called."`
}

type agentSyncCmd struct {
	File string `arg:"" help:"An A2A card, an AgentFacts file or an MCP tools/list result; - for standard input."`
	agentOverride
	DryRun bool `help:"Show what would be appended, and append nothing."`
	jsonFlag
}

func (c *agentSyncCmd) Run(parent *agentCmd) error {
	data, err := readText(c.File, kit.MaxFileSize)
	if err != nil {
		return err
	}
	capabilities, err := kit.ReadCapabilities(data, kit.Override(c.agentOverride))
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	return parent.change(c.JSON, c.DryRun, func(agent *kit.Agent) ([]kit.Change, error) {
		if len(capabilities) > 0 && capability.ReadFacts(capabilities[0].Document).Endpoint == "" {
			notef("%s gives no http(s) endpoint, so the agent will be listed without one; set it with --endpoint.", c.File)
		}
		if c.DryRun {
			return agent.Diff(capabilities)
		}
		return agent.Sync(capabilities)
	})
}

type agentAnnounceCmd struct {
	Capability  string   `arg:"" help:"The capability's name."`
	Interface   string   `help:"How it is called: usually a2a, mcp or an OpenAPI URL."`
	Description string   `xor:"description" help:"What it does."`
	Tag         []string `xor:"tag" help:"A word to find it by."`
	Facts       string   `xor:"description,tag" placeholder:"FILE" help:"An AgentFacts file or A2A card that describes it, in place of --description and --tag."`
	agentOverride
	jsonFlag
}

func (c *agentAnnounceCmd) Run(parent *agentCmd) error {
	override := kit.Override(c.agentOverride)
	var document []byte
	if c.Facts != "" {
		data, err := readText(c.Facts, kit.MaxFileSize)
		if err != nil {
			return err
		}
		if document, err = kit.ReadDocument(data, override); err != nil {
			return fmt.Errorf("%s: %w", c.Facts, err)
		}
	}
	return parent.change(c.JSON, false, func(agent *kit.Agent) ([]kit.Change, error) {
		described, err := agent.Describe(capability.Skill{ID: c.Capability, Description: c.Description, Tags: c.Tag}, c.Interface, override)
		if err != nil {
			return nil, err
		}
		if document != nil {
			described.Document = document
		}
		return agent.Announce(described)
	})
}

type agentWithdrawCmd struct {
	Capability []string `arg:"" help:"The names of live capabilities."`
	Reason     string   `default:"withdrawn" help:"Why, for subscribers to read."`
	jsonFlag
}

func (c *agentWithdrawCmd) Run(parent *agentCmd) error {
	return parent.change(c.JSON, false, func(agent *kit.Agent) ([]kit.Change, error) { return agent.Withdraw(c.Reason, c.Capability...) })
}

// change runs a change of capabilities, and prints what it appended.
func (c *agentCmd) change(asJSON, dryRun bool, run func(*kit.Agent) ([]kit.Change, error)) error {
	return c.write(func(agent *kit.Agent) error {
		changes, err := run(agent)
		if err != nil {
			return err
		}
		seq := agent.Log().Tip().Seq
		if asJSON {
			return printJSON(map[string]any{"feed_id": agent.Log().ID(), "seq": seq, "changes": changes, "dry_run": dryRun})
		}
		for _, change := range changes {
			printf("%s %s", change.Action, change.Capability)
		}
		switch {
		case len(changes) == 0:
			notef("Nothing differs; the feed still ends at entry %d.", seq)
		case dryRun:
			notef("Nothing was appended, since this is a dry run.")
		default:
			notef("The feed now ends at entry %d.", seq)
		}
		return nil
	})
}
