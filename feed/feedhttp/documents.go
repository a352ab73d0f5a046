package feedhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"verifeed/feed"
)

// MaxDocumentSize is the limit on an agent's document or snapshot, in bytes.
const MaxDocumentSize = 512 << 10

// ErrWrongDocument says that a document does not have the digest asked for.
var ErrWrongDocument = errors.New("the document does not match its hash")

// Document fetches a document that an entry of this key names, and returns
// its canonical bytes, checked against the digest.
func (f Follower) Document(ctx context.Context, feedID, digest string, maxSize int) ([]byte, error) {
	var data []byte
	if err := f.ReadDocument(ctx, feedID, digest, int64(maxSize), into(&data)); err != nil {
		return nil, err
	}
	return CheckDocument(data, digest, maxSize)
}

// ReadDocument is [Follower.Document] for a snapshot too large to hold: it
// streams the document to read, which checks the digest.
func (f Follower) ReadDocument(ctx context.Context, feedID, digest string, maxSize int64, read func(io.Reader) error) (err error) {
	if !feed.IsDigest(digest) {
		return fmt.Errorf("%.80q is not a full SHA-256 digest", digest)
	}
	for _, u := range KeyURLs(f.URL, feedID) {
		err = receive(ctx, 0, func(ctx context.Context) (io.ReadCloser, error) {
			return f.Client.OpenDocument(ctx, u, digest, maxSize)
		}, read)
		if !absent(err) {
			break
		}
	}
	return err
}

// OpenDocument requests the document with this digest from beside a feed. The
// body fails past maxSize. The caller checks it, as with [CheckDocument].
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
