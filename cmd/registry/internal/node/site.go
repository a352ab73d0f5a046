package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"verifeed/internal/changelog"
	"verifeed/internal/directory"
	"verifeed/internal/durable"
	"verifeed/internal/search"
	"verifeed/web"
	"verifeed/web/api"
	"verifeed/web/mcp"
	"verifeed/web/nanda"
	"verifeed/web/transport"
	"verifeed/web/ui"
)

// The files of a data directory by which a command finds the registry beside it.
const (
	TokenFile = "admin.token"
	URLFile   = "server.url"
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

// openSite mounts the routes that only read.
func (n *Node) openSite(dataDir string, c HTTP, open bool, log *changelog.Log, env Environment) error {
	token, err := ReadLine(dataDir, TokenFile)
	if token == "" && err == nil {
		token = rand.Text()
		err = durable.WriteFile(filepath.Join(dataDir, TokenFile), []byte(token+"\n"))
	}
	if err != nil {
		return err
	}
	// On a full disk, reads must still be served.
	if err := durable.WriteFile(filepath.Join(dataDir, URLFile), []byte(n.URL+"\n")); err != nil {
		env.Logger.Warn("commands will need --server", "error", err)
	}
	// The token must not be sent to whoever has the port next.
	n.onClose(func() error { _ = os.Remove(filepath.Join(dataDir, URLFile)); return nil })
	publicURL, index := strings.TrimSuffix(cmp.Or(c.PublicURL, n.URL), "/"), search.New(n.DB, log, env.Logger)
	n.parts = append(n.parts, index.Run)
	n.health.Backlogs = append(n.health.Backlogs, func(_ context.Context, backlog map[string]int64) { backlog["search"] = index.Backlog() })
	n.Site = web.NewSite(web.Config{
		Log: log, Directory: directory.New(log, index, publicURL), PublicURL: publicURL, Token: token, Open: open,
		TrustedProxies: c.TrustedProxy, RateLimit: c.RateLimit, Version: env.Version, Logger: env.Logger,
	})
	transport.Mount(n.Site)
	api.MountAgents(n.Site)
	nanda.Mount(n.Site)
	mcp.Mount(n.Site)
	api.MountStatus(n.Site, &n.health)
	n.pages = ui.Mount(n.Site, &n.health)
	n.metrics = api.MountMetrics(n.Site, &n.health)
	return nil
}

// ReadLine returns the text of one of a data directory's small files, or "" if it is not there.
func ReadLine(dataDir, name string) (string, error) {
	data, err := os.ReadFile(filepath.Join(dataDir, name))
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")), err
}
