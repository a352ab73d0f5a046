// Package guard says which addresses and redirects a request may follow. It
// imports nothing of ours, so that the public packages keep the same rules as
// a registry.
package guard

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
)

// MaxRedirects is how many redirects one request follows.
const MaxRedirects = 5

const dialTimeout = 10 * time.Second

// The refusals.
var (
	ErrNotPublic = errors.New("the address is not public")
	ErrRedirects = errors.New("too many redirects")
	ErrDowngrade = errors.New("the server redirects from https to http")
)

var guardian = ssrf.New(ssrf.WithAnyPort())

// Permitted reports whether a stranger's URL may lead to an address.
func Permitted(addr netip.Addr, allowed []netip.Prefix) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(addr) }) ||
		guardian.SafeAddr(addr) == nil
}

// CheckRedirect is the rule of every [http.Client] that follows redirects.
func CheckRedirect(req *http.Request, via []*http.Request) error {
	req.Header.Del("Referer") // the URL left behind may hold a secret
	switch {
	case len(via) > MaxRedirects:
		return ErrRedirects
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return ErrDowngrade
	case req.Method != via[0].Method:
		// A 301, 302 or 303 makes a GET of a change, and that GET's answer would pass for success.
		return http.ErrUseLastResponse
	}
	return nil
}

// Host returns a URL's host in lower case, with its port unless that is the scheme's own.
func Host(u *url.URL) string {
	port := ":80"
	if u.Scheme == "https" {
		port = ":443"
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), port)
}

// Transports returns one that goes anywhere, and one that dials only what is
// [Permitted]. Their pools are separate, so a stranger's URL cannot ride on a
// trusted connection. A connsPerHost of 0 is no limit.
func Transports(allowed []netip.Prefix, connsPerHost int) (trusted, guarded *http.Transport) {
	dialling := func(control func(network, address string, c syscall.RawConn) error) *http.Transport {
		return &http.Transport{
			DialContext:            (&net.Dialer{Timeout: dialTimeout, Control: control}).DialContext,
			TLSHandshakeTimeout:    dialTimeout,
			ForceAttemptHTTP2:      true,
			MaxConnsPerHost:        connsPerHost,
			MaxIdleConnsPerHost:    64,
			MaxIdleConns:           1024,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 32 << 10,
		}
	}
	trusted = dialling(nil)
	// Through a proxy only the proxy's address would be checked, so the guarded one uses none.
	trusted.Proxy = http.ProxyFromEnvironment
	return trusted, dialling(func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !Permitted(to.Addr(), allowed) {
			return ErrNotPublic
		}
		return nil
	})
}
