package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/internal/resource"
)

type webhooksCmd struct {
	Add    webhooksAddCmd    `cmd:"" help:"Have the log's pages POSTed to a URL, or resume a webhook that is failing or disabled."`
	List   webhooksListCmd   `cmd:"" help:"List webhooks, with their lag and last error."`
	Show   webhooksShowCmd   `cmd:"" help:"Show how a webhook stands."`
	Remove webhooksRemoveCmd `cmd:"" help:"Delete a webhook."`
}

type webhooksAddCmd struct {
	URL   string `arg:"" help:"Where pages are POSTed."`
	Since *int64 `placeholder:"SEQ" help:"The last seq that the receiver holds (default: none, or where a known webhook was)."`
	reportFlags
}

func (c *webhooksAddCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodPost, "/v1/webhooks", resource.WebhookRequest{URL: c.URL, Since: c.Since}, printWebhook)
}

func printWebhook(w resource.Webhook) error {
	rows := [][]string{
		{"id", w.ID},
		{"url", w.URL},
		{"added by", w.Owner},
		{"state", w.State},
		{"lag", fmt.Sprint(w.Lag)},
		{"delivered", ago(w.DeliveredAt)},
	}
	if w.FailingSince != nil {
		rows = append(rows, []string{"first failed", ago(w.FailingSince)})
	}
	return printFields(append(rows, problemRows(w.Problem)...))
}

type webhooksListCmd struct{ listFlags }

func (c *webhooksListCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/webhooks", url.Values{}, "No webhooks. Add one with `registry webhooks add URL`.",
		[]string{"ID", "STATE", "LAG", "DELIVERED", "PROBLEM", "ADDED BY", "URL"}, func(w resource.Webhook) []string {
			return []string{w.ID, w.State, fmt.Sprint(w.Lag), ago(w.DeliveredAt), problemCode(w.Problem), cmp.Or(w.Owner, "operator"), w.URL}
		})
}

// webhookArg is embedded by commands about one webhook.
type webhookArg struct {
	ID string `arg:"" help:"The webhook's id."`
}

func (c webhookArg) path() string { return "/v1/webhooks/" + url.PathEscape(c.ID) }

type webhooksShowCmd struct {
	webhookArg
	reportFlags
}

func (c *webhooksShowCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodGet, c.path(), nil, printWebhook)
}

type webhooksRemoveCmd struct {
	webhookArg
	serverFlags
}

func (c *webhooksRemoveCmd) Run(ctx context.Context) error {
	return c.remove(ctx, c.path(), "removed %s", c.ID)
}
