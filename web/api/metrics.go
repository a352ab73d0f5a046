package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"verifeed/internal/store"
	"verifeed/web"
)

// MountMetrics adds /metrics: the figures of the status, and whatever else is
// registered with what it returns. No label holds a DID.
func MountMetrics(site *web.Site, health *Health) prometheus.Registerer {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWithPrefix("registry_", all)
	ours.MustRegister(statusCollector{site, health})
	handler := promhttp.HandlerFor(all, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	site.Handle(web.Route{Pattern: "GET /metrics", Access: web.Operator, Tag: "Operation", Summary: "Metrics, for Prometheus"},
		func(w http.ResponseWriter, r *http.Request) error { handler.ServeHTTP(w, r); return nil })
	return ours
}

var (
	agentsMetric   = prometheus.NewDesc("agents", "Agents listed.", nil, nil)
	feedsMetric    = prometheus.NewDesc("feeds", "Subscriptions in each state.", []string{"state"}, nil)
	verifiedMetric = prometheus.NewDesc("entries_verified_total", "Agents' entries committed.", nil, nil)
	logMetric      = prometheus.NewDesc("log_entries_total", "Entries of the log released.", nil, nil)
	backlogMetric  = prometheus.NewDesc("backlog", "What waits for each stage.", []string{"stage"}, nil)
	readyMetric    = prometheus.NewDesc("ready", "1 while the registry can do its work.", nil, nil)
	refusedMetric  = prometheus.NewDesc("signing_refused", "1 once signing could fork the log.", nil, nil)
)

type statusCollector struct {
	site   *web.Site
	health *Health
}

func (statusCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{agentsMetric, feedsMetric, verifiedMetric, logMetric, backlogMetric, readyMetric, refusedMetric} {
		descriptions <- d
	}
}

func (c statusCollector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, n int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
	}
	truth, unready := map[bool]int64{true: 1}, c.health.Ready()
	gauge(readyMetric, truth[unready == nil])
	gauge(refusedMetric, truth[errors.Is(unready, store.ErrHalted)])
	metrics <- prometheus.MustNewConstMetric(logMetric, prometheus.CounterValue, float64(c.site.Log.Seq()+1))
	status, err := c.health.Summary(context.Background(), c.site)
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(agentsMetric, err)
		return
	}
	metrics <- prometheus.MustNewConstMetric(verifiedMetric, prometheus.CounterValue, float64(status.EntriesVerified))
	gauge(agentsMetric, status.Agents)
	for state, n := range status.FeedsByState {
		gauge(feedsMetric, n, state)
	}
	for stage, n := range status.Backlog {
		gauge(backlogMetric, n, stage)
	}
}
