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

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/internal/egress/guard"
)

// A Client talks to feeds and registries. The zero value is ready for use. No
// error of its repeats a URL's path or query, which may hold a secret.
type Client struct {
	// HTTP, if set, sends the requests. Otherwise a redirect is followed only
	// within its host and port or to a public address, never from https to
	// http, and never if it would change the method.
	HTTP  *http.Client
	Token string // sent as a bearer token, if set
}

var defaultHTTP = guard.Client(0)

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

// Call sends a JSON body, unless it is nil, and decodes the JSON answer into
// out, unless that is nil.
func (c Client) Call(ctx context.Context, method, target string, body []byte, out any) error {
	data, err := c.exchange(ctx, method, target, body, 2*feed.MaxPageSize)
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(data, out); err != nil {
		return fmt.Errorf("the answer is not what a registry sends; check the URL: %w", err)
	}
	return nil
}

// exchange sends a body, unless it is nil, and reads the whole answer.
func (c Client) exchange(ctx context.Context, method, target string, body []byte, maxSize int64) ([]byte, error) {
	var in io.Reader
	if body != nil {
		in = bytes.NewReader(body)
	}
	resp, err := c.Do(ctx, method, target, nil, in)
	if err != nil {
		return nil, err
	}
	return readAll(limit(resp, "answer", maxSize))
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
