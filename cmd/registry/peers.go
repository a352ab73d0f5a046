package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/feed/feedhttp"
	"verifeed/web/api"
)

type peersCmd struct {
	Add    peersAddCmd    `cmd:"" help:"Verify another registry's log and exchange heads with it, or change a peer's settings."`
	List   peersListCmd   `cmd:"" help:"List peers."`
	Sync   peersSyncCmd   `cmd:"" help:"Hold a round of gossip with a peer now."`
	Remove peersRemoveCmd `cmd:"" help:"Forget a peer. Evidence and adopted feeds stay."`
}

type peersAddCmd struct {
	URL   string `arg:"" help:"The other registry, such as https://registry.example."`
	ID    string `placeholder:"DID" help:"Its log's DID. Without it, the one at the URL is taken."`
	Adopt bool   `help:"Also subscribe to its agents, verifying each feed first-hand."`
	Share bool   `help:"Let anyone read our copy of its log, and name us its witness, although its URL is private."`
	statusFlags
}

func (c *peersAddCmd) Run(ctx context.Context) error {
	if err := checkDID("--id", c.ID); err != nil {
		return err
	}
	_, err := c.printPeer(ctx, "/v1/peers", feedhttp.PeerRequest{URL: c.URL, FeedID: c.ID, Adopt: c.Adopt, Share: c.Share})
	return err
}

func (c *statusFlags) printPeer(ctx context.Context, path string, body any) (feedhttp.Peer, error) {
	p, err := call[feedhttp.Peer](ctx, &c.serverFlags, http.MethodPost, path, body)
	switch {
	case err != nil:
		return p, err
	case c.JSON:
		return p, printJSON(p)
	}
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
	if p.Problem != nil {
		rows = append(rows, []string{"problem", p.Problem.Code + ": " + p.Problem.Message}, []string{"cause", p.Problem.Detail})
	}
	return p, printFields(rows)
}

type peersListCmd struct{ listFlags }

func (c *peersListCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/peers", query(), "No peers. Add one with `registry peers add URL`.",
		[]string{"LOG", "STATE", "SEQ", "ADOPT", "GOSSIPED", "PENDING", "PROBLEM", "URL"}, func(p feedhttp.Peer) []string {
			problem := cmp.Or(p.Problem, &feedhttp.Trouble{Code: "-"})
			return []string{p.FeedID, p.State, seqText(p.Seq), fmt.Sprint(p.Adopt), ago(p.GossipedAt), fmt.Sprint(p.Pending), problem.Code, p.URL}
		})
}

// peerArg is embedded by commands about one peer.
type peerArg struct {
	DID string `arg:"" name:"did" help:"The DID or short name of the peer's log."`
}

func (c peerArg) path() string { return "/v1/peers/" + url.PathEscape(c.DID) }

type peersSyncCmd struct {
	peerArg
	statusFlags
}

func (c *peersSyncCmd) Run(ctx context.Context) error {
	p, err := c.printPeer(ctx, c.path()+"/sync", nil)
	if err == nil && p.Problem != nil {
		return errReported
	}
	return err
}

type peersRemoveCmd struct {
	peerArg
	serverFlags
}

func (c *peersRemoveCmd) Run(ctx context.Context) error {
	_, err := call[api.Done](ctx, &c.serverFlags, http.MethodDelete, c.path(), nil)
	if err == nil {
		printf("removed %s; feeds adopted from it stay subscribed", c.DID)
	}
	return err
}
