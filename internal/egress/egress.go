// Package egress is a registry's one outbound HTTP client, and with package guard all policy on where it may go.
//
// A URL that the operator gave may be private, for its own origin. Every other
// URL, and every redirect that leaves that origin, is checked as it is dialled,
// when its address is known and cannot change.
package egress

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"verifeed/feed/feedhttp"
	"verifeed/internal/egress/guard"
)

const connsPerHost = 64

// A Client makes requests under the policy. Their contexts bound their time.
type Client struct {
	feedhttp.Client
	trusted, guarded *http.Transport
	origins          []string // trusted in any context
}

// New returns a client that lets strangers' URLs reach public addresses and these networks.
func New(allowed []netip.Prefix) *Client {
	c := new(Client)
	c.trusted, c.guarded = guard.Transports(allowed, connsPerHost)
	c.HTTP = &http.Client{Transport: c, CheckRedirect: guard.CheckRedirect}
	return c
}

type trustKey struct{}

// Trust marks the requests of a context as being for a URL that the operator gave.
func Trust(ctx context.Context, operatorsURL string) context.Context {
	u, err := url.Parse(operatorsURL)
	if err != nil {
		return ctx
	}
	return context.WithValue(ctx, trustKey{}, origin(u))
}

func origin(u *url.URL) string { return u.Scheme + "://" + guard.Host(u) }

// RoundTrip sends one request, on the transport that its origin has earned.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	if to := origin(req.URL); req.Context().Value(trustKey{}) == to || slices.Contains(c.origins, to) {
		return c.trusted.RoundTrip(req)
	}
	return c.guarded.RoundTrip(req)
}

// For returns a client for a program that talks to these URLs alone, which its operator gave.
// A redirect to any other origin is a stranger's.
func For(operatorsURLs ...string) *Client {
	c := New(nil)
	for _, raw := range operatorsURLs {
		if u, err := url.Parse(raw); err == nil {
			c.origins = append(c.origins, origin(u))
		}
	}
	return c
}

// Close drops idle connections.
func (c *Client) Close() {
	c.trusted.CloseIdleConnections()
	c.guarded.CloseIdleConnections()
}

// Secluded reports whether a URL is one that an operator chose over any public
// one: it has a query or a user, or its host is private.
func Secluded(ctx context.Context, raw string) bool {
	u, err := url.Parse(raw)
	if err != nil || u.RawQuery != "" || u.User != nil {
		return true
	}
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname())
	return privateHost(u.Hostname(), addrs)
}

// privateHost goes by a host's addresses. One that has none just now, as during a
// deployment, is private if its name is under no public suffix.
func privateHost(host string, addrs []netip.Addr) bool {
	if len(addrs) == 0 {
		suffix, icann := publicsuffix.PublicSuffix(strings.ToLower(strings.TrimSuffix(host, ".")))
		return !icann && !strings.Contains(suffix, ".")
	}
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !guard.Permitted(addr, nil) })
}

// Host returns a URL's host and port, the unit of limits on concurrent requests.
func Host(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Host)
}

// Domain returns what it costs money to have many of: a URL's registrable
// domain, or the [Network] of its IP address.
func Domain(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return ""
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return Network(addr)
	}
	host, _ := idna.Lookup.ToASCII(u.Hostname()) // on an error it still maps what it can
	host = strings.TrimSuffix(host, ".")
	if domain, err := publicsuffix.EffectiveTLDPlusOne(host); err == nil {
		return domain
	}
	return host
}

// Network returns the addresses that count as one party's: an IPv4 address, or an IPv6 /64.
func Network(addr netip.Addr) string {
	if addr = addr.Unmap(); addr.Is6() {
		prefix, _ := addr.Prefix(64)
		return prefix.String()
	}
	return addr.String()
}
