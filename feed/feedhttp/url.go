package feedhttp

import (
	"errors"
	"net/url"
	"path"
	"strings"

	"verifeed/feed"
)

const maxURLSize = 2048

// ParseURL accepts an absolute http or https URL of up to 2,048 bytes.
func ParseURL(raw string) (*url.URL, error) {
	if len(raw) > maxURLSize {
		return nil, errors.New("the URL is longer than the limit of 2,048 bytes")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the URL must start with http:// or https:// and a host name")
	}
	return u, nil
}

// Beside resolves a path against a feed's directory. It keeps the feed's query
// and user, which may be what grants access. An invalid URL is returned as it is.
func Beside(feedURL, path string) string {
	u, err := url.Parse(feedURL)
	if err != nil {
		return feedURL
	}
	u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), strings.TrimSuffix(u.RawPath, "/")
	beside := u.ResolveReference(&url.URL{Path: path})
	beside.RawQuery = u.RawQuery
	return beside.String()
}

// successorURL returns where a rotated feed's successor is served alone.
func successorURL(feedURL, successorID string) string {
	return Beside(feedURL, feed.ShortName(successorID)+"/feed")
}

// KeyURLs returns where a key of a feed may be served: at the feed's URL, or
// alone beside it. If that URL is itself of one key alone, the others are one level up.
func KeyURLs(feedURL, feedID string) []string {
	urls := []string{feedURL, successorURL(feedURL, feedID)}
	if u, err := url.Parse(feedURL); err == nil {
		if _, err := feed.PublicKey("did:key:" + path.Base(path.Dir(u.Path))); err == nil {
			home := Beside(feedURL, "../feed")
			urls = append(urls, home, successorURL(home, feedID))
		}
	}
	return urls
}

// BaseURL checks the URL of a registry, and returns it without a closing slash or /feed.
func BaseURL(raw string) (string, error) {
	if _, err := ParseURL(raw); err != nil {
		return "", err
	}
	if strings.ContainsAny(raw, "?#") {
		return "", errors.New("a registry's URL has no query or fragment")
	}
	return strings.TrimSuffix(strings.TrimSuffix(raw, "/"), "/feed"), nil
}

// Route joins a registry's base URL and the path of a route.
func Route(registryURL, path string) string { return strings.TrimSuffix(registryURL, "/") + path }

// RelayURL returns where a registry relays an agent's feed.
func RelayURL(registryURL, feedID string) string {
	return Route(registryURL, "/v1/agents/"+feedID+"/feed")
}
