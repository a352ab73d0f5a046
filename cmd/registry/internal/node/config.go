package node

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"verifeed/feed/feedhttp"
	"verifeed/internal/egress"
)

// Dirs is where a registry keeps its files. Its tags, like those of [Config], are the command's flags.
type Dirs struct {
	Data     string `default:"data" placeholder:"DIR" help:"Data directory: the database and the operator's token (default: data)."`
	StateDir string `placeholder:"DIR" help:"State directory: the key, the mark and the blocks. Never restore it with the data (default: <data>-state)."`
}

// State returns the state directory.
func (d Dirs) State() string {
	data, err := filepath.Abs(d.Data)
	if err != nil {
		data = filepath.Clean(d.Data)
	}
	return cmp.Or(d.StateDir, data+"-state")
}

// HTTP is how a registry is reached.
type HTTP struct {
	Listen       string         `default:"127.0.0.1:8080" help:"Address to listen on."`
	PublicURL    string         `placeholder:"URL" help:"The URL by which clients reach this registry (default: from --listen)."`
	TrustedProxy []netip.Prefix `placeholder:"CIDR" help:"Proxies whose X-Forwarded-For is believed."`
	RateLimit    int            `default:"200" help:"Pushes, uploads and polls a second from one address. Adding a feed or a webhook counts as 50."`
}

// Egress is how a registry reaches others.
type Egress struct {
	AllowNetwork []netip.Prefix `placeholder:"CIDR" help:"Private networks that strangers' URLs may reach."`
	FetchTimeout time.Duration  `default:"30s" help:"Time allowed for one request to a feed's server."`
}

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

// A Config is a registry's settings.
type Config struct {
	Dirs
	HTTP
	Egress
	NATS               Scale            `embed:""`
	PollInterval       time.Duration    `default:"1m" help:"Time between polls of a feed."`
	GossipInterval     time.Duration    `default:"10s" help:"Time between rounds of gossip with a peer."`
	HostJobs           int              `default:"32" help:"Feeds polled at once on one host."`
	DailyMiB           int64            `name:"daily-mib" default:"1024" help:"MiB that one feed, or a peer's log, may add to the database in a day before it is delayed. A stranger's feed gets a sixteenth."`
	Open               bool             `help:"Let strangers add feeds and webhooks."`
	FeedsPerAddress    int64            `default:"100" help:"Feeds that strangers at one address may add."`
	FeedsPerDomain     int64            `default:"100" help:"Strangers' feeds in one registrable domain."`
	FeedsPerPeer       int64            `default:"10000" help:"Feeds that may be adopted from one peer."`
	Hub                map[string]int64 `placeholder:"DOMAIN=N" help:"A larger quota for one domain or address."`
	WebhooksPerAddress int              `default:"10" help:"Webhooks that strangers at one address may add."`
	WebhooksPerDomain  int              `default:"10" help:"Strangers' webhooks in one registrable domain."`
}

// Defaults returns the settings of a registry that is given no flag.
func Defaults() (c Config) {
	if err := kong.ApplyDefaults(&c); err != nil {
		panic(err) // the tags above are wrong
	}
	return c
}

// Validate returns what is wrong with the settings.
func (c *Config) Validate() error {
	if min(c.PollInterval, c.FetchTimeout) < time.Millisecond || c.PollInterval > 24*time.Hour {
		return errors.New("--poll-interval and --fetch-timeout must be 1ms at least, and the interval 24h at most")
	}
	if c.GossipInterval < time.Millisecond || c.GossipInterval > 24*time.Hour {
		return errors.New("--gossip-interval must be from 1ms to 24h")
	}
	if c.HostJobs < 1 || c.DailyMiB < 1 {
		return errors.New("--host-jobs and --daily-mib must be 1 at least")
	}
	data, _ := filepath.Abs(c.Data)
	if state, _ := filepath.Abs(c.State()); strings.HasPrefix(state+string(filepath.Separator), data+string(filepath.Separator)) {
		return errors.New("--state-dir must be outside --data, or restoring the data would roll the mark back too")
	}
	return cmp.Or(c.checkHTTP(), c.NATS.check())
}

func (c HTTP) checkHTTP() error {
	if c.RateLimit < 1 {
		return errors.New("--rate-limit must be 1 at least")
	}
	if _, err := feedhttp.ParseURL(c.PublicURL); c.PublicURL != "" && err != nil {
		return fmt.Errorf("--public-url: %w", err)
	}
	return nil
}
