package issuer

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// An awkwardRegistry does on demand what a real one does only in a race, under
// load or with other rules. It holds one key's feed.
type awkwardRegistry struct {
	sync.Mutex
	cursor   feed.Cursor
	ahead    int64               // how far the status overstates the cursor
	aheadBy  int64               // how far its newest head is beyond the cursor
	refusals []*feedhttp.Problem // for the next pushes
	missing  []string            // asked for one at a time
	skips    []feedhttp.Skip
	pages    []int // their sizes
	relay    http.Handler
}

func (a *awkwardRegistry) start(t *testing.T, feedID string) Registry {
	a.cursor.FeedID = feedID
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	return Registry{URL: server.URL}
}

func (a *awkwardRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.Lock()
	defer a.Unlock()
	body, held := must(io.ReadAll(r.Body)), a.cursor.At.Since()
	switch {
	case strings.HasPrefix(r.URL.Path, "/v1/agents/"):
		a.relay.ServeHTTP(w, r)
	case r.Method == http.MethodGet:
		status := feedhttp.Status{FeedID: path.Base(r.URL.Path), Skipped: int64(len(a.skips)), Skips: a.skips}
		if held >= 0 {
			status.Seq, status.HeadSeq = new(held+a.ahead), new(held+a.aheadBy)
		}
		if a.ahead == 0 {
			status.EntryHash = a.cursor.At.Hash
		}
		feedhttp.WriteJSON(w, must(feed.Marshal(status)))
	case strings.HasSuffix(r.URL.Path, "/documents"):
		a.missing = slices.DeleteFunc(a.missing, func(digest string) bool { return digest == feed.Digest(body[:len(body)-1]) })
	case len(a.refusals) > 0:
		feedhttp.WriteError(w, a.refusals[0])
		a.refusals = a.refusals[1:]
	default:
		page := must(feed.ParsePage(body))
		if page.Entries[0].Seq > held+1 {
			feedhttp.WriteError(w, &feedhttp.Problem{Status: http.StatusConflict, Code: "gap", Seq: &held})
			return
		}
		page = must(a.cursor.Unseen(page))
		a.cursor, a.pages = must(a.cursor.Verify(page)), append(a.pages, len(body))
		for _, e := range page.Entries {
			if strings.Contains(string(e.Payload), "unusable") {
				a.skips = append(a.skips, feedhttp.Skip{Seq: e.Seq, Cause: "unusable"})
			}
		}
		feedhttp.WriteJSON(w, must(feed.Marshal(feedhttp.Receipt{Seq: a.cursor.At.Seq, MissingDocuments: a.missing[:min(1, len(a.missing))]})))
	}
}

func TestPushSplitsABacklogAndUploadsUntilNothingIsMissing(t *testing.T) {
	f, lost := create(t, 0), feed.Digest([]byte(`[]`))
	check(t, f.Append(slices.Repeat([]any{note(strings.Repeat("x", 250<<10))}, 34)...))
	check(t, f.Store([]byte(`[1]`), []byte(`[2]`)))
	a := &awkwardRegistry{missing: []string{feed.Digest([]byte(`[1]`)), feed.Digest([]byte(`[2]`)), lost}}
	pushed := must(a.start(t, f.log.ID()).Push(t.Context(), f.log))
	if pushed.Entries != 35 || pushed.Documents != 2 || !slices.Equal(pushed.Lost, []string{lost}) || a.cursor.At != f.log.Tip() || slices.Max(a.pages) > feedhttp.MaxPushSize {
		t.Fatalf("%+v in pages of %v", pushed, a.pages)
	}
}

func TestPushGoesBackWaitsAndReportsNewSkips(t *testing.T) {
	f, a := create(t, 1), new(awkwardRegistry)
	registry := a.start(t, f.log.ID())
	check(t, f.Append(note("unusable")))
	if pushed := must(registry.Push(t.Context(), f.log)); pushed.Skipped != 1 || pushed.Skips[0].Seq != 2 {
		t.Fatalf("%+v", pushed)
	}

	check(t, f.Append(note("a"), note("b"), note("c")))
	a.ahead, a.refusals = 2, []*feedhttp.Problem{{Status: http.StatusTooManyRequests, RetryAfter: time.Second}}
	began := time.Now()
	if pushed := must(registry.Push(t.Context(), f.log)); pushed.Entries != 3 || pushed.Skipped != 0 || len(pushed.Skips) > 0 || time.Since(began) < time.Second {
		t.Fatalf("%+v after %v", pushed, time.Since(began))
	}

	a.ahead, a.refusals = 0, []*feedhttp.Problem{{Status: http.StatusServiceUnavailable, RetryAfter: time.Hour}}
	_, err := registry.Push(t.Context(), f.log)
	wantError(t, err, "try again in 1h")
}

func TestPushDeliversNoFork(t *testing.T) {
	f, a := create(t, 1), new(awkwardRegistry)
	registry, old := a.start(t, f.log.ID()), open(t, clone(t, f))
	check(t, f.Append(note("a")))
	must(registry.Push(t.Context(), f.log))
	for range 3 { // behind, level and ahead
		if _, err := registry.Push(t.Context(), old.log); !errors.Is(err, ErrStale) {
			t.Fatal(err)
		}
		check(t, old.Append(note("b")))
	}
}

func TestRestoreTakesTheLongestOfSourcesThatAgree(t *testing.T) {
	f := create(t, 2)
	short, forked := clone(t, f), open(t, clone(t, f))
	check(t, f.Append(note("a"), note("b")))
	check(t, forked.Append(note("c")))
	restore := func(own, relayed *Log, unserved int64) (*Feed, error) {
		a := &awkwardRegistry{relay: Handler{Dir: string(relayed.dir)}, cursor: feed.Cursor{At: relayed.Tip()}, aheadBy: unserved}
		from := Sources{URL: serve(t, own), Relays: []string{a.start(t, f.log.ID()).URL}}
		return Restore(t.Context(), t.TempDir(), f.key, from, func([]feed.Entry, func(string) ([]byte, error)) error { return nil })
	}
	for _, restored := range []*Feed{must(restore(short, f.log, 0)), must(restore(f.log, short, 0))} {
		if restored.log.Tip() != f.log.Tip() || restored.Close() != nil {
			t.Fatalf("restored to %v", restored.log.Tip())
		}
	}
	_, err := restore(forked.log, f.log, 0)
	wantError(t, err, "the feed has forked")
	_, err = restore(short, short, 2)
	wantError(t, err, "a relay has seen head 4")
	_, err = restore(create(t, 5).log, f.log, 0)
	wantError(t, err, "serves no entry of")
}
