package main

import (
	"context"

	"verifeed/cmd/registry/internal/node"
)

type mirrorCmd struct{ node.MirrorConfig }

func (c *mirrorCmd) Run(ctx context.Context) error {
	if err := checkDID("--id", c.ID); err != nil {
		return err
	}
	n, err := node.OpenMirror(c.MirrorConfig, environment())
	if err != nil {
		return err
	}
	notef("listening on %s", n.URL)
	return explainFollowing(n.Run(ctx))
}
