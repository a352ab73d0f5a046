package api

import (
	"context"

	"verifeed/feed"
	"verifeed/internal/changelog"
	"verifeed/internal/directory"
	"verifeed/internal/store"
	"verifeed/web"
)

// Agents is a page of the directory.
type Agents struct {
	List[directory.Item]
	AsOf *feed.Position `json:"as_of" doc:"The entry of the log that this page reflects, from which to follow; null if the log is empty"`
}

type agentsQuery struct {
	Paging
	Capability string `query:"capability" doc:"Only agents with a capability of exactly this name"`
	Interface  string `query:"interface" doc:"Only agents with a capability that has exactly this interface"`
}

// MountAgents adds the directory's routes.
func MountAgents(site *web.Site) {
	web.Register(site, web.Route{Pattern: "GET /v1/agents", Tag: "Agents", Summary: "List agents"},
		func(ctx context.Context, q *agentsQuery) (Agents, error) {
			return changelog.Read(ctx, site.Log, q.list)
		})
	web.Register(site, web.Route{Pattern: "GET /v1/agents/{name}", Tag: "Agents", Summary: "One agent; 410 if it has been deregistered"},
		func(ctx context.Context, in *Named) (directory.Item, error) {
			return changelog.Read(ctx, site.Log, func(v *store.View) (directory.Item, error) { return directory.Resolve(v, in.Name) })
		})
}

func (q *agentsQuery) list(v *store.View) (page Agents, err error) {
	filter := store.Filter{Capability: q.Capability, Interface: q.Interface}
	row, err := q.after()
	if err != nil {
		return page, err
	}
	if page.Items, row, err = directory.List(v, filter, row, q.Limit); err != nil {
		return page, err
	}
	page.Next = cursorAfter(row)
	if page.Total, err = v.CountAgents(filter); err != nil {
		return page, err
	}
	keys, err := v.Keys()
	if err == nil && keys[len(keys)-1].Head != nil {
		page.AsOf = new(keys[len(keys)-1].Tip())
	}
	return page, err
}
