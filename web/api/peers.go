package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web"
)

// Peers is a registry's dealings with others. A name is a DID or short name of
// a log or a feed, and refusals are [*feedhttp.Problem]s.
type Peers interface {
	Add(ctx context.Context, want resource.PeerRequest) (resource.Peer, error)
	// List is for the operator alone. The oldest is first.
	List(ctx context.Context) ([]resource.Peer, error)
	Sync(ctx context.Context, name string) (resource.Peer, error)
	Remove(ctx context.Context, name string) error
	CheckShared(ctx context.Context, name string) error
	Page(ctx context.Context, name string, since int64, limit int) (feedhttp.Served, error)
	Attest(ctx context.Context, name string, seq int64) (feedhttp.Attestation, error)
	Answer(ctx context.Context, message *feedhttp.Gossip, pay func(items int) error) (*feedhttp.Gossip, error)
}

// itemsPerChange is how many heads and proofs an address may exchange for each change that its rate allows.
const itemsPerChange = 10

type peerName struct {
	DID string `path:"did" doc:"A DID or short name that the peer's log has had"`
}

type peerRoutes struct {
	Peers
	items *web.Limiter
}

// MountPeers adds the routes and the metrics of peers, gossip and witnesses.
func MountPeers(site *web.Site, metrics prometheus.Registerer, peers Peers) {
	rate := itemsPerChange * site.RateLimit
	s := peerRoutes{peers, web.NewLimiter(float64(rate), 10*rate+2*feedhttp.MaxGossipItems)}
	route := func(pattern string, access web.Access, summary string) web.Route {
		return web.Route{Pattern: pattern, Access: access, Tag: "Peers", Summary: summary}
	}
	web.Register(site, route("POST /v1/peers", web.Operator, "Verify another registry's log, and exchange heads with it"),
		func(ctx context.Context, in *struct{ Body resource.PeerRequest }) (resource.Peer, error) {
			return s.Add(ctx, in.Body)
		})
	web.Register(site, route("GET /v1/peers", web.Operator, "List peers"), s.list)
	web.Register(site, route("POST /v1/peers/{did}/sync", web.Operator, "Hold a round of gossip now; the answer is how the peer then stands"),
		func(ctx context.Context, in *peerName) (resource.Peer, error) { return s.Sync(ctx, in.DID) })
	web.Register(site, route("DELETE /v1/peers/{did}", web.Operator, "Forget a peer; evidence and adopted feeds stay"),
		func(ctx context.Context, in *peerName) (Done, error) { return Done{}, s.Remove(ctx, in.DID) })
	log := route("GET /v1/peers/{did}/feed", web.Public, "A page of our copy of a peer's log")
	log.Query = web.PageQuery
	site.Handle(log, s.ifShared(s.page))
	// It only reads, but each answer costs a signature.
	heads := route("GET /v1/heads/{did}", web.Anyone, "The latest head verified of an agent's feed, a peer's log or our own, with our cosignature")
	heads.Query = map[string]string{"seq": "Vouch for this earlier entry instead, and show it"}
	site.Handle(heads, s.ifShared(s.head))
	site.Handle(route("POST /v1/gossip", web.Anyone, "Compare {heads, evidence} with ours, and with {cursor} hear of the feeds that have changed"), s.gossip)
	metrics.MustRegister(peerCollector{peers})
}

var peersMetric = prometheus.NewDesc("peers", "Peers in each state.", []string{"state"}, nil)

type peerCollector struct{ peers Peers }

func (peerCollector) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- peersMetric }

func (c peerCollector) Collect(metrics chan<- prometheus.Metric) {
	all, err := c.peers.List(context.Background())
	if err != nil {
		return
	}
	counts := map[string]float64{store.New: 0, store.Following: 0, store.Failing: 0, store.Forked: 0}
	for _, p := range all {
		counts[p.State]++
	}
	for state, n := range counts {
		metrics <- prometheus.MustNewConstMetric(peersMetric, prometheus.GaugeValue, n, state)
	}
}

func (s peerRoutes) list(ctx context.Context, q *Paging) (page List[resource.Peer], _ error) {
	after, badCursor := q.after()
	all, err := s.List(ctx)
	page.Total = int64(len(all))
	all = slices.DeleteFunc(all, func(p resource.Peer) bool { return p.Order <= after })
	page.Items, page.Next = cut(all, q.Limit, func(p *resource.Peer) int64 { return p.Order })
	return page, errors.Join(badCursor, err)
}

// ifShared keeps strangers from a route that can show a private peer's entries.
func (s peerRoutes) ifShared(handle func(http.ResponseWriter, *http.Request) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !web.CallerOf(r.Context()).Operator {
			if err := s.CheckShared(r.Context(), r.PathValue("did")); err != nil {
				return err
			}
		}
		return handle(w, r)
	}
}

func (s peerRoutes) page(w http.ResponseWriter, r *http.Request) error {
	q, err := feedhttp.ParseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	page, err := s.Page(r.Context(), r.PathValue("did"), q.Since, q.Limit)
	if err == nil {
		w.Header().Set("Cache-Control", "no-cache")
		feedhttp.WriteJSON(w, page.JSON)
	}
	return err
}

func (s peerRoutes) head(w http.ResponseWriter, r *http.Request) error {
	seq := int64(feed.NoSeq)
	if values := r.URL.Query(); values.Has("seq") {
		n, err := strconv.ParseUint(values.Get("seq"), 10, 53)
		if err != nil {
			return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "seq must be an integer from 0 to 2^53-1.")
		}
		seq = int64(n)
	}
	w.Header().Set("Cache-Control", "no-cache")
	attestation, err := s.Attest(r.Context(), r.PathValue("did"), seq)
	return answer(w, attestation, err)
}

func (s peerRoutes) gossip(w http.ResponseWriter, r *http.Request) error {
	pay := func(items int) error {
		if stranger := web.CallerOf(r.Context()).Stranger(); stranger != "" {
			return s.items.Take(stranger, items)
		}
		return nil
	}
	body, err := limitedBody(w, r, feedhttp.MaxGossipSize)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(&meteredReader{Reader: body, pay: pay})
	if err != nil {
		return err
	}
	message, err := feedhttp.ParseGossip(data, feedhttp.MaxGossipItems)
	if refusal, ok := errors.AsType[*feed.Error](err); ok {
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, string(refusal.Reason), "The gossip is refused: %s.", refusal.Message)
	}
	reply, err := s.Answer(r.Context(), message, pay)
	return answer(w, reply, err)
}

// A meteredReader pays for a body as it arrives, which bounds the memory and
// the parsing that one address can ask for.
type meteredReader struct {
	io.Reader
	pay    func(items int) error
	unpaid int
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	items := (m.unpaid + n) / resource.GossipItemSize
	if m.unpaid += n - items*resource.GossipItemSize; items > 0 {
		if refusal := m.pay(items); refusal != nil {
			return n, refusal
		}
	}
	return n, err
}
