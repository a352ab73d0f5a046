package federation

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/egress"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// maxPeers is the limit on peers, whose logs' heads go in every exchange.
const maxPeers = 100

// Add makes a registry a peer, or changes the URL and settings of one that is.
func (g *Federation) Add(ctx context.Context, want resource.PeerRequest) (peer resource.Peer, err error) {
	if want.URL, err = feedhttp.BaseURL(want.URL); err != nil {
		return peer, feedhttp.NewProblem(http.StatusBadRequest, "bad_url", "The peer's URL is refused: %v.", err)
	}
	if _, err := feed.PublicKey(want.FeedID); want.FeedID != "" && err != nil {
		return peer, feedhttp.NewProblem(http.StatusBadRequest, "bad_feed_id", "feed_id must be an Ed25519 did:key: %v.", err)
	}
	if want.FeedID, err = g.identify(ctx, want); err != nil {
		return peer, err
	}
	if g.Publisher.Signed(want.FeedID) {
		return peer, feedhttp.NewProblem(http.StatusConflict, "own_feed", "That is this registry's own log; name another registry.")
	}
	// A log at a public URL is anyone's to read already.
	want.Share = want.Share || !egress.Secluded(ctx, want.URL)
	g.changing.Lock()
	defer g.changing.Unlock()
	var n int64
	key, err := changelog.Read(ctx, g.Log, func(v *store.View) (*store.PeerKey, error) { return v.PeerKey(want.FeedID) })
	switch {
	case err != nil:
		return peer, err
	case key != nil:
		n = key.Peer
		g.disconnect(n)
		err = g.commit(func(tx *store.Tx) error { return tx.ConfigurePeer(n, want) })
		g.connect(n)
	default:
		if err = g.commit(func(tx *store.Tx) (err error) { n, err = addPeer(tx, want); return err }); err == nil {
			g.connect(n)
		}
	}
	if err != nil {
		return peer, store.Refusal(err)
	}
	return g.Get(ctx, want.FeedID)
}

func addPeer(tx *store.Tx, want resource.PeerRequest) (int64, error) {
	peers, err := tx.Peers()
	if err != nil {
		return 0, err
	}
	if len(peers) >= maxPeers {
		return 0, feedhttp.NewProblem(http.StatusConflict, "too_many_peers", "A registry has at most %d peers; remove one first.", maxPeers)
	}
	return tx.AddPeer(want)
}

var errIdentified = errors.New("a page has verified")

// identify returns the DID of the log at a peer's URL. One whose DID is given need not be up yet.
func (g *Federation) identify(ctx context.Context, want resource.PeerRequest) (id string, _ error) {
	ctx, cancel := context.WithTimeout(egress.Trust(ctx, want.URL), g.Timeout)
	defer cancel()
	follower := g.follower(want.URL)
	follower.Once = true
	err := follower.Follow(ctx, feedhttp.Start(want.FeedID), func(run feedhttp.Run) error {
		if id = run.Place.FeedID; len(run.Entries) > 0 {
			id = run.Entries[0].FeedID
		}
		return errIdentified
	})
	down := feedhttp.Transient(err) || ctx.Err() != nil
	if errors.Is(err, errIdentified) || down && want.FeedID != "" {
		return cmp.Or(want.FeedID, id), nil
	}
	trouble := egress.Explain(err)
	if down {
		trouble.Message += " To add it anyway, give its DID too."
	}
	return "", feedhttp.NewProblem(http.StatusUnprocessableEntity, trouble.Code, "The peer's log could not be read. %s", trouble.Message)
}

// Remove forgets a peer and its log. Evidence against it stays, as do the feeds adopted from it.
func (g *Federation) Remove(ctx context.Context, name string) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	peer, err := g.Get(ctx, name)
	if err != nil {
		return err
	}
	g.disconnect(peer.Order)
	if err = g.commit(func(tx *store.Tx) error { return tx.DeletePeer(peer.Order) }); err != nil {
		g.connect(peer.Order)
	}
	return store.Refusal(err)
}

// Sync holds a round with a peer now, and returns how it then stands.
func (g *Federation) Sync(ctx context.Context, name string) (resource.Peer, error) {
	peer, err := g.Get(ctx, name)
	if err != nil {
		return peer, err
	}
	if l := g.link(peer.Order); l != nil {
		l.awaitRound(ctx)
	}
	return g.Get(ctx, name)
}

// List returns the peers, in the order in which they were added.
func (g *Federation) List(ctx context.Context) (all []resource.Peer, _ error) {
	err := g.Log.View(ctx, func(v *store.View) error {
		peers, err := v.Peers()
		all = make([]resource.Peer, len(peers))
		for i := 0; i < len(peers) && err == nil; i++ {
			all[i], err = g.status(v, &peers[i])
		}
		return err
	})
	return all, err
}

// CheckShared refuses a name that is the log of a peer whose entries strangers may not see.
func (g *Federation) CheckShared(ctx context.Context, name string) error {
	return g.Log.View(ctx, func(v *store.View) error {
		if p, err := v.PeerNamed(name); p == nil || p.Share {
			return err
		}
		return feedhttp.NewProblem(http.StatusForbidden, "not_shared", "That log is a private peer's. The operator can show it with `registry peers add --share`.")
	})
}

// Page returns a page of our copy of a peer's log.
func (g *Federation) Page(ctx context.Context, name string, since int64, limit int) (feedhttp.Served, error) {
	return withPeer(ctx, g, name, func(v *store.View, p *store.Peer) (feedhttp.Served, error) { return v.PeerPage(p, since, limit) })
}

// Get returns the peer whose log has had a DID or short name.
func (g *Federation) Get(ctx context.Context, name string) (resource.Peer, error) {
	return withPeer(ctx, g, name, g.status)
}

// withPeer reads of the peer whose log has had a DID or short name.
func withPeer[T any](ctx context.Context, g *Federation, name string, read func(*store.View, *store.Peer) (T, error)) (T, error) {
	return changelog.Read(ctx, g.Log, func(v *store.View) (none T, _ error) {
		p, err := v.PeerNamed(name)
		if p == nil {
			return none, cmp.Or(err, error(feedhttp.NewProblem(http.StatusNotFound, "unknown_peer",
				"No peer's log has the DID %.80q; `registry peers list` shows them.", name)))
		}
		return read(v, p)
	})
}

func (g *Federation) status(v *store.View, p *store.Peer) (peer resource.Peer, err error) {
	peer = resource.Peer{FeedID: p.Place.FeedID, URL: p.URL, Adopt: p.Adopt, Share: p.Share, State: store.New, Order: p.N}
	if earlier := p.Place.Predecessors; len(earlier) > 0 && p.Place.Newest() == nil {
		peer.FeedID = earlier[len(earlier)-1] // its successor has signed nothing yet
	}
	if seq := p.Place.At.Since(); seq != feed.NoSeq {
		peer.Seq = &seq
	}
	if l := g.link(p.N); l != nil {
		l.describe(&peer, shown(p))
	}
	fork, err := v.PeerFork(p.N)
	if err != nil {
		return peer, err
	}
	if fork != nil {
		peer.State, peer.Problem = store.Forked, &feedhttp.Trouble{
			Code: "equivocation", Message: "Its key has signed two histories, so its log is no longer read. /v1/evidence has the proof.",
		}
	}
	peer.Pending, err = v.CountErrands(p.N)
	return peer, err
}

// shown returns the newest seq that a peer's log has shown us.
func shown(p *store.Peer) int64 {
	if head := p.Place.Newest(); head != nil {
		return head.Seq
	}
	return p.Place.At.Since()
}
