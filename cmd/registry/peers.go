package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/internal/resource"
)

type peersCmd struct {
	Add    peersAddCmd    `cmd:"" help:"Verify another registry's log and exchange heads with it, or change a peer's settings."`
	List   peersListCmd   `cmd:"" help:"List peers."`
	Show   peersShowCmd   `cmd:"" help:"Show how a peer stands."`
	Sync   peersSyncCmd   `cmd:"" help:"Hold a round of gossip with a peer now."`
	Remove peersRemoveCmd `cmd:"" help:"Forget a peer. Evidence and adopted feeds stay."`
}

type peersAddCmd struct {
	URL   string `arg:"" help:"The other registry, such as https://registry.example."`
	ID    string `placeholder:"DID" help:"Its log's DID. Without it, the one at the URL is taken."`
	Adopt bool   `help:"Also subscribe to its agents, verifying each feed first-hand."`
	Share bool   `help:"Let anyone read our copy of its log, and name us its witness, although its URL is private."`
	reportFlags
}

func (c *peersAddCmd) Run(ctx context.Context) error {
	if err := checkDID("--id", c.ID); err != nil {
		return err
	}
	return report(ctx, &c.reportFlags, http.MethodPost, "/v1/peers", resource.PeerRequest{URL: c.URL, FeedID: c.ID, Adopt: c.Adopt, Share: c.Share}, printPeer)
}

func printPeer(p resource.Peer) error {
	rows := [][]string{
		{"log", p.FeedID},
		{"url", p.URL},
		{"state", p.State},
		{"seq", seqText(p.Seq)},
		{"adopt", fmt.Sprint(p.Adopt)},
		{"share", fmt.Sprint(p.Share)},
		{"gossiped", ago(p.GossipedAt)},
		{"pending", fmt.Sprint(p.Pending)},
	}
	return printFields(append(rows, problemRows(p.Problem)...))
}

type peersListCmd struct{ listFlags }

func (c *peersListCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/peers", url.Values{}, "No peers. Add one with `registry peers add URL`.",
		[]string{"LOG", "STATE", "SEQ", "ADOPT", "GOSSIPED", "PENDING", "PROBLEM", "URL"}, func(p resource.Peer) []string {
			return []string{p.FeedID, p.State, seqText(p.Seq), fmt.Sprint(p.Adopt), ago(p.GossipedAt), fmt.Sprint(p.Pending), problemCode(p.Problem), p.URL}
		})
}

// peerArg is embedded by commands about one peer.
type peerArg struct {
	DID string `arg:"" name:"did" help:"The DID or short name of the peer's log."`
}

func (c peerArg) path() string { return "/v1/peers/" + url.PathEscape(c.DID) }

type peersShowCmd struct {
	peerArg
	reportFlags
}

func (c *peersShowCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodGet, c.path(), nil, printPeer)
}

type peersSyncCmd struct {
	peerArg
	reportFlags
}

func (c *peersSyncCmd) Run(ctx context.Context) error {
	p, err := call[resource.Peer](ctx, &c.serverFlags, http.MethodPost, c.path()+"/sync", nil)
	if err != nil {
		return err
	}
	return failUnless(p.Problem == nil, c.print(p, func() error { return printPeer(p) }))
}

type peersRemoveCmd struct {
	peerArg
	serverFlags
}

func (c *peersRemoveCmd) Run(ctx context.Context) error {
	return c.remove(ctx, c.path(), "removed %s; feeds adopted from it stay subscribed", c.DID)
}
