package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry/subscriber"
)

type agentsProveCmd struct {
	DID            string         `arg:"" name:"did" help:"The agent's DID or short name."`
	RegistryID     string         `placeholder:"DID" help:"The registry's DID. Without it, the first one seen is taken."`
	Feed           string         `placeholder:"URL" help:"The agent's own feed, if you know where it is."`
	FromCheckpoint bool           `help:"Read the registry's log from its latest checkpoint."`
	AllowNetwork   []netip.Prefix `placeholder:"CIDR" help:"A private network to which the agent's signed URL may lead."`
	serverFlags
	jsonFlag
}

func (c *agentsProveCmd) Run(ctx context.Context) error {
	c.DID = store.FullName(c.DID)
	if err := cmp.Or(checkDID("the agent is named by its DID", c.DID), checkDID("--registry-id", c.RegistryID)); err != nil {
		return err
	}
	if _, err := feedhttp.ParseURL(c.Feed); err != nil && c.Feed != "" {
		return usagef("--feed: %w", err)
	}
	server, err := c.connect()
	if err != nil {
		return err
	}
	var backlog backlogBar
	log := feedhttp.Follower{
		URL:            feedhttp.Route(server.url, "/feed"),
		FromCheckpoint: c.FromCheckpoint, Progress: backlog.show,
		AdoptPruned: true, // under a successor's DID, the log begins at a checkpoint
	}
	proof, err := subscriber.Prover{Log: log, RegistryID: c.RegistryID, FeedURL: c.Feed, AllowNetwork: c.AllowNetwork}.Prove(ctx, c.DID)
	backlog.finish()
	if err != nil {
		return explainFollowing(err)
	}
	return failUnless(proof.OK(), c.print(proof, func() error { return c.printProof(proof) }))
}

func (c *agentsProveCmd) printProof(proof *subscriber.Proof) error {
	if proof.Verdict == subscriber.ProvedFromCheckpoint {
		printf("%s %d", proof.Verdict, *proof.Checkpoint)
	} else {
		printf("%s", proof.Verdict)
	}
	rows := [][]string{
		{"log", fmt.Sprintf("entry %d of %s", proof.LogSeq, proof.RegistryID)},
		{"record", proof.FactsHash},
	}
	if proof.Source.Hash != "" {
		rows = append(rows, []string{"source", fmt.Sprintf("entry %d of %s", proof.Source.Seq, proof.AgentID)})
	}
	for _, finding := range proof.Findings {
		rows = append(rows, []string{string(finding.Kind), finding.Text})
	}
	if err := printTable(rows); err != nil {
		return err
	}
	if proof.Fork != nil {
		printf("--json prints the evidence of the fork.")
	} else if !proof.FirstHand && proof.Verdict != subscriber.Differs && c.Feed == "" {
		printf("To read the feed from the agent, give its URL with --feed, or its private network with --allow-network.")
	}
	return nil
}
