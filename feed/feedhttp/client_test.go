package feedhttp_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

var fromTheStart = feedhttp.Query{Since: feed.NoSeq}

func serving(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAPullKeepsTheURLsQueryAndAddsItsOwn(t *testing.T) {
	url := serving(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.RawQuery) })
	for want, q := range map[string]feedhttp.Query{
		"z=%7e&a":                             fromTheStart,
		"z=%7e&a&since=0&limit=5&wait=1500ms": {Limit: 5, Wait: 1500 * time.Millisecond},
	} {
		body, _, err := feedhttp.Client{}.OpenPage(t.Context(), url+"/feed?z=%7e&since=9&a", q)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(body); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
		body.Close()
	}
}

func TestAValidatorMakesAPullConditional(t *testing.T) {
	for _, c := range []struct {
		name, etag  string
		modified    time.Time
		conditional bool
	}{
		{"a tag", `"1"`, time.Time{}, true},
		{"an old file", "", time.Now().Add(-time.Hour), true},
		{"a file that may still change unseen", "", time.Now().Add(time.Hour), false},
	} {
		url := serving(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", c.etag)
			http.ServeContent(w, r, "feed", c.modified, strings.NewReader("{}"))
		})
		body, validator, err := feedhttp.Client{}.OpenPage(t.Context(), url, fromTheStart)
		if err != nil {
			t.Fatal(err)
		}
		body.Close()
		if _, err = (feedhttp.Client{}).Pull(t.Context(), url, feedhttp.Query{Validator: validator}); errors.Is(err, feedhttp.ErrNotModified) != c.conditional {
			t.Errorf("%s: %q gave %v", c.name, validator, err)
		}
	}
}

func TestADocumentIsKeptOnlyUnderItsDigestAndLimit(t *testing.T) {
	const canonical = `{"a":1,"b":"<"}`
	text := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for _, c := range []struct {
		want  string
		serve http.HandlerFunc
	}{
		{"<nil>", text("\uFEFF{\"b\": \"\\u003c\",\r\n \"a\": 1.0}")},
		{"<nil>", text(fmt.Sprintf("%1024s", canonical))},
		{"limit of 1 KiB", text(fmt.Sprintf("%1025s", canonical))},
		{"limit of 1 KiB", text("[" + strings.Repeat("1e20,", 100) + "0]")},
		{"does not match", text(`{"a":2}`)},
		{"malformed_json", text("<html>")},
		{"HTTP 404", http.NotFound},
		{"limit of 1 KiB", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			fmt.Fprintf(zipped, "%100000s", canonical)
			zipped.Close()
		}},
	} {
		got, err := feedhttp.Follower{URL: serving(t, c.serve) + "/feed"}.Document(t.Context(), "", feed.Digest([]byte(canonical)), 1024)
		if !strings.Contains(fmt.Sprint(err), c.want) || (err == nil) != (string(got) == canonical) {
			t.Errorf("want %s: got %s, %v", c.want, got, err)
		}
	}
}

func TestErrorsDoNotRepeatASecretInTheURL(t *testing.T) {
	hangsUp := serving(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, url := range []string{hangsUp + "/secret?secret", serving(t, http.NotFound) + "/secret?secret", hangsUp + "/secret\n", "secret"} {
		_, pulling := feedhttp.Client{}.Pull(t.Context(), url, fromTheStart)
		_, fetching := feedhttp.Follower{URL: url}.Document(t.Context(), "", feed.Digest(nil), 1024)
		if pulling == nil || fetching == nil || strings.Contains(pulling.Error()+fetching.Error(), "secret") {
			t.Errorf("%q: %v; %v", url, pulling, fetching)
		}
	}
}

func TestTheZeroClientIsNotRedirectedToAPrivateAddress(t *testing.T) {
	private := serving(t, func(http.ResponseWriter, *http.Request) { t.Error("the private server was reached") })
	url := serving(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, private+"/secret", http.StatusFound) })
	err := feedhttp.Follower{URL: url, Once: true}.Follow(t.Context(), feedhttp.Place{}, func(feedhttp.Run) error { return nil })
	if got := fmt.Sprint(err); !strings.Contains(got, "not public; if you trust that host") || strings.Contains(got, "secret") {
		t.Errorf("got %v", err)
	}
}

func TestAProblemCrossesTheWire(t *testing.T) {
	sent := feedhttp.NewProblem(http.StatusConflict, "gap", "Start after %d.", 4)
	sent.Seq, sent.RetryAfter = new(int64(4)), 1500*time.Millisecond
	url := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/push" && r.Header.Get("Authorization") == "Bearer token" {
			feedhttp.WriteError(w, fmt.Errorf("wrapped: %w", sent))
		} else {
			feedhttp.WriteError(w, errors.New("secret"))
		}
	})
	client := feedhttp.Client{Token: "token"}
	_, err := client.Push(t.Context(), url+"/", []byte("{}"))
	if got, ok := errors.AsType[*feedhttp.Problem](err); !ok || got.Error() != sent.Error() || *got.Seq != 4 || got.RetryAfter != 2*time.Second {
		t.Errorf("got %#v", err)
	}
	if _, err := client.Status(t.Context(), url, "did"); !strings.Contains(fmt.Sprint(err), "internal_error") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"7200": 2 * time.Hour, "-5": 0, "soon": 0, "99999999999999999999": (1<<31 - 1) * time.Second,
		time.Now().Add(3 * time.Hour).UTC().Format(http.TimeFormat): 3 * time.Hour,
		time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat):    0,
	} {
		_, err := feedhttp.Client{}.Pull(t.Context(), serving(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}), fromTheStart)
		if got, ok := errors.AsType[*feedhttp.Problem](err); !ok || got.RetryAfter.Round(time.Hour) != want.Round(time.Hour) {
			t.Errorf("%s: got %#v", header, err)
		}
	}
}

func TestBesideKeepsWhatGrantsAccess(t *testing.T) {
	for url, want := range map[string]string{
		"https://h.example":                  "https://h.example/documents/aa",
		"https://h.example/a/feed/":          "https://h.example/a/documents/aa",
		"https://h.example/a%2Fb/feed#x":     "https://h.example/a%2Fb/documents/aa",
		"https://u:p@h.example/feed?key=%7e": "https://u:p@h.example/documents/aa?key=%7e",
	} {
		if got := feedhttp.Beside(url, "documents/aa"); got != want {
			t.Errorf("%s: got %s", url, got)
		}
	}
}

// A 301, 302 or 303 would turn a change into a GET, whose answer looks like success.
func TestARedirectNeverTurnsAChangeIntoARead(t *testing.T) {
	url := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(path.Base(r.URL.Path)); err == nil {
			http.Redirect(w, r, "http://"+r.Host+"/new?secret", status)
		} else {
			fmt.Fprintf(w, "%q", r.Method)
		}
	})
	for _, status := range []int{301, 302, 303, 307, 308} {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			var got string
			err := feedhttp.Client{}.Call(t.Context(), method, fmt.Sprintf("%s/%d", url, status), nil, &got)
			if method == http.MethodGet || status >= 307 {
				if err != nil || got != method {
					t.Errorf("%s, %d: it arrived as %q: %v", method, status, got, err)
				}
			} else if text := fmt.Sprint(err); feedhttp.StatusOf(err) != status || feedhttp.Transient(err) ||
				!strings.Contains(text, "redirects to") || strings.Contains(text, "secret") {
				t.Errorf("%s, %d: it arrived as %q: %v", method, status, got, err)
			}
		}
	}
}
