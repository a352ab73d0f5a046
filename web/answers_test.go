package web_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"verifeed/feed/feedhttp"
	"verifeed/web"
)

func TestStalledReadersHoldBoundedMemoryAndShutNobodyOut(t *testing.T) {
	// Far more than a socket takes, and just under a third of the limit.
	text := strings.Repeat("x", 21<<20)
	site := web.NewSite(web.Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	web.Register(site, web.Route{Pattern: "GET /list"}, func(context.Context, *struct{}) (string, error) { return text, nil })
	page := []byte(text)
	site.Mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { feedhttp.WriteJSON(w, page) })
	site.Mux.HandleFunc("/parts", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(page[:16<<10])
		_, _ = w.Write(page)
	})
	var answering atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answering.Add(1)
		defer answering.Add(-1)
		site.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	ask := func(client, path string, want int) io.Reader {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		request.Header.Set("X-Forwarded-For", client)
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { response.Body.Close() })
		if response.StatusCode != want || want != http.StatusOK && response.Header.Get("Retry-After") == "" {
			t.Fatalf("%s gets %s for %s, with %v", client, response.Status, path, response.Header)
		}
		return response.Body
	}
	const stalling, other = "192.0.2.1", "192.0.2.2"
	var stalled []io.Reader
	for _, path := range []string{"/list", "/page", "/list"} {
		stalled = append(stalled, ask(stalling, path, http.StatusOK))
	}
	for _, path := range []string{"/list", "/page"} {
		if refusal, _ := io.ReadAll(ask(stalling, path, http.StatusServiceUnavailable)); !strings.Contains(string(refusal), "limit of 64 MiB") {
			t.Errorf("the refusal is %.200s", refusal)
		}
	}
	if _, err := io.ReadAll(ask(stalling, "/parts", http.StatusOK)); err == nil {
		t.Error("an answer that was cut short passes for a whole one")
	}
	for i, body := range append(stalled, ask(other, "/page", http.StatusOK)) {
		if n, err := io.Copy(io.Discard, body); (err == nil && n >= int64(len(text))) != (i > 0) {
			t.Errorf("answer %d ends after %d bytes, with %v; only the oldest gives way", i, n, err)
		}
	}
	for answering.Load() > 0 {
		runtime.Gosched()
	}
	for range 3 {
		ask(stalling, "/page", http.StatusOK)
	}
}
