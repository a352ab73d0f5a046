package main

import (
	"context"
	"net/http"

	"verifeed/web/api"
)

type rotateKeyCmd struct {
	serverFlags
	jsonFlag
}

func (c *rotateKeyCmd) Run(ctx context.Context) error {
	rotation, err := call[api.Rotation](ctx, &c.serverFlags, http.MethodPost, "/v1/rotate-key", nil)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(rotation)
	}
	printf("%s", rotation.FeedID)
	notef("The log continues under this DID, and followers cross over by themselves. Copy the new key from the state directory, and take a new backup.")
	return nil
}
