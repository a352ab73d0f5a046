package api

import (
	"context"

	"verifeed/internal/resource"
	"verifeed/web"
)

type webhookID struct {
	ID string `path:"id" doc:"From the answer that added it. It is all that a stranger's webhook needs; the operator's also need the token"`
}

func (s routes) mountWebhooks() {
	web.Register(s.Site, webhooks.route("POST /v1/webhooks", web.Open, "Have the log's pages POSTed to a URL; a stranger's must first echo a challenge"),
		func(ctx context.Context, in *struct{ Body resource.WebhookRequest }) (resource.Webhook, error) {
			return s.Webhooks.Add(ctx, in.Body, web.CallerOf(ctx).Stranger())
		})
	web.Register(s.Site, webhooks.route("GET /v1/webhooks", web.Operator, "List webhooks, with their lag and last error"),
		func(_ context.Context, q *Paging) (List[resource.Webhook], error) {
			return pageOf(s.Webhooks.List(), q, func(w *resource.Webhook) int64 { return w.Order })
		})
	web.Register(s.Site, webhooks.route("GET /v1/webhooks/{id}", web.Anyone, "How a webhook stands"),
		func(ctx context.Context, in *webhookID) (resource.Webhook, error) {
			return s.Webhooks.Get(in.ID, web.CallerOf(ctx).Operator)
		})
	web.Register(s.Site, webhooks.route("DELETE /v1/webhooks/{id}", web.Anyone, "Delete a webhook"),
		func(ctx context.Context, in *webhookID) (Done, error) {
			return Done{}, s.Webhooks.Remove(in.ID, web.CallerOf(ctx).Operator)
		})
}
