package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

const (
	// smallPage is the entries that a webhook may always have in flight: about what its connection costs anyway.
	smallPage = 16
	// entriesInFlight is shared by all larger pages. A webhook that finds no room sends a small one, and never waits.
	entriesInFlight = 16 * feedhttp.DefaultLimit
	// fewestFailures keeps a day for which we were down ourselves from disabling a stranger's webhook.
	fewestFailures = 3
)

var (
	gone    = feedhttp.Trouble{Code: "http_410", Message: "The receiver answered HTTP 410, so nothing more is sent. Add the URL again to go on where it stopped."}
	blocked = feedhttp.Trouble{Code: "blocked", Message: "The operator has blocked the URL's domain."}
)

func newHook(row store.Webhook) *hook {
	return &hook{row: row, domain: egress.Domain(row.URL), stop: func() {}}
}

// start runs a hook, if the sender runs. The caller holds s.writing.
func (s *Sender) start(h *hook) {
	if s.running == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.running)
	if h.row.Owner == "" {
		ctx = egress.Trust(ctx, h.row.URL)
	}
	done := make(chan struct{})
	h.stop = func() { cancel(); <-done }
	c := &courier{Sender: s, Webhook: h.row, limit: smallPage, ceiling: feedhttp.DefaultLimit}
	go func() {
		defer close(done)
		defer cancel()
		for c.DisabledAt.IsZero() && c.await(ctx) && c.try(ctx) {
			s.mu.Lock()
			h.row, h.unsaved = c.Webhook, true
			s.mu.Unlock()
		}
	}()
}

// A courier delivers to one webhook, a page at a time, on its own copy of the row.
type courier struct {
	*Sender
	store.Webhook
	// limit is the entries of the next page. It doubles while full pages are taken, so a
	// dead receiver costs only small ones, up to a ceiling that a 413 lowers.
	limit, ceiling int
}

// await reports, once the back-off is over and the log has news, that ctx has not ended.
func (c *courier) await(ctx context.Context) bool {
	if c.Failures > 0 {
		_ = clock.Sleep(ctx, min(c.DueAt.Sub(c.Now()), day))
	}
	for changed := c.Log.Changed(); ctx.Err() == nil && c.lag(c.Seq) == 0; changed = c.Log.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// try sends the next page. It reports false if ctx cut it short, which is no fault of the receiver's.
func (c *courier) try(ctx context.Context) bool {
	if c.Owner != "" && c.Blocked(c.URL) {
		c.disable(blocked)
		return true
	}
	limit := min(c.limit, smallPage)
	if large := min(int64(c.limit), c.lag(c.Seq)); large > smallPage && c.room.TryAcquire(large) {
		defer c.room.Release(large)
		limit = int(large)
	}
	page, err := c.Log.Page(ctx, c.Seq, limit)
	if err != nil || page.Last == c.Seq {
		c.Failures, c.Problem = c.Failures+1, &feedhttp.Trouble{
			Code: "internal_error", Message: "The registry could not read its own log. Its operator should run `registry audit`.",
			Detail: fmt.Sprintf("no entry after %d: %v", c.Seq, err),
		}
		c.DueAt = c.Now().Add(c.backoff(nil))
		return ctx.Err() == nil
	}
	entries := int(page.Last - c.Seq)
	if _, err := c.post(ctx, c.URL, page.JSON); err != nil {
		if ctx.Err() != nil {
			return false
		}
		c.fail(err, entries)
		return true
	}
	if c.Failures > 0 {
		c.Logger.Info("a webhook has recovered", "host", egress.Host(c.URL), "failures", c.Failures)
	}
	c.Webhook = store.Webhook{N: c.N, ID: c.ID, URL: c.URL, Owner: c.Owner, Seq: page.Last, DeliveredAt: c.Now()}
	c.limit = min(max(c.limit, 2*entries), c.ceiling)
	return true
}

func (c *courier) fail(err error, entries int) {
	answer, answered := errors.AsType[*feedhttp.Problem](err)
	if !answered {
		answer = new(feedhttp.Problem)
	}
	now, trouble := c.Now(), explain(err)
	if c.FailingSince.IsZero() {
		c.FailingSince = now
		// Any part of the URL after its host may be a secret, and the receiver's words may repeat it.
		c.Logger.Warn("a webhook is failing", "host", egress.Host(c.URL), "problem", trouble.Code)
	}
	if answer.Status == http.StatusRequestEntityTooLarge {
		c.ceiling = max(entries/2, 1)
	}
	c.Failures, c.Problem, c.limit = c.Failures+1, &trouble, min(smallPage, c.ceiling)
	c.DueAt = now.Add(max(c.backoff(err), min(answer.RetryAfter, day)))
	switch {
	case answer.Status == http.StatusGone:
		c.disable(gone)
	case c.Owner != "" && c.Failures >= fewestFailures && now.Sub(c.FailingSince) >= day:
		trouble.Message = "It has failed for a day, so nothing more is sent; add the URL again to go on where it stopped. " + trouble.Message
		c.disable(trouble)
	}
}

func (c *courier) backoff(err error) time.Duration {
	return feedhttp.Follower{Interval: c.Retry}.Backoff(err, c.Failures)
}

func (c *courier) disable(why feedhttp.Trouble) {
	c.DisabledAt, c.Problem = c.Now(), &why
	c.Logger.Warn("a webhook is disabled", "host", egress.Host(c.URL), "problem", why.Code)
}

// post sends a body, and returns the start of a 2xx answer.
func (s *Sender) post(ctx context.Context, url string, body []byte) ([]byte, error) {
	const longest = 4 << 10
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	// The empty header is not sent. It lets net/http repeat the request if the receiver has just closed an idle connection.
	resp, err := s.client.Do(ctx, http.MethodPost, url, http.Header{"Idempotency-Key": nil}, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, longest)) // the status has already said that the body was taken
	return answer, nil
}

// explain is [egress.Explain] with advice for a receiver, where a feed's server would get other advice.
func explain(err error) feedhttp.Trouble {
	t := egress.Explain(err)
	if answer, ok := errors.AsType[*feedhttp.Problem](err); ok && answer.Status/100 == 3 {
		t.Message = fmt.Sprintf("The server answered HTTP %d, and a webhook follows no redirect. Use the final URL.", answer.Status)
	} else if t.Code == "timeout" {
		t.Message = "The server did not answer in time. Check that it is up, and that it answers as soon as it has stored a page."
	}
	return t
}
