package main

import (
	"context"
	"net/http"

	"verifeed/web/api"
)

type rotateKeyCmd struct{ reportFlags }

func (c *rotateKeyCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodPost, "/v1/rotate-key", nil, func(rotation api.Rotation) error {
		printf("%s", rotation.FeedID)
		notef("The log continues under this DID, and followers cross over by themselves. Copy the new key from the state directory, and take a new backup.")
		return nil
	})
}
