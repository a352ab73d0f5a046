package egress

import "testing"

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
