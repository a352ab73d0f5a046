package main

import (
	"context"

	"verifeed/cmd/registry/internal/node"
	"verifeed/internal/audit"
)

type auditCmd struct {
	node.Dirs
	jsonFlag
}

func (c *auditCmd) Run(ctx context.Context) error {
	bar := newProgress(0)
	found, err := audit.Run(ctx, audit.Options{Data: c.Data, State: c.State(), Progress: func(done, total int64) {
		bar.SetTotal(total).SetCurrent(done)
	}})
	bar.Finish()
	if err != nil {
		return err
	}
	return failUnless(found.OK, c.print(found, func() error { printAudit(found); return nil }))
}

func printAudit(r *audit.Report) {
	for _, fault := range r.Faults {
		printf("%s", fault.String())
	}
	verdict := "ok"
	if !r.OK {
		verdict = "FAILED"
	}
	printf("%s: %d log entries, %d checkpoints, %d agents, %d records; %d feeds, %d entries, %d documents, %d proofs of forks",
		verdict, r.LogEntries, r.Checkpoints, r.Agents, r.Records, r.Feeds, r.FeedEntries, r.Documents, r.Evidence)
	if !r.MarkChecked {
		notef("The mark was not checked, as is right for a backup or a mirror. For a registry's data directory, name a readable --state-dir.")
	}
	if !r.OK {
		notef("Faults found: %d. Keep this directory, and run `registry recover` with a sound backup; give a mirror a new --data.", int64(len(r.Faults))+r.Unlisted)
	}
}
