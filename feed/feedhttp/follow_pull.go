package feedhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"verifeed/feed"
)

const longPoll = 30 * time.Second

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
