package egress

import (
	"net/netip"
	"testing"
)

func TestDomainIsWhatCostsMoney(t *testing.T) {
	for url, want := range map[string]string{
		"https://a.b.Example.co.uk./feed":   "example.co.uk",
		"https://someone.github.io/feed":    "someone.github.io",
		"https://BÜCHER.example:8443/feed":  "xn--bcher-kva.example",
		"http://192.0.2.7:81/feed":          "192.0.2.7",
		"http://[2001:db8:0:1::9]/feed":     "2001:db8:0:1::/64",
		"http://[::ffff:192.0.2.7]:80/feed": "192.0.2.7",
	} {
		if got := Domain(url); got != want {
			t.Errorf("Domain(%s) = %s, want %s", url, got, want)
		}
	}
}

func TestAPrivateHostStaysPrivateWhileItDoesNotResolve(t *testing.T) {
	for host, want := range map[string]bool{
		"agent": true, "agent.internal": true, "agent.team.svc.cluster.local": true,
		"expired.example.com": false, "EXPIRED.example.COM.": false, "someone.github.io": false,
	} {
		if got := privateHost(host, nil); got != want {
			t.Errorf("privateHost(%s) = %t", host, got)
		}
	}
	if !privateHost("example.com", []netip.Addr{netip.MustParseAddr("10.0.0.1")}) {
		t.Error("a public name with a private address is taken as public")
	}
}
