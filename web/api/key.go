package api

import (
	"context"

	"verifeed/internal/store"
	"verifeed/web"
)

// A Rotation is the result of rotating the log's key.
type Rotation struct {
	FeedID string `json:"feed_id" doc:"The DID that signs the log from now on"`
}

func (s routes) mountKey() {
	web.Register(s.Site, operation.route("POST /v1/rotate-key", web.Operator, "Continue the log under a new key"),
		func(context.Context, *struct{}) (Rotation, error) {
			id, err := s.RotateKey()
			return Rotation{id}, store.Refusal(err)
		})
}
