package node_test

import (
	"io"
	"net/http"
	"testing"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/web/api"
)

// expectSound calls both judges: the audit, and a follower that shares no code with the registry.
func expectSound(t *testing.T, r *nodetest.Registry, follower *judge.Follower, truth judge.Truth) {
	t.Helper()
	r.Must(follower.Verdict(r.URL, truth))
	r.Audit()
}

// expectCurrent waits for these feeds, and judges that they are all that is listed.
func expectCurrent(t *testing.T, r *nodetest.Registry, feeds ...*feedtest.Feed) {
	t.Helper()
	for _, f := range feeds {
		r.AwaitTip(f)
	}
	expectSound(t, r, new(judge.Follower), judge.Truth{Current: feeds})
}

func summaryOf(r *nodetest.Registry) (summary api.Summary) {
	r.Must(r.Call(http.MethodGet, "/v1/status", nil, &summary))
	return summary
}

// expectVerified shows that no entry has been applied twice.
func expectVerified(t *testing.T, r *nodetest.Registry, entries int64) {
	t.Helper()
	if got := summaryOf(r).EntriesVerified; got != entries {
		t.Errorf("%d entries have been applied, want %d", got, entries)
	}
}

func inState(state string) func(feedhttp.Status) bool {
	return func(s feedhttp.Status) bool { return s.State == state }
}

func withProblem(code string) func(feedhttp.Status) bool {
	return func(s feedhttp.Status) bool { return s.Problem != nil && s.Problem.Code == code }
}

// Servers that misbehave.

func answering(status int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if header != nil {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
	}
}

var htmlPage http.HandlerFunc = func(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "<!doctype html><title>Sign in</title>")
}

var halfABody http.HandlerFunc = func(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "1000")
	_, _ = io.WriteString(w, `{"entries":[`)
}
