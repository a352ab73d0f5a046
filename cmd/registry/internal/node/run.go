package node

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"verifeed/internal/egress"
	"verifeed/internal/store"
	"verifeed/web"
	"verifeed/web/api"
)

// A Node is an open registry.
type Node struct {
	URL  string // at which this machine reaches it
	DB   *store.DB
	Site *web.Site
	// Controls is nil on a mirror.
	Controls *api.Controls

	env      Environment
	dataDir  string
	listener net.Listener
	health   api.Health
	metrics  prometheus.Registerer
	parts    []func(context.Context) error // each runs until its context ends
	closers  []func() error
}

// open listens, locks the data directory, and builds a node on them. If that fails, nothing stays open.
func open(address, dataDir string, env Environment, build func(*Node) error) (_ *Node, err error) {
	if env.Now == nil {
		env.Now = time.Now
	}
	n := &Node{env: env, dataDir: dataDir}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.close())
		}
	}()
	if err := n.listen(address); err != nil {
		return nil, err
	}
	lock, err := store.Lock(dataDir)
	if err != nil {
		return nil, err
	}
	n.onClose(lock.Unlock)
	if err := build(n); err != nil {
		return nil, err
	}
	return n, nil
}

// Run runs the node until ctx ends or a part fails, and closes it.
func (n *Node) Run(ctx context.Context) error {
	// The stages outlast the server, so that a request in progress can still commit.
	stages, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, failed := errgroup.WithContext(ctx)
	for _, run := range n.parts {
		group.Go(func() error { return run(stages) })
	}
	group.Go(func() error {
		defer stop()
		return n.Site.Serve(failed, n.listener)
	})
	return errors.Join(group.Wait(), n.close())
}

// keep returns a client that lasts as long as the node.
func (n *Node) keep(client *egress.Client) *egress.Client {
	n.onClose(func() error { client.Close(); return nil })
	return client
}

func (n *Node) onClose(f func() error) { n.closers = append(n.closers, f) }

func (n *Node) close() (err error) {
	for _, f := range slices.Backward(n.closers) {
		err = errors.Join(err, f())
	}
	return err
}
