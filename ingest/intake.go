package ingest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// commitWait is how long a caller waits for its commit before it is told to try again.
const commitWait = 10 * time.Second

// An Enroller adds the subscriptions that pushes, strangers and peers bring about.
type Enroller interface {
	Subscribe(wanted []resource.Subscription) (added int, err error)
	Enrol(id, url, address string) error
	Succeed(predecessorID string) error
	Adopt(id, owner string) error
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
