package feedhttp

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"verifeed/feed"
)

// The bulk form of documents is a POST to "documents", beside the feed, of a
// JSON array of digests. The answer has a line for each, in order: the
// document's canonical bytes, or nothing. It may end after any line.
const (
	BulkType = "application/jsonl"
	MaxBulk  = 1000 // digests in one request
)

// singleFetches is how many documents are asked for at once where there is no bulk form.
const singleFetches = 16

// Documents fetches documents that entries of this key name, in bulk where the
// server can. It returns the bytes of the first few, about a page's worth, each
// checked against its digest or else nil; the caller asks again for the rest.
func (f Follower) Documents(ctx context.Context, feedID string, digests []string, maxSize int) ([][]byte, error) {
	bodies, err := f.bulk(ctx, digests[:min(len(digests), MaxBulk)], maxSize)
	if len(bodies) > 0 {
		return bodies, nil
	}
	if Transient(err) && StatusOf(err) != http.StatusNotImplemented {
		return nil, err
	}
	// A static site or another implementation serves them one by one, if at all.
	var group errgroup.Group
	group.SetLimit(singleFetches)
	bodies = make([][]byte, min(len(digests), 4*singleFetches))
	for i := range bodies {
		group.Go(func() (err error) {
			if bodies[i], err = f.Document(ctx, feedID, digests[i], maxSize); Transient(err) {
				return err
			}
			return nil
		})
	}
	err = group.Wait()
	return bodies, err
}

func (f Follower) bulk(ctx context.Context, digests []string, maxSize int) (bodies [][]byte, err error) {
	request, err := json.Marshal(digests)
	if err != nil {
		return nil, err
	}
	err = receive(ctx, 0, func(ctx context.Context) (io.ReadCloser, error) {
		resp, err := f.Client.Do(ctx, http.MethodPost, Beside(f.URL, "documents"), http.Header{"Accept": {BulkType}}, bytes.NewReader(request))
		if err != nil {
			return nil, err
		}
		if resp.Header.Get("Content-Type") != BulkType {
			resp.Body.Close()
			return http.NoBody, nil
		}
		return limit(resp, "answer", int64(maxSize)+PageBytes), nil
	}, func(r io.Reader) error {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 64<<10), maxSize+1)
		for len(bodies) < len(digests) && lines.Scan() {
			var body []byte
			if feed.Digest(lines.Bytes()) == digests[len(bodies)] {
				body = bytes.Clone(lines.Bytes())
			}
			bodies = append(bodies, body)
		}
		return lines.Err()
	})
	return bodies, err
}
