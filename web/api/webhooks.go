package api

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"verifeed/internal/resource"
	"verifeed/web"
)

// Webhooks keeps a registry's webhooks. Its refusals are [*feedhttp.Problem]s.
type Webhooks interface {
	// Add starts or resumes a webhook. stranger is the caller's address, or "" for the operator.
	Add(ctx context.Context, want resource.WebhookRequest, stranger string) (resource.Webhook, error)
	// List is for the operator alone. The oldest is first.
	List() []resource.Webhook
	Get(id string, operator bool) (resource.Webhook, error)
	Remove(id string, operator bool) error
}

type webhookID struct {
	ID string `path:"id" doc:"From the answer that added it. It is all that a stranger's webhook needs; the operator's also need the token"`
}

// MountWebhooks adds the routes and the metrics of webhooks.
func MountWebhooks(site *web.Site, metrics prometheus.Registerer, hooks Webhooks) {
	route := func(pattern string, access web.Access, summary string) web.Route {
		return web.Route{Pattern: pattern, Access: access, Tag: "Webhooks", Summary: summary}
	}
	web.Register(site, route("POST /v1/webhooks", web.Open, "Have the log's pages POSTed to a URL; a stranger's must first echo a challenge"),
		func(ctx context.Context, in *struct{ Body resource.WebhookRequest }) (resource.Webhook, error) {
			return hooks.Add(ctx, in.Body, web.CallerOf(ctx).Stranger())
		})
	web.Register(site, route("GET /v1/webhooks", web.Operator, "List webhooks, with their lag and last error"),
		func(_ context.Context, q *Paging) (page List[resource.Webhook], _ error) {
			after, err := q.after()
			all := hooks.List()
			page.Total = int64(len(all))
			all = slices.DeleteFunc(all, func(w resource.Webhook) bool { return w.Order <= after })
			page.Items, page.Next = cut(all, q.Limit, func(w *resource.Webhook) int64 { return w.Order })
			return page, err
		})
	web.Register(site, route("GET /v1/webhooks/{id}", web.Anyone, "How a webhook stands"),
		func(ctx context.Context, in *webhookID) (resource.Webhook, error) {
			return hooks.Get(in.ID, web.CallerOf(ctx).Operator)
		})
	web.Register(site, route("DELETE /v1/webhooks/{id}", web.Anyone, "Delete a webhook"),
		func(ctx context.Context, in *webhookID) (Done, error) {
			return Done{}, hooks.Remove(in.ID, web.CallerOf(ctx).Operator)
		})
	metrics.MustRegister(webhookCollector{hooks})
}

// Strangers' webhooks are counted apart, so that their failures need wake no operator.
var (
	webhooksMetric   = prometheus.NewDesc("webhooks", "Webhooks in each state.", []string{"owner", "state"}, nil)
	webhookLagMetric = prometheus.NewDesc("webhook_lag_entries", "The largest lag of a webhook that is not disabled.", []string{"owner"}, nil)
)

type webhookCollector struct{ hooks Webhooks }

func (webhookCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- webhooksMetric
	descriptions <- webhookLagMetric
}

func (c webhookCollector) Collect(metrics chan<- prometheus.Metric) {
	all := c.hooks.List()
	for owner, strangers := range map[string]bool{"operator": false, "stranger": true} {
		var lag int64
		counts := map[string]float64{resource.WebhookActive: 0, resource.WebhookFailing: 0, resource.WebhookDisabled: 0}
		for _, w := range all {
			if strangers != (w.Owner != "") {
				continue
			}
			if counts[w.State]++; w.State != resource.WebhookDisabled {
				lag = max(lag, w.Lag)
			}
		}
		metrics <- prometheus.MustNewConstMetric(webhookLagMetric, prometheus.GaugeValue, float64(lag), owner)
		for state, n := range counts {
			metrics <- prometheus.MustNewConstMetric(webhooksMetric, prometheus.GaugeValue, n, owner, state)
		}
	}
}
