package ui

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/changelog/logtest"
	"verifeed/internal/directory"
	"verifeed/internal/federation"
	"verifeed/internal/resource"
	"verifeed/internal/search"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/web"
	"verifeed/web/api"
)

const fleetSize = 100_000

// noBlocks is as much of a writer as a page that only reads needs.
type noBlocks struct{ api.Writer }

func (noBlocks) Blocked() []string { return nil }

type noWebhooks struct{ api.Webhooks }

func (noWebhooks) List() []resource.Webhook { return nil }

// BenchmarkPages renders each page for the operator, with 100,000 agents and
// their feeds, of which one in a hundred is failing.
func BenchmarkPages(b *testing.B) {
	w, forked := logtest.New(b), feedtest.New(logtest.FleetName(0))
	var many []capability.Skill
	for i := range capability.MaxCapabilities {
		many = append(many, capability.Skill{ID: fmt.Sprint("tool", i), Description: fmt.Sprintf("%0200d", i)})
	}
	w.PutFleet(fleetSize - 1)
	w.Put(logtest.Described("largest", many...))
	other := forked.Branch(0)
	entries := []feed.Entry{forked.Append(capability.Withdraw("a", "")), other.Append(capability.Withdraw("b", ""))}
	must(b, w.DB.Update(func(tx *store.Tx) error {
		for i := range fleetSize {
			f := store.NewFeed(logtest.ID(logtest.FleetName(i)))
			f.State, f.URL, f.CheckedAt = store.Following, "https://agent.example/feed", time.Now()
			if i%100 == 0 {
				f.State, f.Problem = store.Failing, feedhttp.Trouble{Code: "chain_break", Message: feed.ChainBreak.Advice()}
			}
			must(b, tx.SaveFeed(f))
		}
		return tx.AddEvidence(feed.FindFork([]feed.Signed{{Entry: &entries[0]}, {Entry: &entries[1]}}), time.Now())
	}))
	site := benchSite(b, w)
	entry, err := store.Read(b.Context(), w.DB, func(v *store.View) (*feed.Entry, error) { return v.LogEntry(7) })
	must(b, err)

	for _, page := range [][2]string{
		{"overview", "/"},
		{"agents", "/ui/agents"},
		{"agents/words", "/ui/agents?q=get+a+list+of+files+and+search+the+data"},
		{"agents/interface", "/ui/agents?interface=mcp"},
		{"agents/hash", "/ui/agents?q=" + entry.Hash},
		{"agent", "/ui/agents/" + logtest.ID(logtest.FleetName(54_324))},
		{"agent/1000-capabilities", "/ui/agents/" + logtest.ID("largest")},
		{"log", "/ui/log"},
		{"entry", "/ui/log/54324"},
		{"feeds", "/ui/feeds"},
		{"fork", "/ui/forks/" + forked.ID()},
		{"verify", "/ui/verify"},
		{"api", "/ui/api"},
	} {
		request := httptest.NewRequest(http.MethodGet, page[1], nil)
		request.Header.Set("Authorization", "Bearer "+site.Token)
		b.Run(page[0], func(b *testing.B) {
			defer reportCPU(b)()
			for b.Loop() {
				answer := httptest.NewRecorder()
				if site.ServeHTTP(answer, request); answer.Code != http.StatusOK {
					b.Fatal(answer.Code, answer.Body)
				}
			}
		})
	}
}

// reportCPU reports the process's processor time, which other work on the machine hardly changes.
func reportCPU(b *testing.B) (stop func()) {
	used := func() int64 {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	start := used()
	return func() { b.ReportMetric(float64(used()-start)/1e6/float64(b.N), "cpu-ms/op") }
}

func benchSite(b *testing.B, w *logtest.Writer) *web.Site {
	logger := slog.New(slog.DiscardHandler)
	index := search.New(w.DB, w.Log, logger)
	ctx, cancel := context.WithCancel(b.Context())
	stopped := make(chan error)
	go func() { stopped <- index.Run(ctx) }()
	b.Cleanup(func() { cancel(); must(b, <-stopped) })
	for index.Await(ctx) != nil {
		b.Log("waiting for the search index")
	}
	site := web.NewSite(web.Config{Log: w.Log, Directory: directory.New(w.Log, index, ""), Token: "token", Logger: logger})
	controls := &api.Controls{Writer: noBlocks{}, Webhooks: noWebhooks{}, Peers: federation.New(federation.Config{Log: w.Log})}
	Mount(site, &api.Health{Ready: func() error { return nil }}, controls)
	return site
}

// BenchmarkChart draws the costliest chart, in which every bar has entries.
func BenchmarkChart(b *testing.B) {
	for _, n := range []int{1000, fleetSize} {
		db := datedLog(b, spreadOverAnHour(n))
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			defer reportCPU(b)()
			for b.Loop() {
				_, err := store.Read(b.Context(), db, func(v *store.View) (*chart, error) { return readChart(v, "1h", noon) })
				must(b, err)
			}
		})
	}
}
