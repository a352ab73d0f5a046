package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"verifeed/ingest"
	"verifeed/internal/bus"
	"verifeed/internal/changelog"
	"verifeed/internal/egress"
)

// fewestSlots keeps over half of them in use, since room for a whole message is held free.
const fewestSlots = 2 * bus.MinSlots

// Scale is how a registry shares its ingest with other machines.
type Scale struct {
	bus.Cluster
	Replicas int `name:"nats-replicas" placeholder:"N" help:"Copies of each stream (default: 3 on a NATS cluster, else 1)."`
	Slots    int `default:"4096" help:"Feeds that this process fetches at once. With --nats, 0 leaves them all to workers."`
}

func (s Scale) check() error {
	if s.Slots < fewestSlots && (s.Slots != 0 || s.URL == "") {
		return fmt.Errorf("--slots must be %d at least, or 0 with --nats", fewestSlots)
	}
	if s.Replicas < 0 || s.Replicas > 5 || s.Replicas > 0 && s.URL == "" {
		return errors.New("--nats-replicas must be from 1 to 5, and needs --nats")
	}
	return s.Check()
}

// openBus names the bus after the log's first key, which a rotation does not
// change. The scheduler need not be loaded until the node runs.
func (n *Node) openBus(ctx context.Context, c Config, env Environment, log *changelog.Log, scheduler *ingest.Scheduler) (_ Bus, err error) {
	var b *bus.Bus
	if c.NATS.URL == "" {
		b, err = bus.Embed(filepath.Join(c.Data, "bus"), env.Logger)
	} else {
		b, err = bus.Dial(c.NATS.Cluster, c.NATS.Replicas, env.Logger)
	}
	if err != nil {
		return nil, err
	}
	n.onClose(func() error { b.Close(); return nil })
	b.Arrived, b.Working = scheduler.Arrived, scheduler.Working
	if b.Slots, err = c.NATS.Slots, b.Declare(ctx, log.Keys()[0].FeedID); err != nil {
		return nil, err
	}
	if since := log.Seq(); c.NATS.URL != "" {
		env.Logger.Info("joined NATS", "id", b.Name, "replicas", b.Replicas, "log_subject", b.LogSubject())
		n.parts = append(n.parts,
			func(ctx context.Context) error { return b.Keep(ctx, scheduler.Reissue) },
			func(ctx context.Context) error { return b.PublishLog(ctx, log, since) })
	}
	ready := n.health.Ready
	n.health.Ready = func() error { return cmp.Or(ready(), b.Err()) }
	n.health.Backlogs = append(n.health.Backlogs, func(ctx context.Context, backlog map[string]int64) {
		if b.Err() != nil {
			return // the status must not wait for NATS
		}
		if jobs, runs, err := b.Backlog(ctx); err == nil {
			backlog["ingest"], backlog["aggregator"] = int64(jobs), int64(runs)
		}
	})
	if env.WrapBus != nil {
		return env.WrapBus(b), nil
	}
	return b, nil
}

// A WorkerConfig is a worker's settings.
type WorkerConfig struct {
	bus.Cluster
	ID    string `placeholder:"DID" help:"The first DID of the registry's log, if the NATS account has several registries."`
	Slots int    `default:"4096" help:"Feeds fetched at once."`
	Egress
}

// Check returns what is wrong with the settings.
func (c *WorkerConfig) Check() error {
	if c.URL == "" {
		return errors.New("--nats must name the NATS servers that `registry serve --nats` uses")
	}
	if c.Slots < fewestSlots || c.FetchTimeout < time.Millisecond {
		return fmt.Errorf("--slots must be %d at least, and --fetch-timeout 1ms", fewestSlots)
	}
	return c.Cluster.Check()
}

// RunWorker does a registry's jobs until ctx ends. It keeps no file: a large
// page waits, already unlinked, in the system's temporary directory.
func RunWorker(ctx context.Context, c WorkerConfig, env Environment) error {
	b, err := bus.Dial(c.Cluster, 0, env.Logger)
	if err != nil {
		return err
	}
	defer b.Close()
	if b.Slots, err = c.Slots, b.Join(ctx, c.ID); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	env.Logger.Info("taking jobs", "id", b.Name, "slots", b.Slots)
	client := egress.New(c.AllowNetwork)
	defer client.Close()
	return ingest.NewWorker(b, client, c.FetchTimeout, os.TempDir(), env.Logger).Run(ctx)
}
