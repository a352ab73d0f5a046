// Package webtest serves the routes that only read, over a log that a test writes.
package webtest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/internal/changelog/logtest"
	"verifeed/internal/directory"
	"verifeed/internal/search"
	"verifeed/web"
)

// PublicURL is where the site says that it is. Nothing may dial it.
const PublicURL = "https://registry.example"

// A Server is a site on loopback, and its log.
type Server struct {
	*logtest.Writer
	*web.Site
	URL string

	t     testing.TB
	index *search.Index
}

// Start serves the routes that mounts add, until the test ends.
func Start(t testing.TB, mounts ...func(*web.Site)) *Server {
	t.Helper()
	w, logger := logtest.New(t), slog.New(slog.NewTextHandler(t.Output(), nil))
	index := search.New(w.DB, w.Log, logger)
	site := web.NewSite(web.Config{Log: w.Log, Directory: directory.New(w.Log, index, PublicURL), PublicURL: PublicURL, Version: "test", Logger: logger})
	for _, mount := range mounts {
		mount(site)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = index.Run(t.Context()) }) // it fails by logging
	server := httptest.NewServer(site)
	t.Cleanup(func() { server.Close(); running.Wait() })
	return &Server{w, site, server.URL, t, index}
}

// Settle waits until everything written is searchable.
func (s *Server) Settle() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	for ; s.index.Backlog() > 0; time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			s.t.Fatal("search does not catch up")
		}
	}
}

// Do returns the answer to a GET, or with a body to a POST, once everything written is searchable.
func (s *Server) Do(path, body string) (status int, answer []byte) {
	s.t.Helper()
	s.Settle()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, answer
}

// Expect checks an answer's status, and that its JSON holds what want does:
// its members and perhaps more, and exactly its items. A null is an absent member.
func (s *Server) Expect(path, body string, status int, want string) {
	s.t.Helper()
	got, answer := s.Do(path, body)
	var have, need any
	if err := errors.Join(json.Unmarshal(answer, &have), json.Unmarshal([]byte(want), &need)); err != nil || got != status || !holds(have, need) {
		s.t.Errorf("%.200s %.200s (%v)\n got %d %.2000s\nwant %d %s", path, body, err, got, answer, status, want)
	}
}

func holds(have, need any) bool {
	switch need := need.(type) {
	case map[string]any:
		object, ok := have.(map[string]any)
		for name, value := range need {
			member, present := object[name]
			ok = ok && present == (value != nil) && holds(member, value)
		}
		return ok
	case []any:
		items, ok := have.([]any)
		return ok && slices.EqualFunc(items, need, holds)
	}
	return have == need
}
