// Package node joins the stages into a running registry.
package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"verifeed/aggregator"
	"verifeed/ingest"
	"verifeed/internal/bus"
	"verifeed/internal/durable"
	"verifeed/internal/egress"
	"verifeed/internal/federation"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
	"verifeed/publish"
	"verifeed/publish/webhook"
	"verifeed/web/api"
)

// A Bus is the queues between the stages.
type Bus interface {
	ingest.Bus
	Runs(ctx context.Context, apply func([]*bus.Run) error) error
}

// An Environment is what a registry takes from its process. Tests replace parts of it.
type Environment struct {
	Logger    *slog.Logger
	Version   string
	Now       func() time.Time // time.Now if nil
	WrapBus   func(Bus) Bus    // if set, stands between the stages and the bus
	WrapWrite durable.Wrapper  // if set, stands around each commit and each mark
}

// jobDeadline is how many fetch timeouts a job may take before it is issued again.
const jobDeadline = 4

// Open opens a registry's directories, creating a new identity if there is
// none, and listens. [Node.Run] then runs it.
func Open(ctx context.Context, c Config, env Environment) (*Node, error) {
	return open(c.Listen, c.Data, env, func(n *Node) error { return n.openRegistry(ctx, c) })
}

func (n *Node) openRegistry(ctx context.Context, c Config) error {
	env := n.env
	state, publisher, err := n.openLog(c.Dirs)
	if err != nil {
		return err
	}
	blocks, err := state.Blocks()
	if err != nil {
		return err
	}
	n.health.Ready = publisher.Err
	scheduler := &ingest.Scheduler{
		DB: n.DB, Interval: c.PollInterval, PerHost: c.HostJobs, Deadline: jobDeadline * c.FetchTimeout,
		Halted: func() bool { return errors.Is(publisher.Err(), store.ErrHalted) }, Now: env.Now, Logger: env.Logger,
	}
	queues, err := n.openBus(ctx, c.NATS, publisher.Log, scheduler)
	if err != nil {
		return err
	}
	// Each part has a client of its own, so that a slow receiver or peer holds no connection that a feed on its host needs.
	client := func() *egress.Client { return n.keep(egress.New(c.AllowNetwork)) }

	scheduler.Bus = queues
	worker := ingest.NewWorker(queues, client(), c.FetchTimeout, c.Data, env.Logger)
	writer := &aggregator.Writer{
		Publisher: publisher, Blocks: blocks, PollInterval: c.PollInterval, Now: env.Now, Logger: env.Logger,
		Limits: aggregator.Limits{DailyBytes: c.DailyMiB << 20, PerAddress: c.FeedsPerAddress, PerDomain: c.FeedsPerDomain, Hubs: c.Hub},
	}
	intake := &ingest.Intake{Worker: worker, DB: n.DB, Enroller: writer, Signer: publisher, Open: c.Open, Now: env.Now}
	writer.Committed = func(feeds []*store.Feed, receipts []bus.Receipt) {
		intake.Committed(receipts)
		scheduler.Committed(feeds, receipts)
	}
	if err := scheduler.Load(ctx); err != nil {
		return err
	}
	if err := writer.EnforceBlocks(); err != nil && publisher.Err() == nil {
		return err
	}
	webhooks, err := webhook.Open(ctx, webhook.Config{
		DB: n.DB, Log: publisher.Log, Transport: client(), Timeout: c.FetchTimeout, Retry: c.PollInterval,
		PerAddress: c.WebhooksPerAddress, PerDomain: c.WebhooksPerDomain,
		Blocked: func(url string) bool { return blocks.Match("", url) != "" }, Now: env.Now, Logger: env.Logger,
	})
	if err != nil {
		return err
	}
	n.backlog("webhooks", webhooks.Backlog)
	peers := federation.New(federation.Config{
		Log: publisher.Log, Publisher: publisher, Intake: intake, Client: client(), Interval: c.GossipInterval, Timeout: c.FetchTimeout,
		DailyBytes: c.DailyMiB << 20, FeedsPerPeer: c.FeedsPerPeer, Now: env.Now, Logger: env.Logger,
	})
	n.parts = append(n.parts, scheduler.Run, worker.Run, publisher.Run, webhooks.Run, peers.Run, func(ctx context.Context) error {
		return queues.Runs(ctx, func(runs []*bus.Run) error { return writer.Apply(ctx, runs) })
	})

	n.Controls = &api.Controls{Writer: writer, Intake: intake, Webhooks: webhooks, Peers: peers, Poke: scheduler.Poke, RotateKey: publisher.RotateKey}
	if err := n.openSite(c.HTTP, c.Open, publisher.Log); err != nil {
		return err
	}
	n.gauge("backup_age_seconds", "Time since the last `registry backup`; +Inf if there has been none.", n.backupAge)
	n.gauge("poll_overdue_seconds", "How long the most overdue poll has waited.", func() float64 { return scheduler.Overdue().Seconds() })
	return nil
}

// openLog locks the state directory, and opens the database and its publisher.
func (n *Node) openLog(dirs Dirs) (*statedir.Dir, *publish.Publisher, error) {
	state, err := statedir.Open(dirs.State())
	if err != nil {
		return nil, nil, err
	}
	n.onClose(state.Close)
	exists, err := store.Exists(dirs.Data)
	if err == nil && !exists {
		err = publish.Create(dirs.Data, state)
	}
	if err == nil {
		n.DB, err = store.Open(dirs.Data)
	}
	if err != nil {
		return nil, nil, err
	}
	n.onClose(n.DB.Close)
	n.DB.WrapWrite, state.WrapWrite = n.env.WrapWrite, n.env.WrapWrite
	publisher, err := publish.Open(n.DB, state, n.env.Now, n.env.Logger)
	return state, publisher, err
}
