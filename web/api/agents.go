package api

import (
	"context"

	"verifeed/feed"
	"verifeed/internal/directory"
	"verifeed/web"
)

// Agents is a page of the directory.
type Agents struct {
	List[directory.Item]
	AsOf *feed.Position `json:"as_of" doc:"The entry of the log that this page reflects, from which to follow; null if the log is empty"`
}

type agentsQuery struct {
	Paging
	Q          string `query:"q" doc:"What you need, in your own words; or a DID, short name, alias, URN or endpoint. The best match comes first"`
	Tag        string `query:"tag" doc:"Only agents with a capability that has this tag, in any case"`
	Capability string `query:"capability" doc:"Only agents with a capability of exactly this name"`
	Interface  string `query:"interface" doc:"Only agents with a capability that has exactly this interface"`
}

func (s routes) mountAgents() {
	web.Register(s.Site, agents.route("GET /v1/agents", web.Public, "List agents, or search for them"),
		func(ctx context.Context, q *agentsQuery) (Agents, error) {
			query := directory.Query{Text: q.Q, Capability: q.Capability, Interface: q.Interface, Tag: q.Tag}
			page, err := s.Directory.Search(ctx, query, q.Cursor, q.Limit)
			return Agents{List[directory.Item]{page.Items, page.Total, page.Next}, page.AsOf}, err
		})
	web.Register(s.Site, agents.route("GET /v1/agents/{name}", web.Public, "One agent; 410 if it has been deregistered"),
		func(ctx context.Context, in *Named) (directory.Item, error) {
			return s.Directory.Resolve(ctx, in.Name)
		})
}
