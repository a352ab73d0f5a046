package ingest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/store"
)

// commitWait is how long a caller waits for its commit before it is told to try again.
const commitWait = 10 * time.Second

// An Enroller adds the subscriptions that pushes, strangers and peers bring about.
type Enroller interface {
	Subscribe(wanted []feedhttp.Subscription) (added int, err error)
	Enrol(id, url, address string) error
	Succeed(predecessorID string) error
	Adopt(id string) error
}

// A Signer is the owner of our own log.
type Signer interface {
	Err() error
	Signed(feedID string) bool
	Witness(ctx context.Context, head *feed.Head) error
}

// An Intake takes what is sent to the registry: pages, documents and feeds'
// URLs. Its methods take the address of the stranger who calls, or "" for the
// operator, and their refusals are [*feedhttp.Problem]s.
type Intake struct {
	Worker   *Worker
	DB       *store.DB
	Enroller Enroller
	Signer   Signer
	Open     bool // strangers may add feeds
	Now      func() time.Time

	waiting sync.Map // from a ticket to the channel for its verdict
}

// Committed answers the callers whose tickets have receipts.
func (in *Intake) Committed(receipts []bus.Receipt) {
	for _, r := range receipts {
		if verdict, ok := in.waiting.LoadAndDelete(r.Ticket); ok {
			verdict.(chan bus.Verdict) <- r.Verdict
		}
	}
}

// commit sends runs, and waits for the verdict on the last.
func (in *Intake) commit(ctx context.Context, runs ...*bus.Run) (bus.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, commitWait)
	defer cancel()
	ticket, verdicts := newTicket(), make(chan bus.Verdict, 1)
	runs[len(runs)-1].Ticket = ticket
	in.waiting.Store(ticket, verdicts)
	defer in.waiting.Delete(ticket)
	for _, run := range runs {
		if err := in.Worker.bus.SendRun(ctx, run); err != nil {
			return bus.Failed, busy()
		}
	}
	select {
	case verdict := <-verdicts:
		if verdict != bus.Failed {
			return verdict, nil
		}
	case <-ctx.Done():
	}
	return bus.Failed, busy()
}

func busy() error {
	problem := feedhttp.NewProblem(http.StatusServiceUnavailable, "unavailable", "The registry could not commit that in time; send it again.")
	problem.RetryAfter = time.Second
	return problem
}

func (in *Intake) feed(ctx context.Context, id string) (*store.Feed, error) {
	return store.Read(ctx, in.DB, func(v *store.View) (*store.Feed, error) { return v.Feed(id) })
}

// read passes a request's body to use, within the ration.
func (in *Intake) read(ctx context.Context, body io.Reader, use func([]byte) error) error {
	err := in.Worker.ration.read(ctx, body, use)
	if noRoom(err) {
		return busy()
	}
	if _, refused := errors.AsType[*feed.Error](err); refused {
		trouble := explain(err)
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, trouble.Code, "%s", trouble.Message)
	}
	return err
}

// maxUploadFeeds is how many of the feeds that lack a document one upload serves.
const maxUploadFeeds = 100

// PutDocument takes a document that a verified entry names.
func (in *Intake) PutDocument(ctx context.Context, digest string, body io.Reader) error {
	if err := in.Signer.Err(); err != nil {
		return store.Refusal(err)
	}
	var feeds []store.Feed
	err := in.DB.View(ctx, func(v *store.View) (err error) {
		if feeds, err = v.FeedsMissing(digest, maxUploadFeeds); err != nil || len(feeds) > 0 {
			return err
		}
		if held, err := v.Document(digest); err != nil || held != nil {
			return err
		}
		return feedhttp.NewProblem(http.StatusNotFound, "document_not_named", "No live entry names that document; push the entry first.")
	})
	if err != nil || len(feeds) == 0 {
		return err
	}
	return in.read(ctx, body, func(data []byte) error {
		canonical, err := feedhttp.CheckDocument(data, digest, feedhttp.MaxDocumentSize)
		if errors.Is(err, feedhttp.ErrWrongDocument) {
			return feedhttp.NewProblem(http.StatusUnprocessableEntity, "wrong_document", "The SHA-256 of the document's RFC 8785 form is not the one in the URL.")
		}
		if err != nil {
			return err
		}
		if feeds = slices.DeleteFunc(feeds, func(f store.Feed) bool { err = in.checkAllowance(&f); return err != nil }); len(feeds) == 0 {
			return err
		}
		runs := make([]*bus.Run, len(feeds))
		for i, f := range feeds {
			runs[i] = &bus.Run{FeedID: f.ID, Generation: f.Generation, Documents: []bus.Document{{Digest: digest, Body: canonical}}}
		}
		_, err = in.commit(ctx, runs...)
		return err
	})
}

func (in *Intake) checkAllowance(f *store.Feed) error {
	now := in.Now()
	f.Rebase(now)
	wait := f.ReadyAt.Sub(now)
	if wait <= 0 {
		return nil
	}
	problem := feedhttp.NewProblem(http.StatusTooManyRequests, "allowance_used",
		"The feed has used its daily allowance of storage; send this again in %s.", wait.Round(time.Second)+time.Second)
	problem.RetryAfter = wait
	return problem
}
