package ingest

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
)

const (
	// holdTime is the longest that an event, or a document in hand, waits for other documents.
	holdTime = time.Second
	// documentsAtOnce bounds one job's concurrent requests.
	documentsAtOnce = 4
)

// fetch puts in the outbox those of the documents that come from beside a feed
// in time: a request's, or less in a poll, where entries wait for them.
func (w *Worker) fetch(ctx context.Context, feedURL string, digests []string, out *outbox, kind bus.Kind) bus.Attempt {
	within := w.timeout
	if kind == bus.Poll {
		within = holdTime
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	// A few that stall must not always stand before the others.
	rand.Shuffle(len(digests), func(i, j int) { digests[i], digests[j] = digests[j], digests[i] })
	var next atomic.Int64
	arrivals := make(chan *bus.Document, documentsAtOnce) // nil says that a fetcher has ended
	fetchers := min(documentsAtOnce, len(digests))
	for range fetchers {
		w.fetchers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(digests)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				_ = w.fetchDocument(ctx, feedURL, digests[i], arrivals) // the status counts what is missing
			}
			arrivals <- nil
		})
	}
	got := 0
	for flush := time.Tick(holdTime); fetchers > 0; {
		select {
		case <-flush:
			out.flush()
		case d := <-arrivals:
			if d == nil {
				fetchers--
			} else {
				out.addDocument(*d)
				got++
			}
		}
	}
	if ctx.Err() != nil && (got > 0 || kind == bus.Poll) {
		return bus.Unfinished
	}
	return bus.Tried
}

func (w *Worker) fetchDocument(ctx context.Context, feedURL, digest string, arrivals chan<- *bus.Document) error {
	body, err := w.client.OpenDocument(ctx, feedURL, digest, feedhttp.MaxDocumentSize)
	if err != nil {
		return err
	}
	defer body.Close()
	return w.ration.read(ctx, body, func(data []byte) (err error) {
		d := &bus.Document{Digest: digest}
		if d.Body, err = feedhttp.CheckDocument(data, digest, feedhttp.MaxDocumentSize); err != nil {
			return err
		}
		if err = w.ration.held.Acquire(ctx, int64(d.Size())); err == nil {
			arrivals <- d
		}
		return err
	})
}
