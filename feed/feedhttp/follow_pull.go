package feedhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"verifeed/feed"
)

const (
	longPoll      = 30 * time.Second
	answerTimeout = 30 * time.Second // until an answer begins, beyond any long poll
	bodyTimeout   = 5 * time.Minute
)

var errNoSuccessor = errors.New("the successor's feed is not published")

// A ticket is a pull in the background.
type ticket struct {
	url   string
	since int64
	done  chan struct{}
	page  *feed.Page
	err   error
}

// pull returns the page after the place, from wherever its key is served, and
// starts on the page after that.
func (w *walk) pull(ctx context.Context) (page *feed.Page, validator string, err error) {
	q := Query{Since: w.place.At.Since()}
	if !w.Once && w.answered && w.place.Complete() {
		if q.Wait = longPoll; w.Heartbeat || len(w.Witnesses) > 0 {
			q.Wait = min(w.Interval, longPoll)
		}
	}
	// A validator that is wrong for good would hide all news.
	if w.quiet%10 != 0 {
		q.Validator = w.validator
	}
	if t := w.next; t != nil && t.url == w.url && t.since == q.Since {
		<-t.done
		page, err = t.page, t.err
	} else if w.joining() {
		page, err = w.pullFromCheckpoint(ctx)
	}
	w.next = nil
	if page == nil && err == nil {
		page, validator, err = w.fetch(ctx, w.url, q)
	}
	if id := w.place.FeedID; id != "" && (err == nil && page.FeedID != id || absent(err) && len(w.place.Predecessors) > 0) {
		validator = ""
		page, err = w.search(ctx, page, err)
	}
	if err == nil {
		w.prefetch(ctx, page)
	}
	return page, validator, err
}

// prefetch takes an unverified page's word for what comes next. If that is
// wrong, the ticket does not match the next pull, and is dropped.
func (w *walk) prefetch(ctx context.Context, page *feed.Page) {
	if len(page.Entries) == 0 || page.Head == nil {
		return
	}
	last := page.Entries[len(page.Entries)-1].Seq
	if last <= w.place.At.Since() || last >= page.Head.Seq {
		return
	}
	t := &ticket{url: w.url, since: last, done: make(chan struct{})}
	w.next = t
	go func() {
		defer close(t.done)
		t.page, _, t.err = w.fetch(ctx, t.url, Query{Since: t.since})
	}()
}

// pullFromCheckpoint returns the page that begins at the checkpoint which the
// server names as its latest, or nil. That is only a hint: the page is what is verified.
func (w *walk) pullFromCheckpoint(ctx context.Context) (*feed.Page, error) {
	var data []byte
	err := receive(ctx, 0, func(ctx context.Context) (io.ReadCloser, error) {
		resp, err := w.Client.Do(ctx, http.MethodGet, Beside(w.url, "checkpoint"), nil, nil)
		if err != nil {
			return nil, err
		}
		return limit(resp, "checkpoint", feed.MaxEntrySize), nil
	}, into(&data))
	if Transient(err) {
		return nil, err
	}
	hint, err := feed.ParseEntry(data)
	if err != nil {
		return nil, nil
	}
	// Only the entries before it can show that another key is this feed's successor.
	if id := w.place.FeedID; id != "" && id != hint.FeedID {
		w.notef("the latest checkpoint is signed by %s, so the feed is read from further back", hint.FeedID)
		return nil, nil
	}
	page, _, err := w.fetch(ctx, w.url, Query{Since: hint.Seq - 1})
	if err != nil || lastCheckpoint(page) < 0 {
		return nil, err
	}
	return page, nil
}

// search looks for the current key at its other URLs, after one gave another
// key's page or none.
func (w *walk) search(ctx context.Context, other *feed.Page, otherErr error) (*feed.Page, error) {
	for _, u := range KeyURLs(w.URL, w.place.FeedID) {
		if u == w.url {
			continue
		}
		page, _, err := w.fetch(ctx, u, Query{Since: w.place.At.Since()})
		if err == nil && page.FeedID == w.place.FeedID {
			w.url = u
			return page, nil
		}
		if Transient(err) {
			return nil, err
		}
	}
	// The old key's page is then a replica that lags, or a site half uploaded.
	if other != nil && slices.Contains(w.place.Predecessors, other.FeedID) {
		return nil, fmt.Errorf("%w: %s is served neither at the feed's URL nor at %s/feed beside it",
			errNoSuccessor, w.place.FeedID, feed.ShortName(w.place.FeedID))
	}
	return other, otherErr
}

func (f Follower) fetch(ctx context.Context, feedURL string, q Query) (page *feed.Page, validator string, err error) {
	var data []byte
	err = receive(ctx, q.Wait, func(ctx context.Context) (body io.ReadCloser, err error) {
		body, validator, err = f.Client.OpenPage(ctx, feedURL, q)
		return body, err
	}, into(&data))
	if err == nil {
		page, err = feed.ParsePage(data)
	}
	return page, validator, err
}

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

// receive makes one request under the follower's deadlines, and marks the
// failures that are the network's.
func receive(ctx context.Context, wait time.Duration, open func(context.Context) (io.ReadCloser, error), read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(wait+answerTimeout, func() { cancel(errors.New("the server took too long to answer")) })
	defer deadline.Stop()
	body, err := open(ctx)
	if _, answered := errors.AsType[*Problem](err); answered || errors.Is(err, ErrNotModified) {
		return err
	}
	if err != nil {
		return transportError{cmp.Or(context.Cause(ctx), err)}
	}
	defer body.Close()
	deadline.Reset(bodyTimeout)
	return read(transportReader{body})
}

type transportReader struct{ io.Reader }

func (r transportReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && feed.ReasonOf(err) == "" {
		err = transportError{err}
	}
	return n, err
}

func into(data *[]byte) func(io.Reader) error {
	return func(r io.Reader) (err error) {
		*data, err = io.ReadAll(r)
		return err
	}
}
