package statedir

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/idna"

	"verifeed/feed"
	"verifeed/internal/durable"
)

const blocksFile = "blocks"

// Blocks is the DIDs and domains that the operator has blocked, kept one to a line.
type Blocks struct {
	// Absent says that there was no file: nothing has ever been blocked, or the file is lost.
	Absent bool

	path    string
	mu      sync.RWMutex
	targets map[string]bool
}

// Blocks reads the blocks.
func (d *Dir) Blocks() (*Blocks, error) {
	text, found, err := durable.ReadText(d.file(blocksFile))
	b := &Blocks{Absent: !found, path: d.file(blocksFile), targets: map[string]bool{}}
	for word := range strings.FieldsSeq(text) {
		target, err := BlockTarget(word)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.path, err)
		}
		b.targets[target] = true
	}
	return b, err
}

// BlockTarget returns a DID, a domain or an IP address in the form in which it is compared.
func BlockTarget(target string) (string, error) {
	if strings.HasPrefix(target, "did:") {
		_, err := feed.PublicKey(target)
		return target, err
	}
	if addr, err := netip.ParseAddr(target); err == nil {
		return addr.Unmap().String(), nil
	}
	domain, err := hostProfile.ToASCII(target)
	if domain = strings.Trim(domain, "."); err != nil || domain == "" || strings.ContainsAny(domain, "/:*@ \t\r\n") {
		return "", errors.New("a block is of a DID, or of a domain such as example.org, with no scheme, port or path")
	}
	return domain, nil
}

// hostProfile maps a name as a client would before looking it up, but lets pass
// the underscores and hyphens that real hosts have.
var hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.ValidateLabels(false))

// List returns the targets, sorted.
func (b *Blocks) List() []string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Sorted(maps.Keys(b.targets))
}

// Set blocks or unblocks a [BlockTarget], and returns once that is on disk.
func (b *Blocks) Set(target string, blocked bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	targets := maps.Clone(b.targets)
	if delete(targets, target); blocked {
		targets[target] = true
	}
	err := durable.WriteFile(b.path, []byte(strings.Join(slices.Sorted(maps.Keys(targets)), "\n")+"\n"))
	if err == nil {
		b.targets = targets
	}
	return err
}

// Match returns the target that blocks a DID or one of its URLs, or "". A
// domain also blocks its subdomains.
func (b *Blocks) Match(did string, urls ...string) string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(b.targets) == 0 {
		return ""
	}
	if b.targets[did] {
		return did
	}
	for _, raw := range urls {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			continue
		}
		for host, _ := BlockTarget(u.Hostname()); host != ""; _, host, _ = strings.Cut(host, ".") {
			if b.targets[host] {
				return host
			}
		}
	}
	return ""
}
