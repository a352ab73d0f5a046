package feedhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"verifeed/feed"
)

// ErrNotModified answers a conditional pull of a feed that has not changed.
var ErrNotModified = errors.New("the feed has not changed")

// A Query asks for a page.
type Query struct {
	Since     int64         // the last seq held, or feed.NoSeq
	Limit     int           // entries at most; 0 leaves it to the server
	Wait      time.Duration // how long the server may wait for news
	Validator string        // of an earlier answer, to make the pull conditional
}

// Pull fetches and parses a page. The caller verifies it.
func (c Client) Pull(ctx context.Context, feedURL string, q Query) (*feed.Page, error) {
	body, _, err := c.OpenPage(ctx, feedURL, q)
	if err != nil {
		return nil, err
	}
	data, err := readAll(body)
	if err != nil {
		return nil, err
	}
	return feed.ParsePage(data)
}

// OpenPage is the transport half of [Client.Pull], for callers that ration
// memory. The body fails past [feed.MaxPageSize].
func (c Client) OpenPage(ctx context.Context, feedURL string, q Query) (body io.ReadCloser, validator string, err error) {
	u, err := ParseURL(feedURL)
	if err != nil {
		return nil, "", err
	}
	q.addTo(u)
	header := http.Header{}
	if name, value, ok := strings.Cut(q.Validator, ": "); ok {
		header.Set(name, value)
	}
	resp, err := c.Do(ctx, http.MethodGet, u.String(), header, nil)
	if StatusOf(err) == http.StatusNotModified && q.Validator != "" {
		return nil, q.Validator, ErrNotModified
	}
	if err != nil {
		return nil, "", err
	}
	return limit(resp, "page", feed.MaxPageSize), validatorOf(resp.Header), nil
}

// addTo keeps the URL's own query as it is, since it may be signed.
func (q Query) addTo(u *url.URL) {
	var params []string
	for param := range strings.SplitSeq(u.RawQuery, "&") {
		if param != "" && !strings.HasPrefix(param, "since=") {
			params = append(params, param)
		}
	}
	if q.Since >= 0 {
		params = append(params, "since="+strconv.FormatInt(q.Since, 10))
	}
	if q.Limit > 0 {
		params = append(params, "limit="+strconv.Itoa(q.Limit))
	}
	if q.Wait > 0 {
		params = append(params, "wait="+strconv.FormatInt(q.Wait.Milliseconds(), 10)+"ms")
	}
	u.RawQuery = strings.Join(params, "&")
}

// validatorOf returns the request header that makes the next pull conditional.
func validatorOf(h http.Header) string {
	const longest = 256
	if tag := h.Get("ETag"); tag != "" && len(tag) <= longest {
		return "If-None-Match: " + tag
	}
	// A file that changed in the second it was served may change again unseen.
	modified, err1 := http.ParseTime(h.Get("Last-Modified"))
	served, err2 := http.ParseTime(h.Get("Date"))
	if err1 == nil && err2 == nil && served.After(modified) {
		return "If-Modified-Since: " + modified.UTC().Format(http.TimeFormat)
	}
	return ""
}
