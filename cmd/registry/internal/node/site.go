package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"verifeed/internal/changelog"
	"verifeed/internal/directory"
	"verifeed/internal/search"
	"verifeed/web"
	"verifeed/web/api"
	"verifeed/web/mcp"
	"verifeed/web/nanda"
	"verifeed/web/transport"
	"verifeed/web/ui"
)

func (n *Node) listen(address string) (err error) {
	if n.listener, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	n.onClose(func() error { _ = n.listener.Close(); return nil }) // the server closes it, if it ran
	local := *n.listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	n.URL = "http://" + local.String()
	return nil
}

// openSite mounts every route that the node has.
func (n *Node) openSite(c HTTP, open bool, log *changelog.Log) error {
	token, err := n.advertise()
	if err != nil {
		return err
	}
	publicURL, index := strings.TrimSuffix(cmp.Or(c.PublicURL, n.URL), "/"), search.New(n.DB, log, n.env.Logger)
	n.parts = append(n.parts, index.Run)
	n.backlog("search", index.Backlog)
	n.Site = web.NewSite(web.Config{
		Log: log, Directory: directory.New(log, index, publicURL), PublicURL: publicURL, Token: token, Open: open,
		TrustedProxies: c.TrustedProxy, RateLimit: c.RateLimit, Version: n.env.Version, Logger: n.env.Logger,
	})
	transport.Mount(n.Site)
	nanda.Mount(n.Site)
	mcp.Mount(n.Site)
	ui.Mount(n.Site, &n.health, n.Controls)
	n.metrics = api.Mount(n.Site, &n.health, n.Controls)
	return nil
}

func (n *Node) backlog(stage string, waiting func() int64) {
	n.health.Backlogs = append(n.health.Backlogs, func(_ context.Context, backlog map[string]int64) { backlog[stage] = waiting() })
}

func (n *Node) gauge(name, help string, value func() float64) {
	n.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}
