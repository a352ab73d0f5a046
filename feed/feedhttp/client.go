// Package feedhttp carries feeds over HTTP, at both ends: it serves pages,
// pulls and pushes them, and moves documents by their hash.
//
// A feed at https://host/path/feed answers GET with the page after ?since=N.
// The documents that its entries name are at https://host/path/documents/<hex>.
package feedhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"verifeed/feed"
	"verifeed/internal/egress/guard"
)

// MaxDocumentSize is the limit on an agent's document or snapshot, in bytes.
const MaxDocumentSize = 512 << 10

// ErrNotModified answers a conditional pull of a feed that has not changed.
var ErrNotModified = errors.New("the feed has not changed")

// ErrWrongDocument says that a document does not have the digest asked for.
var ErrWrongDocument = errors.New("the document does not match its hash")

// A Client talks to feeds and registries. The zero value is ready for use. No
// error of its repeats a URL's path or query, which may hold a secret.
type Client struct {
	// HTTP, if set, sends the requests. Otherwise a redirect is followed only
	// within its host or to a public address, and never from https to http.
	HTTP  *http.Client
	Token string // sent as a bearer token, if set
}

var defaultHTTP = guard.Client(0)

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
	if problem, ok := errors.AsType[*Problem](err); ok && problem.Status == http.StatusNotModified && q.Validator != "" {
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

// Document fetches the document with this digest from beside a feed, and
// returns its canonical bytes, checked against the digest.
func (c Client) Document(ctx context.Context, feedURL, digest string, maxSize int) ([]byte, error) {
	body, err := c.OpenDocument(ctx, feedURL, digest, int64(maxSize))
	if err != nil {
		return nil, err
	}
	data, err := readAll(body)
	if err != nil {
		return nil, err
	}
	return CheckDocument(data, digest, maxSize)
}

// OpenDocument is the transport half of [Client.Document], for snapshots too
// large to hold. The caller checks the digest.
func (c Client) OpenDocument(ctx context.Context, feedURL, digest string, maxSize int64) (io.ReadCloser, error) {
	digits, ok := feed.DigestHex(digest)
	if !ok {
		return nil, fmt.Errorf("%.80q is not a full SHA-256 digest", digest)
	}
	resp, err := c.Do(ctx, http.MethodGet, Beside(feedURL, "documents/"+digits), nil, nil)
	if err != nil {
		return nil, err
	}
	return limit(resp, "document", maxSize), nil
}

// CheckDocument returns the canonical bytes of a document if they have this
// digest. A byte-order mark, which is no part of what is hashed, is ignored.
func CheckDocument(data []byte, digest string, maxSize int) ([]byte, error) {
	if len(data) > maxSize {
		return nil, tooLarge("document", int64(maxSize))
	}
	canonical, err := feed.Canonical(bytes.TrimPrefix(data, []byte("\uFEFF")))
	switch {
	case err != nil:
		return nil, err
	case len(canonical) > maxSize:
		return nil, tooLarge("document", int64(maxSize))
	case feed.Digest(canonical) != digest:
		return nil, ErrWrongDocument
	}
	return canonical, nil
}

// Do sends a request. An answer other than 2xx is returned as a [*Problem].
func (c Client) Do(ctx context.Context, method, target string, header http.Header, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "verifeed")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	maps.Copy(req.Header, header)
	resp, err := cmp.Or(c.HTTP, defaultHTTP).Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, readProblem(resp)
	}
	return resp, nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
