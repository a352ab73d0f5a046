package node_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

// A receiver verifies what its webhook is sent, as a subscriber would.
type receiver struct {
	url      string
	requests atomic.Int64
	instead  atomic.Pointer[http.HandlerFunc] // answers in its place

	mu      sync.Mutex
	cursor  feed.Cursor
	entries []feed.Entry
}

func newReceiver(t *testing.T, r *nodetest.Registry) *receiver {
	rc := &receiver{cursor: feed.Cursor{FeedID: r.Site.Log.Keys()[0].FeedID}}
	take := nodetest.Receiver(func(data []byte) {
		if err := rc.take(data); err != nil {
			t.Errorf("the webhook was sent a bad page: %v", err)
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		instead := rc.instead.Load()
		rc.requests.Add(1)
		if instead == nil {
			instead = &take
		}
		(*instead)(w, req)
	}))
	t.Cleanup(func() { r.Stop(); server.Close() })
	rc.url = server.URL + "/hush?key=hush"
	return rc
}

// take allows no repeat, which only a crash or a lost answer excuses.
func (rc *receiver) take(data []byte) error {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	page, err := feed.ParsePage(data)
	if err == nil {
		rc.cursor, err = rc.cursor.Verify(page)
	}
	if err != nil {
		return err
	}
	rc.entries = append(rc.entries, page.Entries...)
	if rotation, err := page.Entries[len(page.Entries)-1].Rotation(); err == nil {
		rc.cursor = feed.Cursor{FeedID: rotation.SuccessorFeedID, At: rc.cursor.At}
	}
	return nil
}

func (rc *receiver) answer(handle http.HandlerFunc) { rc.instead.Store(&handle) }

func (rc *receiver) refuse(status int) {
	rc.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

func (rc *receiver) recover() { rc.instead.Store(nil) }

// expectWholeLog waits until the registry knows that the receiver has all of the log.
func (rc *receiver) expectWholeLog(t *testing.T, r *nodetest.Registry, id string) {
	t.Helper()
	awaitWebhook(t, r, id, func(w resource.Webhook) bool {
		return w.Lag == 0 && w.State == resource.WebhookActive && w.Problem == nil
	})
	want, _ := r.Log()
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if len(want) == 0 || !slices.EqualFunc(rc.entries, want, func(a, b feed.Entry) bool { return a.Hash == b.Hash }) {
		t.Fatalf("the receiver has %d entries, and the log %d", len(rc.entries), len(want))
	}
}

func addWebhook(r *nodetest.Registry, url string) string {
	var w resource.Webhook
	r.Must(r.Call(http.MethodPost, "/v1/webhooks", resource.WebhookRequest{URL: url}, &w))
	return w.ID
}

func addStrangersWebhook(t *testing.T, r *nodetest.Registry, from, url string) (id string, err error) {
	body, _ := json.Marshal(resource.WebhookRequest{URL: url})
	answer, err := feedhttp.Client{}.Do(t.Context(), http.MethodPost, r.URL+"/v1/webhooks", http.Header{"X-Forwarded-For": {from}}, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	var w resource.Webhook
	err = json.UnmarshalRead(answer.Body, &w)
	return w.ID, err
}

func awaitWebhook(t *testing.T, r *nodetest.Registry, id string, met func(resource.Webhook) bool) (w resource.Webhook) {
	t.Helper()
	if !nodetest.Eventually(func() bool {
		w = resource.Webhook{}
		r.Must(r.Call(http.MethodGet, "/v1/webhooks/"+id, nil, &w))
		return met(w)
	}) {
		t.Fatalf("the webhook stays %+v, with the problem %+v", w, w.Problem)
	}
	return w
}

func webhookIs(state, code string) func(resource.Webhook) bool {
	return func(w resource.Webhook) bool { return w.State == state && w.Problem != nil && w.Problem.Code == code }
}

// growLog appends n entries to the registry's log.
func growLog(r *nodetest.Registry, n int) {
	f := feedtest.New(fmt.Sprint("after ", r.Site.Log.Seq()))
	addPushOnly(r, f)
	for i := range n {
		since := f.Tip().Since()
		nodetest.Announce(f, fmt.Sprint("c", i), "")
		_, err := r.Push(f.Page(since, 0))
		r.Must(err)
	}
}

// movableClock lets a test put the registry's clock forward.
func movableClock(ahead *atomic.Int64) func(*nodetest.Registry) {
	return func(r *nodetest.Registry) {
		r.Env.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	}
}

func TestAWebhookThatIsDownForAMonthThenGetsEveryEntryInOrder(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	r := nodetest.Start(t, movableClock(&ahead))
	rc := newReceiver(t, r)
	id := addWebhook(r, rc.url)
	growLog(r, 3)
	rc.expectWholeLog(t, r, id)

	rc.refuse(http.StatusBadGateway)
	growLog(r, 40)
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	before := awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, "http_502"))
	ahead.Store(int64(30 * 24 * time.Hour))
	tried := rc.requests.Load()
	r.Restart()
	growLog(r, 20)
	after := awaitWebhook(t, r, id, func(w resource.Webhook) bool {
		return rc.requests.Load() > tried && w.RetryAt.Sub(*before.RetryAt) > time.Hour
	})
	var status api.Summary
	r.Must(r.Call(http.MethodGet, "/v1/status", nil, &status))
	if after.Seq != 2 || after.Lag != 62 || status.Backlog["webhooks"] != 62 || !after.FailingSince.Equal(*before.FailingSince) {
		t.Errorf("it was %+v and is %+v, with the backlog %v", before, after, status.Backlog)
	}
	rc.recover()
	rc.expectWholeLog(t, r, id)
}

func TestAStalledWebhookHoldsUpNeitherIngestNorOthers(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.FetchTimeout = time.Hour })
	stalled, healthy, release := newReceiver(t, r), newReceiver(t, r), make(chan struct{})
	stalled.answer(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		select {
		case <-release:
			r.Must(stalled.take(body))
		case <-req.Context().Done():
		}
	})
	stalledID, healthyID := addWebhook(r, stalled.url), addWebhook(r, healthy.url)
	growLog(r, 1)
	nodetest.Eventually(func() bool { return stalled.requests.Load() > 0 })
	growLog(r, 30)
	healthy.expectWholeLog(t, r, healthyID)
	if n := stalled.requests.Load(); n != 1 {
		t.Errorf("%d pages are in flight to one webhook", n)
	}
	close(release)
	stalled.expectWholeLog(t, r, stalledID)
}

func TestAWebhookThatNeverAnswersTimesOutAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.FetchTimeout = 50 * time.Millisecond })
	rc := newReceiver(t, r)
	rc.answer(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		<-req.Context().Done()
	})
	growLog(r, 2)
	id := addWebhook(r, rc.url)
	awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, "timeout"))
	r.Config.FetchTimeout = time.Hour
	r.Stop()
	rc.refuse(http.StatusBadGateway)
	r.Restart()
	awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, "http_502"))
	rc.recover()
	rc.expectWholeLog(t, r, id)
}

func TestA410DisablesAWebhookAndRetryAfterPutsItOff(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	gone, busy, healthy := newReceiver(t, r), newReceiver(t, r), newReceiver(t, r)
	goneID, busyID, healthyID := addWebhook(r, gone.url), addWebhook(r, busy.url), addWebhook(r, healthy.url)
	growLog(r, 1)
	gone.expectWholeLog(t, r, goneID)
	busy.expectWholeLog(t, r, busyID)
	gone.refuse(http.StatusGone)
	busy.answer(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7200")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	growLog(r, 1)
	for range 2 {
		awaitWebhook(t, r, goneID, webhookIs(resource.WebhookDisabled, "http_410"))
		if w := awaitWebhook(t, r, busyID, webhookIs(resource.WebhookFailing, "http_429")); w.RetryAt.Sub(*w.FailingSince) != 2*time.Hour {
			t.Errorf("Retry-After gave %+v", w)
		}
		healthy.expectWholeLog(t, r, healthyID)
		r.Restart()
		growLog(r, 10)
	}
	if g, b := gone.requests.Load(), busy.requests.Load(); g != 2 || b != 2 {
		t.Errorf("they were sent %d and %d requests, want 2 each", g, b)
	}

	// Adding the URL again goes on at once, where it stopped.
	for id, rc := range map[string]*receiver{goneID: gone, busyID: busy} {
		rc.recover()
		addWebhook(r, rc.url)
		rc.expectWholeLog(t, r, id)
	}
	var page api.List[resource.Webhook]
	r.Must(r.Call(http.MethodGet, "/v1/webhooks?limit=2", nil, &page))
	if r.Must(r.Call(http.MethodGet, "/v1/webhooks?cursor="+page.Next, nil, &page)); page.Total != 3 || len(page.Items) != 1 {
		t.Errorf("the second page of the list is %+v", page)
	}
}

func TestWebhooksGoOnWhenSigningIsHalted(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	growLog(r, 3)
	r.Stop()
	r.Must(os.Remove(filepath.Join(r.Config.State(), "mark")))
	r.Restart()
	expectCode(t, r.Call(http.MethodGet, "/readyz", nil, nil), "signing_refused")
	rc := newReceiver(t, r)
	id := addWebhook(r, rc.url)
	rc.expectWholeLog(t, r, id)
	r.Restart()
	rc.expectWholeLog(t, r, id)
}

func TestAStrangersWebhookNeedsTheConsentOfAPermittedURL(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.Open = true })
	growLog(r, 2)
	rc, elsewhere := newReceiver(t, r), newReceiver(t, r)
	add := func() error { _, err := addStrangersWebhook(t, r, "", rc.url); return err }
	if expectCode(t, add(), "address_refused"); rc.requests.Load() != 0 {
		t.Error("a listener on a denied address was reached")
	}

	openToLoopback(r)
	r.Restart()
	rc.refuse(http.StatusOK)
	expectCode(t, add(), "challenge_failed")
	rc.answer(func(w http.ResponseWriter, req *http.Request) { _, _ = io.Copy(w, req.Body) })
	expectCode(t, add(), "challenge_failed")
	rc.answer(http.RedirectHandler(elsewhere.url, http.StatusTemporaryRedirect).ServeHTTP)
	expectCode(t, add(), "http_307")
	rc.recover()
	id, err := addStrangersWebhook(t, r, "", rc.url)
	r.Must(err)
	rc.expectWholeLog(t, r, id)
	expectCode(t, add(), "webhook_exists")

	// Consent is of one URL, and each delivery is guarded.
	for _, status := range []int{http.StatusFound, http.StatusPermanentRedirect} {
		rc.answer(http.RedirectHandler(elsewhere.url, status).ServeHTTP)
		growLog(r, 1)
		awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, fmt.Sprint("http_", status)))
	}
	if elsewhere.requests.Load() != 0 {
		t.Error("a redirect was followed")
	}
	r.Config.AllowNetwork = nil
	r.Restart()
	awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, "address_refused"))
	var own resource.Webhook
	r.Must(feedhttp.Client{}.Call(t.Context(), http.MethodGet, r.URL+"/v1/webhooks/"+id, nil, &own))
	if own.Lag != 2 || own.Problem.Detail != "" || own.Owner != "" {
		t.Errorf("the stranger is shown %+v, with the problem %+v", own, own.Problem)
	}
}

func TestStrangersWebhooksHaveQuotasAndObeyBlocks(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback, func(r *nodetest.Registry) {
		r.Config.WebhooksPerAddress, r.Config.WebhooksPerDomain, r.Config.TrustedProxy = 1, 2, loopbackOnly
	})
	rc := newReceiver(t, r)
	add := func(from, suffix, code string) string {
		t.Helper()
		id, err := addStrangersWebhook(t, r, from, rc.url+suffix)
		expectCode(t, err, code)
		return id
	}
	first := add("192.0.2.1", "a", "")
	add("192.0.2.1", "b", "quota_exceeded")
	second := add("192.0.2.2", "b", "")
	add("192.0.2.3", "c", "quota_exceeded")
	if n := rc.requests.Load(); n != 2 {
		t.Errorf("%d challenges were sent, want none past a quota", n)
	}
	r.Must(feedhttp.Client{}.Call(t.Context(), http.MethodDelete, r.URL+"/v1/webhooks/"+first, nil, nil))
	operators := addWebhook(r, rc.url)
	add("192.0.2.3", "", "webhook_exists")

	r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: "127.0.0.1"}, nil))
	add("192.0.2.3", "c", "blocked")
	growLog(r, 1)
	awaitWebhook(t, r, second, webhookIs(resource.WebhookDisabled, "blocked"))
	rc.expectWholeLog(t, r, operators)
}

func TestAStrangersWebhookIsDisabledAfterADayAndForgottenAWeekLater(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	r := nodetest.Start(t, openToLoopback, movableClock(&ahead))
	rc := newReceiver(t, r)
	failForADay := func() string {
		id, err := addStrangersWebhook(t, r, "", rc.url)
		r.Must(err)
		growLog(r, 1)
		rc.expectWholeLog(t, r, id)
		rc.refuse(http.StatusInternalServerError)
		tried := rc.requests.Load()
		growLog(r, 1)
		awaitWebhook(t, r, id, webhookIs(resource.WebhookFailing, "http_500"))
		ahead.Add(int64(23 * time.Hour))
		w := awaitWebhook(t, r, id, func(w resource.Webhook) bool {
			return w.RetryAt == nil || rc.requests.Load() > tried+3 && w.RetryAt.Sub(*w.FailingSince) > time.Hour
		})
		if w.State != resource.WebhookFailing {
			t.Fatalf("within the day it is %+v", w)
		}
		ahead.Add(int64(time.Hour))
		awaitWebhook(t, r, id, webhookIs(resource.WebhookDisabled, "http_500"))
		rc.recover()
		return id
	}
	first, second := failForADay(), failForADay()
	expectCode(t, r.Call(http.MethodGet, "/v1/webhooks/"+first, nil, nil), "unknown_webhook")
	ahead.Add(int64(8 * 24 * time.Hour))
	if !nodetest.Eventually(func() bool { return len(r.Controls.Webhooks.List()) == 0 }) {
		t.Error("it is still listed")
	}
	r.Restart()
	expectCode(t, r.Call(http.MethodGet, "/v1/webhooks/"+second, nil, nil), "unknown_webhook")
}

func TestAReceiverThatRepeatsItsURLPutsItInNoLog(t *testing.T) {
	t.Parallel()
	var logged strings.Builder
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Env.Logger = slog.New(slog.NewTextHandler(&logged, nil)) })
	rc := newReceiver(t, r)
	rc.answer(func(w http.ResponseWriter, req *http.Request) {
		feedhttp.WriteError(w, feedhttp.NewProblem(http.StatusGone, req.URL.String(), "%s", req.URL))
	})
	growLog(r, 1)
	awaitWebhook(t, r, addWebhook(r, rc.url), webhookIs(resource.WebhookDisabled, "http_410"))
	r.Stop()
	if text := logged.String(); !strings.Contains(text, "a webhook is disabled") || strings.Contains(text, "hush") {
		t.Errorf("the log is:\n%s", text)
	}
}
