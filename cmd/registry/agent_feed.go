package main

import (
	"context"
	"os"

	"verifeed/feed/issuer"
	"verifeed/profiles/capability/kit"
)

type agentInitCmd struct {
	URL string `placeholder:"URL" help:"Where the feed will be served, such as https://example.com/agent/feed. Leave it out if the agent only pushes."`
}

func (c *agentInitCmd) Run(parent *agentCmd) error {
	if os.Getenv(agentKeyVariable) != "" {
		return usagef("$%s is set, and init makes a new key; unset it, or run `registry agent restore` to go on with that key's feed", agentKeyVariable)
	}
	agent, err := kit.Create(parent.Dir, c.URL)
	if err != nil {
		return adviseAgent(err)
	}
	printf("%s", agent.Log().ID())
	notef("The key and the log are in %s. Keep both, and never sign from an old copy.", parent.Dir)
	return agent.Close()
}

type agentLocateCmd struct {
	URL string `arg:"" help:"The feed's new URL, or \"\" if the agent only pushes."`
}

func (c *agentLocateCmd) Run(parent *agentCmd) error {
	return parent.write(func(agent *kit.Agent) error {
		if err := agent.Locate(c.URL); err != nil {
			return err
		}
		notef("Entry %d says where the feed is. Push it, or serve it at the old URL too until registries have read it.", agent.Log().Tip().Seq)
		return nil
	})
}

type agentCheckpointCmd struct {
	Prune bool `help:"Serve the feed from the checkpoint on, and delete the documents that it no longer needs."`
}

func (c *agentCheckpointCmd) Run(parent *agentCmd) error {
	return parent.write(func(agent *kit.Agent) error {
		seq := agent.Log().Tip().Seq + 1
		if err := agent.Checkpoint(c.Prune); err != nil {
			return err
		}
		printf("checkpoint %d", seq)
		return nil
	})
}

type agentRotateCmd struct{}

func (*agentRotateCmd) Run(parent *agentCmd) error {
	return parent.write(func(agent *kit.Agent) error {
		if err := agent.Rotate(); err != nil {
			return err
		}
		printf("%s", agent.Log().ID())
		notef("The new key is in %s, in place of the old. Publish the feed, and replace every copy of the key.", parent.Dir)
		return nil
	})
}

type agentRestoreCmd struct {
	URL   string   `placeholder:"URL" help:"The feed's own URL. Leave it out only if the agent only pushes."`
	Relay []string `placeholder:"URL" help:"A registry that follows the feed. Name every one that it is pushed to."`
}

func (c *agentRestoreCmd) Run(ctx context.Context, parent *agentCmd) error {
	if c.URL == "" && len(c.Relay) == 0 {
		return usagef("give the feed's own --url, and a --relay for every registry that it is pushed to")
	}
	key, err := agentKey()
	if err != nil {
		return err
	}
	agent, err := kit.Restore(ctx, parent.Dir, key, issuer.Sources{Client: commandClient(""), URL: c.URL, Relays: c.Relay})
	if err != nil {
		return adviseAgent(err)
	}
	printf("%s", agent.Log().ID())
	notef("Restored through entry %d. Live capabilities: %d.", agent.Log().Tip().Seq, len(agent.Capabilities()))
	return agent.Close()
}
