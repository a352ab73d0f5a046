package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/feed/feedhttp"
	"verifeed/web/api"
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
	statusFlags
}

func (c *webhooksAddCmd) Run(ctx context.Context) error {
	return c.printWebhook(ctx, http.MethodPost, "/v1/webhooks", feedhttp.WebhookRequest{URL: c.URL, Since: c.Since})
}

func (c *statusFlags) printWebhook(ctx context.Context, method, path string, body any) error {
	w, err := call[feedhttp.Webhook](ctx, &c.serverFlags, method, path, body)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(w)
	}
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
	if p := w.Problem; p != nil {
		rows = append(rows, []string{"problem", p.Code + ": " + p.Message}, []string{"cause", p.Detail})
	}
	return printFields(rows)
}

type webhooksListCmd struct{ listFlags }

func (c *webhooksListCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/webhooks", query(), "No webhooks. Add one with `registry webhooks add URL`.",
		[]string{"ID", "STATE", "LAG", "DELIVERED", "PROBLEM", "ADDED BY", "URL"}, func(w feedhttp.Webhook) []string {
			problem := cmp.Or(w.Problem, &feedhttp.Trouble{Code: "-"})
			return []string{w.ID, w.State, fmt.Sprint(w.Lag), ago(w.DeliveredAt), problem.Code, cmp.Or(w.Owner, "operator"), w.URL}
		})
}

// webhookArg is embedded by commands about one webhook.
type webhookArg struct {
	ID string `arg:"" help:"The webhook's id."`
}

func (c webhookArg) path() string { return "/v1/webhooks/" + url.PathEscape(c.ID) }

type webhooksShowCmd struct {
	webhookArg
	statusFlags
}

func (c *webhooksShowCmd) Run(ctx context.Context) error {
	return c.printWebhook(ctx, http.MethodGet, c.path(), nil)
}

type webhooksRemoveCmd struct {
	webhookArg
	serverFlags
}

func (c *webhooksRemoveCmd) Run(ctx context.Context) error {
	_, err := call[api.Done](ctx, &c.serverFlags, http.MethodDelete, c.path(), nil)
	if err == nil {
		printf("removed %s", c.ID)
	}
	return err
}
