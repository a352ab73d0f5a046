package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web"
)

// No label holds a DID. Strangers' webhooks are counted apart, so that their failures need wake no operator.
var (
	agentsMetric   = prometheus.NewDesc("agents", "Agents listed.", nil, nil)
	feedsMetric    = prometheus.NewDesc("feeds", "Subscriptions in each state.", []string{"state"}, nil)
	verifiedMetric = prometheus.NewDesc("entries_verified_total", "Agents' entries committed.", nil, nil)
	logMetric      = prometheus.NewDesc("log_entries_total", "Entries of the log released.", nil, nil)
	backlogMetric  = prometheus.NewDesc("backlog", "What waits for each stage.", []string{"stage"}, nil)
	readyMetric    = prometheus.NewDesc("ready", "1 while the registry can do its work.", nil, nil)
	refusedMetric  = prometheus.NewDesc("signing_refused", "1 once signing could fork the log.", nil, nil)
	peersMetric    = prometheus.NewDesc("peers", "Peers in each state.", []string{"state"}, nil)
	webhooksMetric = prometheus.NewDesc("webhooks", "Webhooks in each state.", []string{"owner", "state"}, nil)
	lagMetric      = prometheus.NewDesc("webhook_lag_entries", "The largest lag of a webhook that is not disabled.", []string{"owner"}, nil)
)

func (s routes) mountMetrics() prometheus.Registerer {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWithPrefix("registry_", all)
	if ours.MustRegister(collector(s.collectStatus)); s.Controls != nil {
		ours.MustRegister(collector(s.collectPeers), collector(s.collectWebhooks))
	}
	handler := promhttp.HandlerFor(all, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	s.Handle(operation.route("GET /metrics", web.Operator, "Metrics, for Prometheus"),
		func(w http.ResponseWriter, r *http.Request) error { handler.ServeHTTP(w, r); return nil })
	return ours
}

// A collector describes nothing beforehand, so that it reads the registry only when it is scraped.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc)           {}
func (c collector) Collect(metrics chan<- prometheus.Metric) { c(metrics) }

type scrape chan<- prometheus.Metric

func (m scrape) gauge(d *prometheus.Desc, n int64, labels ...string) {
	m <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
}

// gauges sends one for each count, whose name is its last label.
func (m scrape) gauges(d *prometheus.Desc, counts map[string]int64, labels ...string) {
	for name, n := range counts {
		m.gauge(d, n, append(labels, name)...)
	}
}

func (s routes) collectStatus(m scrape) {
	truth, unready := map[bool]int64{true: 1}, s.health.Ready()
	m.gauge(readyMetric, truth[unready == nil])
	m.gauge(refusedMetric, truth[errors.Is(unready, store.ErrHalted)])
	m <- prometheus.MustNewConstMetric(logMetric, prometheus.CounterValue, float64(s.Log.Seq()+1))
	status, err := s.health.Summary(context.Background(), s.Log)
	if err != nil {
		m <- prometheus.NewInvalidMetric(agentsMetric, err)
		return
	}
	m <- prometheus.MustNewConstMetric(verifiedMetric, prometheus.CounterValue, float64(status.EntriesVerified))
	m.gauge(agentsMetric, status.Agents)
	m.gauges(feedsMetric, status.FeedsByState)
	m.gauges(backlogMetric, status.Backlog)
}

func (s routes) collectPeers(m scrape) {
	all, err := s.Peers.List(context.Background())
	if err != nil {
		return
	}
	counts := map[string]int64{store.New: 0, store.Following: 0, store.Failing: 0, store.Forked: 0}
	for _, p := range all {
		counts[p.State]++
	}
	m.gauges(peersMetric, counts)
}

func (s routes) collectWebhooks(m scrape) {
	all := s.Webhooks.List()
	for owner, strangers := range map[string]bool{"operator": false, "stranger": true} {
		var lag int64
		counts := map[string]int64{resource.WebhookActive: 0, resource.WebhookFailing: 0, resource.WebhookDisabled: 0}
		for _, w := range all {
			if strangers != (w.Owner != "") {
				continue
			}
			if counts[w.State]++; w.State != resource.WebhookDisabled {
				lag = max(lag, w.Lag)
			}
		}
		m.gauge(lagMetric, lag, owner)
		m.gauges(webhooksMetric, counts, owner)
	}
}
