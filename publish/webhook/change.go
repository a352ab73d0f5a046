package webhook

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// Add starts a webhook. stranger is the address of who asks, or "" for the
// operator. A URL has one webhook: adding it again resumes that one, which a
// stranger may do only to a stranger's that is disabled.
func (s *Sender) Add(ctx context.Context, want resource.WebhookRequest, stranger string) (none resource.Webhook, err error) {
	if _, err := feedhttp.ParseURL(want.URL); err != nil {
		return none, feedhttp.NewProblem(http.StatusBadRequest, "bad_url", "The webhook's URL is refused: %v.", err)
	}
	if head := s.Log.Seq(); want.Since != nil && (*want.Since < feed.NoSeq || *want.Since > head) {
		return none, feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter",
			"since must be the last seq that the receiver holds, from -1 for none to %d, the log's head.", head)
	}
	if stranger != "" {
		if err = s.admit(want.URL, stranger); err == nil {
			err = s.challenge(ctx, want.URL)
		}
		if err != nil {
			return none, err
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	row, err := s.put(want, stranger)
	if err != nil {
		return none, err
	}
	return s.status(row, stranger == ""), nil
}

func (s *Sender) put(want resource.WebhookRequest, stranger string) (store.Webhook, error) {
	old, was := s.byURL(want.URL)
	switch {
	case stranger == "" && old != nil && was.Owner == "" && was.Problem == nil && want.Since == nil:
		return was, nil
	case stranger == "":
	case old != nil && (was.Owner == "" || was.DisabledAt.IsZero()):
		return was, feedhttp.NewProblem(http.StatusConflict, "webhook_exists",
			"This URL has a webhook. If it is yours, delete it by its id, or answer a delivery with 410, and add it again.")
	default:
		// Others may have been added during the challenge.
		if err := s.admit(want.URL, stranger); err != nil {
			return was, err
		}
	}
	row := store.Webhook{ID: strings.ToLower(rand.Text()), URL: want.URL, Owner: stranger, Seq: feed.NoSeq}
	if old != nil {
		if row.Seq, row.DeliveredAt = was.Seq, was.DeliveredAt; was.Owner == "" {
			row.ID = was.ID
		}
	}
	if want.Since != nil {
		row.Seq = *want.Since
	}
	if err := s.DB.Update(func(tx *store.Tx) error { return tx.PutWebhook(&row) }); err != nil {
		return row, store.Refusal(err)
	}
	if old != nil {
		old.stop()
	}
	h := newHook(row)
	s.mu.Lock()
	delete(s.hooks, was.ID)
	s.hooks[row.ID] = h
	s.mu.Unlock()
	s.start(h)
	return row, nil
}

func (s *Sender) byURL(url string) (*hook, store.Webhook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.hooks {
		if h.row.URL == url {
			return h, h.row
		}
	}
	return nil, store.Webhook{}
}

// Get returns one webhook. The operator's are shown to nobody else.
func (s *Sender) Get(id string, operator bool) (resource.Webhook, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.hooks[id]
	if h == nil || !operator && h.row.Owner == "" {
		return resource.Webhook{}, feedhttp.NewProblem(http.StatusNotFound, "unknown_webhook",
			"No webhook has this id. The id is in the answer that added it, and in the operator's `registry webhooks list`.")
	}
	return s.status(h.row, operator), nil
}

// Remove deletes a webhook that [Sender.Get] shows. Nothing is sent to it after that.
func (s *Sender) Remove(id string, operator bool) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	w, err := s.Get(id, operator)
	if err == nil {
		err = s.DB.Update(func(tx *store.Tx) error { return tx.DeleteWebhook(w.Order) })
	}
	if err != nil {
		return store.Refusal(err)
	}
	s.hooks[id].stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hooks, id)
	return nil
}
