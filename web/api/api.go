// Package api is the JSON API under /v1, with health and metrics. Its exported
// types are the bodies that the command line reads.
package api

import (
	"github.com/prometheus/client_golang/prometheus"

	"verifeed/web"
)

// routes is what the handlers work with.
type routes struct {
	*web.Site
	*Controls // nil on a mirror
	health    *Health
}

// Mount adds the routes: without controls, only those that a mirror has. What is
// registered with its result is served at /metrics too.
func Mount(site *web.Site, health *Health, controls *Controls) prometheus.Registerer {
	s := routes{site, controls, health}
	s.mountAgents()
	s.mountStatus()
	if controls != nil {
		s.mountFeeds()
		s.mountPush()
		s.mountEvidence()
		s.mountBlocks()
		s.mountKey()
		s.mountWebhooks()
		s.mountPeers()
		s.mountGossip()
	}
	return s.mountMetrics()
}

// A group is the heading under which routes are described.
type group string

const (
	agents    group = "Agents"
	feeds     group = "Feeds"
	push      group = "Push"
	webhooks  group = "Webhooks"
	peers     group = "Peers"
	operation group = "Operation"
)

func (g group) route(pattern string, access web.Access, summary string) web.Route {
	return web.Route{Pattern: pattern, Access: access, Tag: string(g), Summary: summary}
}

// Named is the parameter of a route about one agent or its feed.
type Named struct {
	Name string `path:"name" doc:"A DID, short name, alias or URN"`
}

// Done is the answer to a change that has nothing to report.
type Done struct{}
