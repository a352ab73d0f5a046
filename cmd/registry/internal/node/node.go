// Package node joins the stages into a running registry.
package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"verifeed/aggregator"
	"verifeed/ingest"
	"verifeed/internal/bus"
	"verifeed/internal/durable"
	"verifeed/internal/egress"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
	"verifeed/publish"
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
	return open(c.Listen, c.Data, env, func(n *Node, env Environment) error { return n.openRegistry(ctx, c, env) })
}

func (n *Node) openRegistry(ctx context.Context, c Config, env Environment) error {
	state, publisher, err := n.openLog(c.Dirs, env)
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
	queues, err := n.openBus(ctx, c, env, publisher.Log, scheduler)
	if err != nil {
		return err
	}
	client := egress.New(c.AllowNetwork)
	n.onClose(func() error { client.Close(); return nil })

	scheduler.Bus = queues
	worker := ingest.NewWorker(queues, client, c.FetchTimeout, c.Data, env.Logger)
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
	if _, err := writer.EnforceBlocks(); err != nil && publisher.Err() == nil {
		return err
	}
	n.parts = append(n.parts, scheduler.Run, worker.Run, publisher.Run, func(ctx context.Context) error {
		return queues.Runs(ctx, func(runs []*bus.Run) error { return writer.Apply(ctx, runs) })
	})

	if err := n.openSite(c.Data, c.HTTP, c.Open, publisher.Log, env); err != nil {
		return err
	}
	if err := n.openWebhooks(ctx, c, blocks, env); err != nil {
		return err
	}
	n.openPeers(c, publisher, intake, env)
	controls := api.Controls{Writer: writer, Intake: intake, Poke: scheduler.Poke, RotateKey: publisher.RotateKey}
	api.MountFeeds(n.Site, controls)
	n.pages.Operate(controls)
	n.gaugeBackups(c.Data, env)
	n.gauge("poll_overdue_seconds", "How long the most overdue poll has waited.", func() float64 { return scheduler.Overdue().Seconds() })
	return nil
}

func (n *Node) gauge(name, help string, value func() float64) {
	n.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}

// openLog locks the state directory, and opens the database and its publisher.
func (n *Node) openLog(dirs Dirs, env Environment) (*statedir.Dir, *publish.Publisher, error) {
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
	n.DB.WrapWrite, state.WrapWrite = env.WrapWrite, env.WrapWrite
	publisher, err := publish.Open(n.DB, state, env.Now, env.Logger)
	return state, publisher, err
}
