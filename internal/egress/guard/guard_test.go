package guard

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// loopback stands in for the public addresses, which no test may dial.
var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}

// A site redirects to ?to, and counts the requests that it answers itself.
type site struct {
	*httptest.Server
	answered atomic.Int64
}

func newSite(t *testing.T, start func(http.Handler) *httptest.Server) *site {
	s := new(site)
	s.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Referer() != "" {
			t.Errorf("%s was passed on", r.Referer())
		}
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			s.answered.Add(1)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) to(target string) string { return s.URL + "/?to=" + url.QueryEscape(target) }

func get(transport *userTransport, target string) error {
	client := Client(time.Minute)
	client.Transport = transport
	resp, err := client.Get(target)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

func TestARedirectLeavesItsHostOnlyForAPublicAddress(t *testing.T) {
	a, b, secure := newSite(t, httptest.NewServer), newSite(t, httptest.NewServer), newSite(t, httptest.NewTLSServer)
	loop := "/"
	for range MaxRedirects + 1 {
		loop = a.to(loop)
	}
	for _, c := range []struct {
		name, url string
		public    []netip.Prefix
		want      error
	}{
		{"a private URL that the user gave", b.URL, nil, nil},
		{"within its origin", a.to(a.to("/")), nil, nil},
		{"to a private address", a.to(b.URL), nil, ErrNotPublic},
		{"to a private address, at the second step", a.to(a.to(b.URL)), nil, ErrNotPublic},
		{"to a public address", a.to(b.URL), loopback, nil},
		{"up to https", a.to(secure.URL), loopback, nil},
		{"down to http", secure.to(b.URL), loopback, ErrDowngrade},
		{"up and down again", a.to(secure.to(a.URL)), loopback, ErrDowngrade},
		{"without end", loop, nil, ErrRedirects},
	} {
		transport := newUserTransport(c.public)
		transport.trusted.TLSClientConfig = secure.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		transport.guarded.TLSClientConfig = transport.trusted.TLSClientConfig.Clone()
		// A connection that is already open must not serve a redirect.
		if err := get(transport, b.URL); err != nil {
			t.Fatal(err)
		}
		answers := func() int64 { return a.answered.Load() + b.answered.Load() + secure.answered.Load() }
		before := answers()
		if err := get(transport, c.url); !errors.Is(err, c.want) || (answers() > before) != (c.want == nil) {
			t.Errorf("%s: got %v and %d answers, want %v", c.name, err, answers()-before, c.want)
		}
	}
}

// Load balancers spell out the port when they redirect to https.
func TestARedirectMaySpellOutTheDefaultPort(t *testing.T) {
	plain, secure := newSite(t, httptest.NewServer), newSite(t, httptest.NewTLSServer)
	transport := newUserTransport(nil)
	transport.trusted.Proxy = http.ProxyURL(nil)
	transport.trusted.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", plain.Listener.Addr().String())
	}
	transport.trusted.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		return tls.Dial("tcp", secure.Listener.Addr().String(), secure.Client().Transport.(*http.Transport).TLSClientConfig)
	}
	transport.guarded.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, ErrNotPublic }
	for to, want := range map[string]error{
		"https://index.test/": nil, "https://INDEX.test:443/": nil, "http://index.test:80/": nil,
		"http://index.test:443/": ErrNotPublic, "https://index.test:8443/": ErrNotPublic,
	} {
		if err := get(transport, "http://index.test/?to="+url.QueryEscape(to)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", to, err, want)
		}
	}
}

func TestARedirectIsCheckedBeforeItGoesThroughAProxy(t *testing.T) {
	a, b, proxy := newSite(t, httptest.NewServer), newSite(t, httptest.NewServer), newSite(t, httptest.NewServer)
	through := func(public []netip.Prefix) error {
		transport := newUserTransport(public)
		transport.trusted.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
		return get(transport, a.to(b.URL))
	}
	if err := through(nil); !errors.Is(err, ErrNotPublic) || proxy.answered.Load() != 0 {
		t.Errorf("a private address: %v", err)
	}
	if err := through(loopback); err != nil || proxy.answered.Load() != 1 || b.answered.Load() != 0 {
		t.Errorf("a public address was not reached through the proxy: %v", err)
	}
}

// Nothing is dialled here.
func TestOnlyPublicAddressesArePermitted(t *testing.T) {
	for permitted, addresses := range map[bool]string{
		true: "1.1.1.1 172.32.0.1 100.128.0.1 ::ffff:1.1.1.1 2606:4700::1",
		false: `0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.1 10.0.0.1 172.16.0.1 172.31.255.255 192.168.0.1 169.254.0.1 100.64.0.1
			192.0.0.1 192.0.2.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
			:: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 fe80::1 fe80::1%eth0 fc00::1 fd00::1 fec0::1 ff02::1
			64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1::1 2001::1 2001:db8::1`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := Permitted(netip.MustParseAddr(address), nil); got != permitted {
				t.Errorf("%s: permitted is %t", address, got)
			}
		}
	}
}
