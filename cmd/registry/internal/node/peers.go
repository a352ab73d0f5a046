package node

import (
	"slices"

	"verifeed/feed/feedhttp"
	"verifeed/ingest"
	"verifeed/internal/egress"
	"verifeed/internal/federation"
	"verifeed/publish"
	"verifeed/web/api"
)

// Witnessing is how a follower or a mirror checks what it is shown.
type Witnessing struct {
	Witness []feedhttp.Witness `placeholder:"DID@URL" help:"A registry that verifies the same feed, to catch a fork or a frozen view. It can be repeated."`
	Quorum  int                `placeholder:"N" help:"Hold entries back until this many witnesses vouch for them (default: hold nothing back)."`
}

// Validate returns what is wrong with the flags.
func (w Witnessing) Validate() error { return feedhttp.CheckWitnesses(w.Witness, w.Quorum) }

// Guarded returns the witnesses, none of which can redirect a request to a private address.
func (w Witnessing) Guarded() []feedhttp.Witness {
	witnesses := slices.Clone(w.Witness)
	for i := range witnesses {
		witnesses[i].Client = egress.For(witnesses[i].URL).Client
	}
	return witnesses
}

// openPeers sets n.Peers, and mounts their routes.
func (n *Node) openPeers(c Config, publisher *publish.Publisher, intake *ingest.Intake, env Environment) {
	client := egress.New(c.AllowNetwork)
	n.onClose(func() error { client.Close(); return nil })
	peers := federation.New(federation.Config{
		Log: publisher.Log, Publisher: publisher, Intake: intake, Client: client,
		Interval: c.GossipInterval, Timeout: c.FetchTimeout, DailyBytes: c.DailyMiB << 20, FeedsPerPeer: c.FeedsPerPeer,
		Now: env.Now, Logger: env.Logger,
	})
	n.Peers, n.parts = peers, append(n.parts, peers.Run)
	n.pages.ShowPeers(peers)
	api.MountPeers(n.Site, n.metrics, peers)
}
