// Command registry runs a VeriFeed registry, and is the tool of its operators,
// its subscribers and its agents.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/willabides/kongplete"
)

// commands is the command line. Each command is a struct with a Run method, in
// a file of its own; Run may ask for a context.Context, which ends on a signal.
type commands struct {
	Serve      serveCmd      `cmd:"" help:"Run a registry."`
	Worker     workerCmd     `cmd:"" help:"Fetch and verify feeds for a registry, over NATS."`
	Mirror     mirrorCmd     `cmd:"" help:"Run a verifying read replica of a registry."`
	Demo       demoCmd       `cmd:"" help:"Run a throwaway registry with live sample agents, two of which misbehave."`
	Status     statusCmd     `cmd:"" help:"Show a registry's head, counts and backlog."`
	Feeds      feedsCmd      `cmd:"" help:"Manage a registry's subscriptions."`
	Agents     agentsCmd     `cmd:"" help:"Read a registry's directory."`
	Webhooks   webhooksCmd   `cmd:"" help:"Have a registry POST its log to URLs."`
	Peers      peersCmd      `cmd:"" help:"Exchange heads with other registries, and witness their logs."`
	RotateKey  rotateKeyCmd  `cmd:"" help:"Continue a registry's log under a new key."`
	Backup     backupCmd     `cmd:"" help:"Copy a registry's database, while it runs or not."`
	Recover    recoverCmd    `cmd:"" help:"Rebuild a stopped registry from a backup and copies of its log."`
	Audit      auditCmd      `cmd:"" help:"Verify everything in a data directory, and fold it again."`
	Agent      agentCmd      `cmd:"" help:"Keep and publish an agent's own feed."`
	Follow     followCmd     `cmd:"" help:"Verify a feed and print its entries as JSON Lines."`
	Verify     verifyCmd     `cmd:"" help:"Check a page, entry, head, cosignature, fork evidence or saved entries."`
	Completion completionCmd `cmd:"" help:"Print the line that makes a shell complete these commands."`
	Version    versionCmd    `cmd:"" help:"Print the version, which Go takes from the tag or commit that was built."`
}

// Exit statuses.
const (
	exitFailed = 1 // failed, or did not verify
	exitUsage  = 2
)

// A usageError is a command line that parses and still makes no sense.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	paceCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	parser := newParser(ctx)
	kongplete.Complete(parser)
	command, err := parser.Parse(spellOut(parser, args))
	if err != nil {
		err = usageError{err}
	} else {
		err = command.Run()
	}
	switch _, usage := errors.AsType[usageError](err); {
	case err == nil:
		return 0
	case usage:
		notef("registry: %v\nRun it with --help for usage.", err)
		return exitUsage
	case !errors.Is(err, errReported):
		notef("registry: %v", err)
	}
	return exitFailed
}
