package node

import (
	"context"

	"verifeed/internal/egress"
	"verifeed/internal/statedir"
	"verifeed/publish/webhook"
	"verifeed/web/api"
)

// WebhookQuotas bound strangers' webhooks.
type WebhookQuotas struct {
	WebhooksPerAddress int `default:"10" help:"Webhooks that strangers at one address may add."`
	WebhooksPerDomain  int `default:"10" help:"Strangers' webhooks in one registrable domain."`
}

// openWebhooks sets n.Webhooks, and mounts their routes.
func (n *Node) openWebhooks(ctx context.Context, c Config, blocks *statedir.Blocks, env Environment) error {
	// A client of their own, so that a slow receiver holds no connection that a feed on its host needs.
	client := egress.New(c.AllowNetwork)
	n.onClose(func() error { client.Close(); return nil })
	sender, err := webhook.Open(ctx, webhook.Config{
		DB: n.DB, Log: n.Site.Log, Transport: client, Timeout: c.FetchTimeout, Retry: c.PollInterval,
		PerAddress: c.WebhooksPerAddress, PerDomain: c.WebhooksPerDomain,
		Blocked: func(url string) bool { return blocks.Match("", url) != "" }, Now: env.Now, Logger: env.Logger,
	})
	if err != nil {
		return err
	}
	n.Webhooks, n.parts = sender, append(n.parts, sender.Run)
	n.health.Backlogs = append(n.health.Backlogs, func(_ context.Context, backlog map[string]int64) { backlog["webhooks"] = sender.Backlog() })
	api.MountWebhooks(n.Site, n.metrics, sender)
	n.pages.ShowWebhooks(sender)
	return nil
}
