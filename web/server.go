package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"verifeed/internal/egress"
)

const (
	// connsPerClient bounds one address's connections. Proxies and this machine are exempt.
	connsPerClient = 256
	shutdownTime   = 5 * time.Second
)

// Serve answers on a listener until ctx ends, and then lets requests finish.
func (s *Site) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute, // above the longest long poll; streams renew it
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ConnState:         s.limitConns(),
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(func() { close(s.Closing) })
	return Run(ctx, server, listener)
}

// Run runs a server until ctx ends, and then gives its requests a few seconds to finish.
func Run(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), shutdownTime)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

func (s *Site) limitConns() func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	open := map[string]int{}
	return func(conn net.Conn, state http.ConnState) {
		if state == http.StateActive || state == http.StateIdle {
			return
		}
		peer, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
		if peer.Addr().IsLoopback() || s.isProxy(peer.Addr()) {
			return
		}
		client := egress.Network(peer.Addr())
		mu.Lock()
		defer mu.Unlock()
		if state == http.StateNew {
			if open[client]++; open[client] > connsPerClient {
				_ = conn.Close() // the server then reports it closed
			}
		} else if open[client]--; open[client] == 0 {
			delete(open, client)
		}
	}
}
