package ingest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/crew"
	"verifeed/internal/egress"
)

// A Worker does jobs: it pulls pages and documents, verifies them and sends
// them to the writer. It keeps nothing from one job to the next.
type Worker struct {
	bus      Bus
	client   *egress.Client
	timeout  time.Duration
	ration   *ration
	fetchers crew.Crew
	logger   *slog.Logger
}

// NewWorker returns a worker that gives each request a timeout, and lets large
// bodies wait in spoolDir.
func NewWorker(b Bus, client *egress.Client, timeout time.Duration, spoolDir string, logger *slog.Logger) *Worker {
	return &Worker{b, client, timeout, newRation(spoolDir), crew.New(), logger}
}

// Run does jobs until ctx ends. The bus bounds how many there are at once.
func (w *Worker) Run(ctx context.Context) error {
	return w.bus.Jobs(ctx, func(job *bus.Job) {
		defer w.reassure(ctx, job)()
		if err := w.do(ctx, job); err != nil && ctx.Err() == nil {
			w.logger.Error("a job's result could not be sent", "feed", job.Cursor.FeedID, "error", err)
		}
	})
}

// reassure tells the scheduler, until it is stopped, that a job goes on. One that
// waits its turn for memory would otherwise be issued again, and lengthen the queue.
func (w *Worker) reassure(ctx context.Context, job *bus.Job) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(w.timeout, func() {
		for ticks := time.Tick(w.timeout); ; {
			_ = w.bus.SendRun(ctx, &bus.Run{FeedID: job.Cursor.FeedID, Working: job.Ticket}) // if it is lost, the job may be repeated
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { timer.Stop(); cancel() }
}

func (w *Worker) do(ctx context.Context, job *bus.Job) error {
	out := newOutbox(ctx, w, bus.Run{FeedID: job.Cursor.FeedID, Generation: job.Generation})
	atURL := ctx
	if job.Trusted {
		atURL = egress.Trust(ctx, job.URL)
	}
	outcome := &bus.Outcome{Kind: job.Kind, URL: job.URL, MoveTo: job.MoveTo}
	var err error
	switch job.Kind {
	case bus.Poll:
		err = w.poll(ctx, atURL, job, out, outcome)
	case bus.Fetch:
		outcome.Documents = w.fetch(atURL, job.URL, job.Missing, out, job.Kind)
	case bus.SeekSuccessor:
		outcome.Successor, err = w.seekSuccessor(atURL, job)
	}
	if err != nil {
		outcome.Problem = new(explain(err))
		if answer, ok := errors.AsType[*feedhttp.Problem](err); ok {
			outcome.RetryAfter = answer.RetryAfter
		}
	}
	if refused, ok := errors.AsType[conflictError](err); ok {
		out.flush()
		out.run.Conflict = refused.conflict
	}
	out.run.Outcome, out.run.Ticket = outcome, job.Ticket
	out.flush()
	return out.err
}

// poll takes a turn at the feed's URL, and then tries the URL that its agent has signed.
func (w *Worker) poll(ctx, atURL context.Context, job *bus.Job, out *outbox, outcome *bus.Outcome) (err error) {
	k := &walk{Worker: w, url: job.URL, cursor: job.Cursor, validator: job.Validator}
	k.take = func(page *feed.Page, adopts bool) error { return out.addPage(page, adopts, k.done()) }
	if job.URL != "" {
		// The next poll starts at the job's URL, to which another file's validator means nothing.
		if err = k.turn(atURL); k.url == job.URL {
			outcome.Validator = k.validator
		}
	}
	outcome.Last = k.cursor.At.Since()
	if digests := k.documents(job.Missing); job.URL != "" && len(digests) > 0 {
		if outcome.Documents = bus.Unfinished; k.done() {
			outcome.Documents = w.fetch(atURL, k.url, digests, out, job.Kind)
		} else if err == nil {
			outcome.Documents = bus.Untried // the backlog's last turn fetches what is still named
		}
	}
	// A stale copy that never ends must not hold the feed back, so this does not wait for the head.
	if job.MoveTo == "" || k.fold.Located && k.fold.FeedURL != job.MoveTo {
		return err
	}
	out.flush() // what has been read must not wait for another server
	if job.Trusted && egress.Secluded(ctx, job.URL) {
		return err
	}
	movedErr := (&walk{Worker: w, url: job.MoveTo, cursor: k.cursor, take: discard}).step(ctx)
	if outcome.Moved = movedErr == nil; job.URL == "" {
		return movedErr
	}
	return err
}

// readPage passes a page, parsed but not verified, to use.
func (w *Worker) readPage(ctx context.Context, url string, q feedhttp.Query, use func(*feed.Page) error) (validator string, err error) {
	// The timeout is the server's: waiting for memory, and verifying, are ours.
	request, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	body, validator, err := w.client.OpenPage(request, url, q)
	if err != nil {
		return validator, err
	}
	defer body.Close()
	return validator, w.ration.read(ctx, body, func(data []byte) error {
		page, err := feed.ParsePage(data)
		if err != nil {
			return err
		}
		return use(page)
	})
}

var errNoSuccessor = errors.New("no page signed by the successor verifies where the feed was")

// seekSuccessor looks for a page signed by the successor: one that continues
// the chain, or else one that starts afresh.
func (w *Worker) seekSuccessor(ctx context.Context, job *bus.Job) (*bus.Successor, error) {
	urls := feedhttp.KeyURLs(job.URL, job.Successor)
	for _, at := range []feed.Position{job.Cursor.At, {}} {
		for _, url := range urls {
			found := &bus.Successor{URL: url}
			k := &walk{Worker: w, url: url, cursor: feed.Cursor{FeedID: job.Successor, At: at}, take: func(page *feed.Page, _ bool) error {
				found.Continues = continues(page, job.Cursor.At)
				return nil
			}}
			if k.pull(ctx) == nil && k.cursor.At != at {
				found.Located = slices.Contains(urls, k.fold.FeedURL)
				return found, nil
			}
		}
	}
	return nil, errNoSuccessor
}

// explain names what went wrong with a feed, in words that anyone may read.
func explain(err error) feedhttp.Trouble {
	switch {
	case errors.Is(err, errNoProgress):
		return feedhttp.Trouble{Code: "no_progress", Message: "The signed head is ahead, but the server sends no entries. Its publisher must serve every entry after since."}
	case errors.Is(err, errNoSuccessor):
		return feedhttp.Trouble{Code: "successor_not_found", Message: "The feed has named a new key, but no page signed by that key verifies at the feed's URL. Its publisher must serve or push the successor."}
	case noRoom(err):
		return feedhttp.Trouble{Code: "no_room", Detail: err.Error(), Message: "The registry had no room to receive the page. It tries again; its operator should check the disk."}
	}
	return egress.Explain(err)
}
