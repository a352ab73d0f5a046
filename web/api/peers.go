package api

import (
	"context"
	"net/http"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/web"
)

type peerName struct {
	DID string `path:"did" doc:"A DID or short name that the peer's log has had"`
}

func (s routes) mountPeers() {
	web.Register(s.Site, peers.route("POST /v1/peers", web.Operator, "Verify another registry's log, and exchange heads with it"),
		func(ctx context.Context, in *struct{ Body resource.PeerRequest }) (resource.Peer, error) {
			return s.Peers.Add(ctx, in.Body)
		})
	web.Register(s.Site, peers.route("GET /v1/peers", web.Operator, "List peers"), s.listPeers)
	web.Register(s.Site, peers.route("GET /v1/peers/{did}", web.Operator, "How a peer stands"),
		func(ctx context.Context, in *peerName) (resource.Peer, error) { return s.Peers.Get(ctx, in.DID) })
	web.Register(s.Site, peers.route("POST /v1/peers/{did}/sync", web.Operator, "Hold a round of gossip now; the answer is how the peer then stands"),
		func(ctx context.Context, in *peerName) (resource.Peer, error) { return s.Peers.Sync(ctx, in.DID) })
	web.Register(s.Site, peers.route("DELETE /v1/peers/{did}", web.Operator, "Forget a peer; evidence and adopted feeds stay"),
		func(ctx context.Context, in *peerName) (Done, error) { return Done{}, s.Peers.Remove(ctx, in.DID) })
	log := peers.route("GET /v1/peers/{did}/feed", web.Public, "A page of our copy of a peer's log")
	log.Query = web.PageQuery
	s.Handle(log, s.ifShared(s.peerPage))
}

func (s routes) listPeers(ctx context.Context, q *Paging) (List[resource.Peer], error) {
	all, err := s.Peers.List(ctx)
	if err != nil {
		return List[resource.Peer]{}, err
	}
	return pageOf(all, q, func(p *resource.Peer) int64 { return p.Order })
}

// ifShared keeps strangers from a route that can show a private peer's entries.
func (s routes) ifShared(handle func(http.ResponseWriter, *http.Request) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !web.CallerOf(r.Context()).Operator {
			if err := s.Peers.CheckShared(r.Context(), r.PathValue("did")); err != nil {
				return err
			}
		}
		return handle(w, r)
	}
}

func (s routes) peerPage(w http.ResponseWriter, r *http.Request) error {
	q, err := feedhttp.ParseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	page, err := s.Peers.Page(r.Context(), r.PathValue("did"), q.Since, q.Limit)
	if err == nil {
		w.Header().Set("Cache-Control", "no-cache")
		feedhttp.WriteJSON(w, page.JSON)
	}
	return err
}
