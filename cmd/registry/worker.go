package main

import (
	"context"

	"verifeed/cmd/registry/internal/node"
	"verifeed/internal/store"
)

type workerCmd struct{ node.WorkerConfig }

func (c *workerCmd) Run(ctx context.Context) error {
	if err := checkDID("--id", store.FullName(c.ID)); err != nil {
		return err
	}
	return node.RunWorker(ctx, c.WorkerConfig, environment())
}
