package main

import (
	"context"
	"strings"

	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/recovery"
	"verifeed/internal/egress"
)

type recoverCmd struct {
	node.Dirs
	Backup string   `placeholder:"FILE" type:"existingfile" help:"The backup to start from (default: the database in --data, if there is one)."`
	From   []string `placeholder:"URL|FILE" sep:"none" help:"A copy of the log, for the entries after the backup: a mirror's or a peer's feed URL, or saved output of follow. Repeatable."`
	ID     string   `placeholder:"DID" help:"The log's DID, if neither a database nor the state directory is left to give it."`
	NewKey bool     `help:"If the log cannot safely be continued, start it again from seq 0 under a new key. Every follower must then be given the new DID."`
	Relist bool     `help:"With --new-key, list agents as they were last seen, before their feeds confirm it. This can undo withdrawals."`
	jsonFlag
}

func (c *recoverCmd) Run(ctx context.Context) error {
	if err := checkDID("--id", c.ID); err != nil {
		return err
	}
	if c.Relist && !c.NewKey {
		return usagef("--relist goes with --new-key")
	}
	var bar backlogBar
	o := recovery.Options{
		Data: c.Data, State: c.State(), Backup: c.Backup, ID: c.ID, NewKey: c.NewKey, Relist: c.Relist,
		Client: egress.For(c.From...).Client, OpenFile: openText, Notef: notef, Progress: bar.show,
	}
	for _, from := range c.From {
		if strings.Contains(from, "://") {
			o.URLs = append(o.URLs, from)
		} else {
			o.Files = append(o.Files, from)
		}
	}
	result, err := recovery.Run(ctx, o)
	bar.finish()
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(result)
	case result.NewKeyBecause != "":
		printf("The log starts again under a new key, because %s.\nGive every follower, mirror and peer its DID: %s", result.NewKeyBecause, result.FeedID)
	default:
		printf("The log %s is whole, and goes on under its key.", result.FeedID)
	}
	printf("Entries recovered: %d, of which after the backup: %d. Agents listed: %d. Feeds held until they are read again: %d.",
		result.Entries, result.Tail, result.Agents, result.Held)
	for _, id := range result.NoURL {
		printf("no URL: %s", id)
	}
	if len(result.NoURL) > 0 {
		notef("Those feeds cannot be polled. Each stays as it is until its agent pushes, or you run `registry feeds add URL --id DID`.")
	}
	if result.Replaced != "" {
		notef("The old database is kept in %s; delete that once you are content.", result.Replaced)
	}
	notef("Start the registry, and take a new backup.")
	return nil
}
