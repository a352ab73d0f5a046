package node

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/egress"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
)

// A MirrorConfig is a mirror's settings.
type MirrorConfig struct {
	URL            string        `arg:"" name:"feed-url" help:"The log of a registry or of another mirror, such as http://127.0.0.1:8080/feed."`
	ID             string        `placeholder:"DID" help:"The log's DID. Without it, the first one seen is pinned."`
	Data           string        `default:"mirror-data" placeholder:"DIR" help:"Data directory: the copy and the operator's token (default: mirror-data)."`
	FromCheckpoint bool          `help:"Begin a new copy at the latest checkpoint, without the entries before it."`
	MaxLag         time.Duration `placeholder:"DURATION" help:"Fail /readyz when the copy was last known to be current longer ago than this."`
	Interval       time.Duration `default:"1s" help:"Time between checks that the copy is current. A registry's news comes at once."`
	Witnessing
	HTTP
}

// Validate returns what is wrong with the settings.
func (c *MirrorConfig) Validate() error {
	if _, err := feedhttp.ParseURL(c.URL); err != nil {
		return err
	}
	if c.Interval < time.Millisecond || c.MaxLag != 0 && c.MaxLag < 2*c.Interval {
		return errors.New("--interval must be 1ms at least, and --max-lag twice --interval at least")
	}
	return cmp.Or(c.Witnessing.Validate(), c.checkHTTP())
}

// OpenMirror opens a mirror's data directory, and listens. [Node.Run] then runs it.
func OpenMirror(c MirrorConfig, env Environment) (*Node, error) {
	return open(c.Listen, c.Data, env, func(n *Node) error { return n.openMirror(c) })
}

func (n *Node) openMirror(c MirrorConfig) (err error) {
	if n.DB, err = store.OpenMirror(c.Data); err != nil {
		return err
	}
	n.onClose(n.DB.Close)
	client := n.keep(egress.For(c.URL))
	source := feedhttp.Follower{
		Client: client.Client, URL: c.URL, FromCheckpoint: c.FromCheckpoint, Interval: c.Interval, Witnesses: c.Guarded(), Quorum: c.Quorum,
	}
	m, err := mirror.Open(n.DB, source, c.ID, n.env.Now, n.env.Logger)
	if err != nil {
		return err
	}
	n.parts = append(n.parts, m.Run)
	n.health.Ready, n.health.Mirror = func() error { return m.Ready(c.MaxLag) }, m.Staleness
	n.health.Backlogs = append(n.health.Backlogs, func(ctx context.Context, backlog map[string]int64) {
		if records, err := store.Read(ctx, n.DB, (*store.View).CountWants); err == nil {
			backlog["records"] = records
		}
	})
	if err := n.openSite(c.HTTP, false, m.Log); err != nil {
		return err
	}
	n.Site.Stamp = m.Stamp
	n.gauge("mirror_lag_seconds", "Time since the copy was last known to be current.", func() float64 {
		if lag := m.Staleness().LagSeconds; lag != nil {
			return *lag
		}
		return math.Inf(1)
	})
	return nil
}
