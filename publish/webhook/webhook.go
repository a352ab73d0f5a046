// Package webhook POSTs the pages of our log to subscribers' URLs.
//
// A webhook is a cursor and a goroutine, which waits for nothing that another
// webhook holds. Cursors move in memory and are saved together, so a crash
// repeats a page and never skips one. Nothing here signs, so its writes go
// straight to the database and go on when the publisher has halted.
package webhook

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

const (
	day = 24 * time.Hour
	// saveEvery is the time between the transactions that save all cursors.
	saveEvery = time.Second
	// keepDisabled is how long a stranger's disabled webhook can be seen, and counts towards their quota.
	keepDisabled = 7 * day
)

// A Config is what a [Sender] works with.
type Config struct {
	DB  *store.DB
	Log *changelog.Log
	// Transport guards every request that is not marked by egress.Trust.
	Transport http.RoundTripper
	Timeout   time.Duration // of one request
	Retry     time.Duration // the pause after a first failure; a second at most
	// PerAddress and PerDomain are strangers' quotas.
	PerAddress, PerDomain int
	Blocked               func(url string) bool
	Now                   func() time.Time
	Logger                *slog.Logger
}

// A Sender keeps the webhooks, and delivers to them while it runs.
type Sender struct {
	Config
	client feedhttp.Client
	room   *semaphore.Weighted // entries in the large pages in flight

	writing sync.Mutex      // held to write to the database, and to add, remove, start or stop a hook
	running context.Context // nil until Run

	mu    sync.Mutex // guards hooks, and the row and unsaved of each
	hooks map[string]*hook
}

type hook struct {
	row     store.Webhook
	domain  string
	unsaved bool
	stop    func() // returns once no request is in flight
}

// Open loads the stored webhooks.
func Open(ctx context.Context, c Config) (*Sender, error) {
	s := &Sender{Config: c, room: semaphore.NewWeighted(entriesInFlight), hooks: map[string]*hook{}}
	// No redirect is followed: its target has not consented, and a 302 would turn a delivery into a GET that succeeds.
	s.client.HTTP = &http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	rows, err := store.Read(ctx, c.DB, (*store.View).Webhooks)
	for _, row := range rows {
		s.hooks[row.ID] = newHook(row)
	}
	return s, err
}

// Run delivers until ctx ends.
func (s *Sender) Run(ctx context.Context) error {
	s.writing.Lock()
	s.running = ctx
	for _, h := range s.hooks {
		s.start(h)
	}
	s.writing.Unlock()
	for ticks := time.Tick(saveEvery); ctx.Err() == nil; {
		select {
		case <-ticks:
			_ = s.save() // a failure shows in readiness; delivery goes on, and the next save has it all
		case <-ctx.Done():
		}
	}
	s.writing.Lock()
	for _, h := range s.hooks {
		h.stop()
	}
	s.writing.Unlock()
	if err := s.save(); err != nil {
		s.Logger.Warn("webhooks will be sent their last pages again", "error", err)
	}
	return nil
}

func (s *Sender) save() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	var changed, expired []store.Webhook
	s.mu.Lock()
	for _, h := range s.hooks {
		if h.row.Owner != "" && !h.row.DisabledAt.IsZero() && s.Now().Sub(h.row.DisabledAt) > keepDisabled {
			expired = append(expired, h.row)
		} else if h.unsaved {
			changed, h.unsaved = append(changed, h.row), false
		}
	}
	s.mu.Unlock()
	if len(changed)+len(expired) == 0 {
		return nil
	}
	err := s.DB.Update(func(tx *store.Tx) error {
		for i := range changed {
			if err := tx.SaveWebhookProgress(&changed[i]); err != nil {
				return err
			}
		}
		for _, row := range expired {
			if err := tx.DeleteWebhook(row.N); err != nil {
				return err
			}
		}
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		for _, row := range changed {
			s.hooks[row.ID].unsaved = true
		}
		return err
	}
	for _, row := range expired {
		delete(s.hooks, row.ID)
	}
	return nil
}

// List returns every webhook as the operator sees it, oldest first.
func (s *Sender) List() []resource.Webhook {
	s.mu.Lock()
	all := make([]resource.Webhook, 0, len(s.hooks))
	for _, h := range s.hooks {
		all = append(all, s.status(h.row, true))
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b resource.Webhook) int { return cmp.Compare(a.Order, b.Order) })
	return all
}

// Backlog returns how many entries wait, summed over the webhooks that are not disabled.
func (s *Sender) Backlog() (entries int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.hooks {
		if h.row.DisabledAt.IsZero() {
			entries += s.lag(h.row.Seq)
		}
	}
	return entries
}

func (s *Sender) lag(seq int64) int64 { return max(s.Log.Seq()-seq, 0) }

func (s *Sender) status(row store.Webhook, operator bool) resource.Webhook {
	w := resource.Webhook{
		Order: row.N, ID: row.ID, URL: row.URL, State: resource.WebhookActive, Seq: row.Seq, Lag: s.lag(row.Seq),
		DeliveredAt: optional(row.DeliveredAt), FailingSince: optional(row.FailingSince), Problem: row.Problem,
	}
	if !row.DisabledAt.IsZero() {
		w.State = resource.WebhookDisabled
	} else if row.Failures > 0 {
		w.State, w.RetryAt = resource.WebhookFailing, optional(row.DueAt)
	}
	if operator {
		w.Owner = row.Owner
	} else if w.Problem != nil {
		w.Problem = &feedhttp.Trouble{Code: w.Problem.Code, Message: w.Problem.Message}
	}
	return w
}

func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Millisecond))
}
