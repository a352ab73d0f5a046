package feedhttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
)

func pagesOf(f *feedtest.Feed) func(context.Context, int64, int) (feedhttp.Served, error) {
	return func(_ context.Context, since int64, limit int) (feedhttp.Served, error) {
		page := f.Page(since, limit)
		data, err := page.MarshalJSON()
		return feedhttp.Served{JSON: data, Last: since + int64(len(page.Entries))}, err
	}
}

// liveServer serves entries 0 to 2, gains entry 3 after 20 seconds, and closes after 50.
func liveServer() *feedhttp.Server {
	f, changed, closing := grow(feedtest.New("live"), 3, "note"), make(chan struct{}), make(chan struct{})
	time.AfterFunc(20*time.Second, func() { grow(f, 1, "note"); close(changed) })
	time.AfterFunc(50*time.Second, func() { close(closing) })
	return &feedhttp.Server{Page: pagesOf(f), Closing: closing, Changed: func() <-chan struct{} {
		if f.Tip().Seq == 3 {
			return nil
		}
		return changed
	}}
}

func TestALongPollEndsOnNewsTimeOrClosing(t *testing.T) {
	for query, want := range map[string]struct {
		entries int
		after   time.Duration
	}{
		"":                   {3, 0},
		"since=null&limit=2": {2, 0},
		"since=2":            {0, 0},
		"since=1&wait=60s":   {1, 0},
		"since=2&wait=5s":    {0, 5 * time.Second},
		"since=2&wait=60s":   {1, 20 * time.Second},
		"since=9&wait=60s":   {0, 50 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			w, began := httptest.NewRecorder(), time.Now()
			liveServer().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/feed?"+query, nil))
			page, err := feed.ParsePage(w.Body.Bytes())
			if err != nil || len(page.Entries) != want.entries || time.Since(began) != want.after {
				t.Errorf("%s: after %v: %s", query, time.Since(began), w.Body)
			}
		})
	}
}

func TestAStreamResumesBeatsAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/stream?limit=1&since=-1", nil)
		r.Header.Set("Last-Event-ID", "0")
		liveServer().ServeStream(w, r)
		const page, beat = `event: page\nid: %d\ndata: \{.*\}\n\n`, `(: heartbeat\n\n)`
		if !regexp.MustCompile(fmt.Sprintf("^"+page+page+beat+page+beat+"+$", 1, 2, 3)).Match(w.Body.Bytes()) {
			t.Errorf("got %s", w.Body)
		}
	})
}

func TestABadParameterIsRefused(t *testing.T) {
	for _, query := range []string{"since=x", "since=-2", "since=9007199254740992", "limit=0", "limit=10001", "wait=5", "wait=61s", "wait=-1s"} {
		w := httptest.NewRecorder()
		new(feedhttp.Server).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/feed?"+query, nil))
		if w.Code != http.StatusBadRequest || !regexp.MustCompile(`"bad_parameter".*`+query[:4]).Match(w.Body.Bytes()) {
			t.Errorf("%s: got %d %s", query, w.Code, w.Body)
		}
	}
}

func TestAStreamIsNotChunkedAndEndsOnClosingWithOrWithoutAProxy(t *testing.T) {
	for _, proxied := range []bool{false, true} {
		closing := make(chan struct{})
		s := &feedhttp.Server{Page: pagesOf(grow(feedtest.New("live"), 3, "note")), Closing: closing, Changed: func() <-chan struct{} { return nil }}
		front := httptest.NewServer(http.HandlerFunc(s.ServeStream))
		defer front.Close()
		if proxied {
			target, _ := url.Parse(front.URL)
			front = httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
			defer front.Close()
		}
		answer, err := feedhttp.Client{}.Do(t.Context(), http.MethodGet, front.URL, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		if !proxied && len(answer.TransferEncoding) > 0 {
			t.Errorf("the stream is sent as %v", answer.TransferEncoding)
		}
		body := bufio.NewReader(answer.Body)
		first, _ := body.ReadString('\n') // it comes while the stream is open
		close(closing)
		rest, err := io.ReadAll(body)
		if err != nil || !regexp.MustCompile(`^event: page\nid: 2\ndata: \{.*\}\n\n(: heartbeat\n\n)*$`).MatchString(first+string(rest)) {
			t.Errorf("proxied %t: got %s%s, %v", proxied, first, rest, err)
		}
	}
}
