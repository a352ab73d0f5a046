package bus

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// pingEvery finds a server that has gone silent, after two pings unanswered.
const pingEvery = 5 * time.Second

// A Cluster is an operator's NATS. Its tags are flags.
type Cluster struct {
	URL   string `name:"nats" placeholder:"URL" help:"NATS servers, with commas between: nats://user:password@host:4222, or tls://…"`
	Creds string `name:"nats-creds" placeholder:"FILE" help:"NATS credentials: a user's JWT and seed."`
	CA    string `name:"nats-ca" placeholder:"FILE" help:"Certificates that NATS servers are checked against, in PEM (default: the system's)."`
	Cert  string `name:"nats-cert" placeholder:"FILE" help:"Client certificate for NATS, in PEM."`
	Key   string `name:"nats-key" placeholder:"FILE" help:"The key of --nats-cert (default: in the same file)."`
}

// Check returns what is wrong with the settings. It never repeats the URL, which may hold a password.
func (c Cluster) Check() error {
	if c.URL == "" && c != (Cluster{}) || c.Key != "" && c.Cert == "" {
		return errors.New("every --nats-… flag needs --nats, and --nats-key needs --nats-cert")
	}
	for server := range strings.SplitSeq(c.URL, ",") {
		if u, err := url.Parse(strings.TrimSpace(server)); c.URL != "" && (err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls") {
			return errors.New("each server in --nats must start with nats:// or tls:// and a host name, with any password percent-encoded")
		}
	}
	return nil
}

// Dial connects to a cluster. Streams that are declared on it get this many
// replicas or, given 0, three if NATS is clustered and else one.
func Dial(c Cluster, replicas int, logger *slog.Logger) (*Bus, error) {
	options := []nats.Option{nats.Timeout(requestTime), nats.PingInterval(pingEvery)}
	if c.Creds != "" {
		options = append(options, nats.UserCredentials(c.Creds))
	}
	if c.CA != "" {
		options = append(options, nats.RootCAs(c.CA))
	}
	if c.Cert != "" {
		options = append(options, nats.ClientCert(c.Cert, cmp.Or(c.Key, c.Cert)))
	}
	b, err := connect(c.URL, logger, options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w; check --nats, and that the credentials and certificates are the right files, saved as plain ASCII", err)
	}
	if limit := b.conn.MaxPayload(); limit < maxMessage {
		b.Close()
		return nil, fmt.Errorf("NATS takes messages of %d bytes at most; set its max_payload to 1MB or more", limit)
	}
	if b.conn.ConnectedClusterName() != "" {
		b.Replicas = 3
	}
	b.Replicas = cmp.Or(replicas, b.Replicas)
	return b, nil
}
