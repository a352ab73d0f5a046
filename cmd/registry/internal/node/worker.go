package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"verifeed/ingest"
	"verifeed/internal/bus"
	"verifeed/internal/egress"
)

// A WorkerConfig is a worker's settings.
type WorkerConfig struct {
	bus.Cluster
	ID    string `placeholder:"DID" help:"The first DID of the registry's log, if the NATS account has several registries."`
	Slots int    `default:"4096" help:"Feeds fetched at once."`
	Egress
}

// Validate returns what is wrong with the settings.
func (c *WorkerConfig) Validate() error {
	if c.URL == "" {
		return errors.New("--nats must name the NATS servers that `registry serve --nats` uses")
	}
	if c.Slots < fewestSlots || c.FetchTimeout < time.Millisecond {
		return fmt.Errorf("--slots must be %d at least, and --fetch-timeout 1ms", fewestSlots)
	}
	return c.Check()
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
