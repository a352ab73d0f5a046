package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

// maxStrangers bounds all strangers' webhooks together, since addresses and domains can be bought.
const maxStrangers = 10000

// Add starts a webhook. stranger is the address of who asks, or "" for the
// operator. A URL has one webhook: adding it again resumes that one, which a
// stranger may do only to a stranger's that is disabled.
func (s *Sender) Add(ctx context.Context, want feedhttp.WebhookRequest, stranger string) (none feedhttp.Webhook, err error) {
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

func (s *Sender) put(want feedhttp.WebhookRequest, stranger string) (store.Webhook, error) {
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

// admit refuses a stranger's URL that is blocked, or past a quota.
func (s *Sender) admit(url, stranger string) error {
	if s.Blocked(url) {
		return feedhttp.NewProblem(http.StatusForbidden, blocked.Code, "%s", blocked.Message)
	}
	var (
		domain               = egress.Domain(url)
		all, owned, inDomain int
	)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.hooks {
		if h.row.Owner == "" || h.row.URL == url {
			continue
		}
		if all++; h.row.Owner == stranger {
			owned++
		}
		if h.domain == domain {
			inDomain++
		}
	}
	refuse := func(party string, quota int, advice string) error {
		return feedhttp.NewProblem(http.StatusForbidden, "quota_exceeded", "%s already has its quota of %d webhooks; %s.", party, quota, advice)
	}
	switch {
	case owned >= s.PerAddress:
		return refuse(stranger, s.PerAddress, "delete one, or have the operator raise --webhooks-per-address")
	case inDomain >= s.PerDomain:
		return refuse(domain, s.PerDomain, "delete one, or have the operator raise --webhooks-per-domain")
	case all >= maxStrangers:
		return refuse("The registry", maxStrangers, "use a long poll, or have the operator add yours")
	}
	return nil
}

// challenge asks a URL for its consent. The answer must be the challenge alone,
// so a server that only reflects what it is sent has not consented.
func (s *Sender) challenge(ctx context.Context, url string) error {
	challenge := feedhttp.Challenge{Type: feedhttp.ChallengeType, FeedID: s.Log.Key().FeedID, Challenge: rand.Text()}
	body, err := json.Marshal(challenge)
	if err != nil {
		return err
	}
	answer, err := s.post(ctx, url, body)
	if err != nil {
		trouble := explain(err)
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, trouble.Code, "The URL was sent a challenge. %s", trouble.Message)
	}
	if string(bytes.TrimSpace(answer)) != challenge.Challenge {
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, "challenge_failed",
			`The URL did not echo the challenge. To a POST of {"type": %q, "challenge": TEXT}, it must answer 200 with TEXT alone as the body.`, challenge.Type)
	}
	return nil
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

// Get returns one webhook. The operator's are shown to nobody else.
func (s *Sender) Get(id string, operator bool) (feedhttp.Webhook, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.hooks[id]
	if h == nil || !operator && h.row.Owner == "" {
		return feedhttp.Webhook{}, feedhttp.NewProblem(http.StatusNotFound, "unknown_webhook",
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
