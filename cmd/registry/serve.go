package main

import (
	"context"
	"log/slog"
	"os"

	"verifeed/cmd/registry/internal/node"
)

type serveCmd struct{ node.Config }

func (c *serveCmd) Run(ctx context.Context) error {
	n, err := node.Open(ctx, c.Config, environment())
	if err != nil {
		return err
	}
	notef("log %s", n.Site.Log.Key().FeedID)
	notef("listening on %s", n.URL)
	return n.Run(ctx)
}

// environment logs to standard error. The text handler quotes what is not printable.
func environment() node.Environment {
	return node.Environment{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)), Version: version()}
}
