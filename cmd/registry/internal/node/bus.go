package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"verifeed/ingest"
	"verifeed/internal/bus"
	"verifeed/internal/changelog"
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
func (n *Node) openBus(ctx context.Context, c Scale, log *changelog.Log, scheduler *ingest.Scheduler) (_ Bus, err error) {
	var b *bus.Bus
	if c.URL == "" {
		b, err = bus.Embed(filepath.Join(n.dataDir, "bus"), n.env.Logger)
	} else {
		b, err = bus.Dial(c.Cluster, c.Replicas, n.env.Logger)
	}
	if err != nil {
		return nil, err
	}
	n.onClose(func() error { b.Close(); return nil })
	b.Arrived, b.Working = scheduler.Arrived, scheduler.Working
	if b.Slots, err = c.Slots, b.Declare(ctx, log.Keys()[0].FeedID); err != nil {
		return nil, err
	}
	if since := log.Seq(); c.URL != "" {
		n.env.Logger.Info("joined NATS", "id", b.Name, "replicas", b.Replicas, "log_subject", b.LogSubject())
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
	if n.env.WrapBus != nil {
		return n.env.WrapBus(b), nil
	}
	return b, nil
}
