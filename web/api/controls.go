package api

import (
	"context"
	"io"
	"net/http"

	"verifeed/feed/feedhttp"
	"verifeed/internal/federation"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// Controls is how a registry that signs is changed. A mirror has none.
// Their refusals are [*feedhttp.Problem]s.
type Controls struct {
	Writer
	Intake
	Webhooks  Webhooks
	Peers     *federation.Federation
	Poke      func(*store.Feed) // polls a feed soon
	RotateKey func() (feedID string, err error)
}

// Poll has a feed polled soon, or says why it cannot be.
func (c *Controls) Poll(f *store.Feed) error {
	switch {
	case !f.Active() && !f.SeeksSuccessor():
		return feedhttp.NewProblem(http.StatusConflict, f.State, "The feed is %s, so it is not polled.", f.State)
	case !f.Polled():
		return feedhttp.NewProblem(http.StatusConflict, "push_only", "The feed has no URL to poll; its agent pushes it.")
	}
	c.Poke(f)
	return nil
}

// A Writer makes the operator's changes. A name is a DID, short name or alias.
type Writer interface {
	Subscribe(wanted []resource.Subscription) (added int, err error)
	Remove(name string) error
	Pause(name string) error
	Resume(name string) error
	Reset(name string) error
	SetAlias(name, alias string) error
	Block(target string) (kept string, erased int, err error)
	Unblock(target string) error
	Blocked() []string
}

// An Intake takes what anyone sends. stranger is their address, or "" for the operator.
type Intake interface {
	Submit(ctx context.Context, want resource.Subscription, stranger string) (feedID string, err error)
	Push(ctx context.Context, page io.Reader, stranger string) (feedhttp.Receipt, error)
	PutDocument(ctx context.Context, digest string, body io.Reader) error
	PutDocuments(ctx context.Context, name string, lines io.Reader) error
}

// Webhooks keeps a registry's webhooks.
type Webhooks interface {
	// Add starts or resumes a webhook. stranger is the caller's address, or "" for the operator.
	Add(ctx context.Context, want resource.WebhookRequest, stranger string) (resource.Webhook, error)
	// List is for the operator alone. The oldest is first.
	List() []resource.Webhook
	Get(id string, operator bool) (resource.Webhook, error)
	Remove(id string, operator bool) error
}
