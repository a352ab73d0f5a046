package issuer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
)

// A request that the registry defers is repeated, but not for ever.
const (
	maxTries = 8
	maxPause = 2 * time.Minute
)

// A Registry is where a feed is pushed.
type Registry struct {
	Client feedhttp.Client
	URL    string // the base URL
	// Notef, if set, hears of waits.
	Notef func(format string, args ...any)
}

// Pushed is the outcome of a push that the registry has committed.
type Pushed struct {
	Entries   int64           `json:"entries"`   // that it lacked
	Documents int             `json:"documents"` // uploaded
	Skipped   int64           `json:"skipped"`   // of those entries, how many it could not use
	Skips     []feedhttp.Skip `json:"skips"`     // the latest of them
	Lost      []string        `json:"lost"`      // digests of documents that it wants and the directory lacks
	Status    feedhttp.Status `json:"status"`
}

// Push sends a registry the entries after its cursor, and then the documents
// that it lacks. Across a rotation it sends the old key's end first. It sends
// nothing to a registry that holds entries which the log lacks.
func (r Registry) Push(ctx context.Context, l *Log) (Pushed, error) {
	var p Pushed
	statuses := make([]*feedhttp.Status, len(l.spans))
	start := len(l.spans) - 1
	for i, s := range slices.Backward(l.spans) {
		var err error
		if statuses[i], err = r.Status(ctx, s.Head.FeedID); err != nil {
			return p, err
		}
		if statuses[i] != nil {
			if start = i; statuses[i].Seq != nil {
				break
			}
		}
	}
	for i := start; i < len(l.spans); i++ {
		s := l.spans[i]
		since := s.From - 1
		if start < len(l.spans)-1 {
			since = s.First - 1 // a successor inherits only by an unbroken chain
		}
		var before feedhttp.Status
		if statuses[i] != nil {
			before = *statuses[i]
		}
		if err := l.CheckStatus(before); err != nil {
			return p, err
		}
		if before.Seq != nil {
			since = *before.Seq
		}
		if err := r.pushSpan(ctx, l, s, since, &p); err != nil {
			return p, err
		}
		after, err := r.Status(ctx, s.Head.FeedID)
		if err != nil {
			return p, err
		}
		if after == nil {
			return p, fmt.Errorf("the registry took the push, and does not know %s", s.Head.FeedID)
		}
		p.Status, p.Skipped = *after, p.Skipped+max(0, after.Skipped-before.Skipped)
		p.Skips = append(p.Skips, slices.DeleteFunc(slices.Clone(after.Skips), func(skip feedhttp.Skip) bool { return skip.Seq <= since })...)
	}
	return p, nil
}

// CheckStatus returns an error that is [ErrStale] if a registry has seen more
// of the feed than the log holds, or another history.
func (l *Log) CheckStatus(status feedhttp.Status) (err error) {
	if status.HeadSeq != nil {
		err = l.Check(feed.Position{Seq: *status.HeadSeq})
	}
	if err == nil && status.Seq != nil {
		err = l.Check(feed.Position{Seq: *status.Seq, Hash: status.EntryHash})
	}
	if errors.Is(err, ErrStale) {
		return fmt.Errorf("according to the registry, %w", err)
	}
	return err
}

// Status returns how the registry sees a key's feed, or nil if it does not know it.
func (r Registry) Status(ctx context.Context, feedID string) (*feedhttp.Status, error) {
	var status feedhttp.Status
	err := r.patiently(ctx, func() (err error) {
		status, err = r.Client.Status(ctx, r.URL, feedID)
		return err
	})
	switch problem := refusal(err, http.StatusNotFound); {
	case problem != nil && problem.Code != "" && problem.Code != "no_route":
		return nil, nil
	case problem != nil || err == nil && status.FeedID != feedID:
		return nil, errors.New("no registry answers at this URL; give the registry's base URL, without /feed or /v1, and not a mirror's")
	case err != nil:
		return nil, err
	}
	return &status, nil
}

func (r Registry) pushSpan(ctx context.Context, l *Log, s span, since int64, p *Pushed) error {
	for since < s.Head.Seq {
		last, _, err := r.pushPage(ctx, l, s, since)
		switch late := refusal(err, http.StatusConflict); {
		case err == nil:
			p.Entries += last - max(since, s.First-1)
			since = last
		case late == nil || late.Seq == nil:
			return err
		case *late.Seq < s.First-1:
			return fmt.Errorf("the registry needs entry %d, and this log begins at checkpoint %d; "+
				"push from a directory that has the earlier entries, or have the operator remove the feed and add it again", *late.Seq+1, s.First)
		case *late.Seq >= since:
			return err
		default:
			since = *late.Seq
		}
	}
	if s.Head.FeedID != l.ID() {
		return nil
	}
	return r.pushDocuments(ctx, l, p)
}

func (r Registry) pushPage(ctx context.Context, l *Log, s span, since int64) (last int64, receipt feedhttp.Receipt, err error) {
	page, err := l.page(s, since, since, feedhttp.MaxLimit)
	if err != nil {
		return 0, receipt, err
	}
	err = r.patiently(ctx, func() (err error) {
		receipt, err = r.Client.Push(ctx, r.URL, page.JSON)
		return err
	})
	return page.Last, receipt, err
}

// pushDocuments sends the last entry again for each receipt, until one names no
// new document: a snapshot, once uploaded, names further ones.
func (r Registry) pushDocuments(ctx context.Context, l *Log, p *Pushed) error {
	tried := map[string]bool{}
	for {
		_, receipt, err := r.pushPage(ctx, l, l.current(), l.Tip().Seq-1)
		if err != nil {
			return err
		}
		var lines []byte
		for _, digest := range receipt.MissingDocuments {
			if tried[digest] || len(lines)+feedhttp.MaxDocumentSize >= feedhttp.MaxPushSize {
				continue
			}
			tried[digest] = true
			switch document, err := l.Document(digest); {
			case errors.Is(err, os.ErrNotExist):
				p.Lost = append(p.Lost, digest)
			case err != nil:
				return err
			default:
				lines = append(append(lines, document...), '\n')
				p.Documents++
			}
		}
		if lines == nil {
			return nil
		}
		if err := r.patiently(ctx, func() error { return r.Client.PutDocuments(ctx, r.URL, l.ID(), lines) }); err != nil {
			return err
		}
	}
}

// patiently repeats a request for as long as the registry asks for a pause.
func (r Registry) patiently(ctx context.Context, request func() error) error {
	for try := 1; ; try++ {
		err := request()
		busy := refusal(err, http.StatusTooManyRequests, http.StatusServiceUnavailable)
		if busy == nil || try == maxTries {
			return err
		}
		if busy.RetryAfter > maxPause {
			return fmt.Errorf("%w; try again in %v", err, busy.RetryAfter.Round(time.Second))
		}
		wait := busy.RetryAfter
		if wait <= 0 {
			wait = time.Duration(try) * time.Second
		}
		if r.Notef != nil {
			r.Notef("%v; trying again in %v", err, wait.Round(time.Second))
		}
		if err := clock.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// refusal returns the answer in err if it has one of these statuses.
func refusal(err error, statuses ...int) *feedhttp.Problem {
	if problem, ok := errors.AsType[*feedhttp.Problem](err); ok && slices.Contains(statuses, problem.Status) {
		return problem
	}
	return nil
}
