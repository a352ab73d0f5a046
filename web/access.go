package web

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"verifeed/feed/feedhttp"
	"verifeed/internal/egress"
)

// A Caller is who sent a request.
type Caller struct {
	Operator bool
	Address  string // an IPv4 address, or an IPv6 network
}

// Stranger returns the caller's address, or "" for the operator.
func (c Caller) Stranger() string {
	if c.Operator {
		return ""
	}
	return c.Address
}

type callerKey struct{}

// WithCaller returns the context of a caller's request.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns who sent the request of a context.
func CallerOf(ctx context.Context) Caller {
	if c, ok := ctx.Value(callerKey{}).(Caller); ok {
		return c
	}
	return Caller{Address: "unknown"}
}

// IsToken reports, in constant time, whether a text is the operator's token.
func (s *Site) IsToken(text string) bool {
	return s.Token != "" && subtle.ConstantTimeCompare([]byte(text), []byte(s.Token)) == 1
}

// clientAddress believes X-Forwarded-For, from its end, only as far as trusted proxies wrote it.
func (s *Site) clientAddress(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	client := peer.Addr()
	if s.isProxy(client) {
		for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
			addr, err := netip.ParseAddr(strings.TrimSpace(hop))
			if err != nil || !s.isProxy(client) {
				break
			}
			client = addr
		}
	}
	return egress.Network(client)
}

func (s *Site) isProxy(addr netip.Addr) bool {
	return slices.ContainsFunc(s.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
}

// An Access says who may use a route.
type Access int

// The kinds of access. The operator has them all, with no rate limit.
const (
	Public   Access = iota // a read
	Anyone                 // a change that needs no trust, at a limited rate
	Open                   // a costly change, which strangers may make under --open
	Operator               // needs the token
)

const (
	// Costly is what an [Open] route takes from a stranger's rate, where [Anyone] takes 1.
	Costly       = 50
	burstSeconds = 10
)

// Admit refuses a caller who lacks an access.
func (s *Site) Admit(caller Caller, access Access) error {
	switch {
	case access == Public || caller.Operator:
		return nil
	case access == Anyone:
		return s.strangers.Take(caller.Address, 1)
	case access == Open && s.Open:
		return s.strangers.Take(caller.Address, Costly)
	}
	return feedhttp.NewProblem(http.StatusUnauthorized, "unauthorized",
		"This needs the operator's token, which is in admin.token in the data directory: pass it with --token, or as Authorization: Bearer.")
}
