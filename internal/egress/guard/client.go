package guard

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

var shared = newUserTransport(nil)

// Client returns a client for URLs that its user gave. Those may be private,
// and a redirect to another host or port may not. A timeout of 0 is none.
func Client(timeout time.Duration) *http.Client {
	return &http.Client{Transport: shared, CheckRedirect: CheckRedirect, Timeout: timeout}
}

// Strangers returns a client for URLs that its user did not give, which must be [Permitted].
func Strangers(allowed []netip.Prefix) *http.Client {
	_, guarded := Transports(allowed, 0)
	return &http.Client{Transport: guarded, CheckRedirect: CheckRedirect}
}

// A userTransport trusts the host that a request was first sent to.
type userTransport struct {
	trusted, guarded *http.Transport
	allowed          []netip.Prefix
}

func newUserTransport(allowed []netip.Prefix) *userTransport {
	trusted, guarded := Transports(allowed, 0)
	return &userTransport{trusted, guarded, allowed}
}

func (t *userTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	first := req
	for first.Response != nil {
		first = first.Response.Request
	}
	if Host(req.URL) == Host(first.URL) {
		return t.trusted.RoundTrip(req)
	}
	resp, err := t.leave(req)
	if errors.Is(err, ErrNotPublic) {
		err = fmt.Errorf("the server redirects to %.80q, and %w; if you trust that host, give its URL instead", req.URL.Host, ErrNotPublic)
	}
	return resp, err
}

// leave follows a redirect to another host. A user's proxy may be the only way
// out, and then it does the dialling, so the host's addresses are checked beforehand.
func (t *userTransport) leave(req *http.Request) (*http.Response, error) {
	if proxy, err := t.trusted.Proxy(req); proxy == nil || err != nil {
		return t.guarded.RoundTrip(req)
	}
	addrs, err := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
	if err != nil {
		return nil, fmt.Errorf("checking where the server redirects: %w", err)
	}
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !Permitted(addr, t.allowed) }) {
		return nil, ErrNotPublic
	}
	return t.trusted.RoundTrip(req)
}

func (t *userTransport) CloseIdleConnections() {
	t.trusted.CloseIdleConnections()
	t.guarded.CloseIdleConnections()
}
