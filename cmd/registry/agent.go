package main

import (
	"errors"
	"fmt"
	"os"

	"verifeed/feed"
	"verifeed/feed/issuer"
	"verifeed/profiles/capability/kit"
)

// agentKeyVariable has no flag, so that the key shows in no list of processes.
const agentKeyVariable = "REGISTRY_AGENT_KEY"

type agentCmd struct {
	Dir string `default:"agent" help:"The directory of the agent's key and log."`

	Init       agentInitCmd       `cmd:"" help:"Make a key and start a feed. Prints its DID."`
	Sync       agentSyncCmd       `cmd:"" help:"Announce and withdraw what differs from an A2A card, AgentFacts file or MCP tool list."`
	Announce   agentAnnounceCmd   `cmd:"" help:"Add or replace one capability."`
	Withdraw   agentWithdrawCmd   `cmd:"" help:"Remove capabilities."`
	Serve      agentServeCmd      `cmd:"" help:"Serve the feed over HTTP."`
	Export     agentExportCmd     `cmd:"" help:"Write the feed as files for a static host."`
	Push       agentPushCmd       `cmd:"" help:"Send a registry what it lacks."`
	Status     agentStatusCmd     `cmd:"" help:"Show how a registry sees the agent."`
	Locate     agentLocateCmd     `cmd:"" help:"Say that the feed has moved."`
	Checkpoint agentCheckpointCmd `cmd:"" help:"Append a checkpoint, from which subscribers can start."`
	Rotate     agentRotateCmd     `cmd:"" help:"Hand the feed to a new key. Prints its DID."`
	Restore    agentRestoreCmd    `cmd:"" help:"Rebuild the directory from what is published, with the key in $REGISTRY_AGENT_KEY."`
}

// agentKey returns the key in the environment, or nil.
func agentKey() (*feed.Signer, error) {
	text := os.Getenv(agentKeyVariable)
	if text == "" {
		return nil, nil
	}
	key, err := feed.ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("$%s: %w, as in an agent's file \"key\"", agentKeyVariable, err)
	}
	return key, nil
}

// write runs a change with the directory locked.
func (c *agentCmd) write(change func(*kit.Agent) error) error {
	key, err := agentKey()
	if err != nil {
		return err
	}
	agent, err := kit.Open(c.Dir, key)
	if err != nil {
		return adviseAgent(err)
	}
	return errors.Join(change(agent), agent.Close())
}

// read runs a command that needs neither the key nor the lock.
func (c *agentCmd) read(use func(*issuer.Log) error) error {
	log, err := issuer.Read(c.Dir)
	if err == nil {
		err = use(log)
	}
	return adviseAgent(err)
}

// adviseAgent adds the command that puts an error right.
func adviseAgent(err error) error {
	for cause, advice := range map[error]string{
		issuer.ErrNoFeed:  "start one with `registry agent init`, or name its directory with --dir",
		issuer.ErrNoKey:   "put the agent's key in that file or in $" + agentKeyVariable,
		issuer.ErrNoLog:   "run `registry agent restore`, or start a new feed under a new key in an empty directory",
		issuer.ErrStale:   "use the newest copy, or run `registry agent restore` in an empty directory",
		issuer.ErrTooLong: "run `registry agent checkpoint --prune` first",
	} {
		if errors.Is(err, cause) {
			return fmt.Errorf("%w; %s", err, advice)
		}
	}
	return err
}
