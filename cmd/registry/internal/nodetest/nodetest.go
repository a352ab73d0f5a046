// Package nodetest runs a whole registry inside a test, on real SQLite, NATS and HTTP.
package nodetest

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/node"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/directory"
	"verifeed/internal/egress/guard"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// Patience is how long a test waits for a condition, on a machine that may be busy.
const Patience = 90 * time.Second

// A Registry is a running registry. Its methods fail the test on an error.
type Registry struct {
	*node.Node
	// Config and Env are read by each [Registry.Restart].
	Config node.Config
	Env    node.Environment
	// Operator has the token. A stranger is the zero feedhttp.Client.
	Operator feedhttp.Client
	// MayStopWith is an error with which the test lets the registry end.
	MayStopWith error

	t    testing.TB
	stop func()
}

// Start runs a new registry until the test ends. Its settings are the defaults,
// with a short poll interval, as changed by options.
func Start(t testing.TB, options ...func(*Registry)) *Registry {
	t.Helper()
	r := &Registry{t: t, Config: node.Defaults(), stop: func() {}}
	r.Config.Data, r.Config.Listen, r.Config.PollInterval = filepath.Join(t.TempDir(), "data"), "127.0.0.1:0", 50*time.Millisecond
	r.Env = node.Environment{Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})), Version: "test"}
	r.Operator.HTTP = &http.Client{Transport: &http.Transport{}}
	for _, option := range options {
		option(r)
	}
	t.Cleanup(r.Stop)
	r.Restart()
	return r
}

// Stop shuts the registry down cleanly.
func (r *Registry) Stop() { r.stop() }

// Restart stops the registry if it runs, and starts it on the same directories and a new port.
func (r *Registry) Restart() {
	r.t.Helper()
	r.Stop()
	n, err := node.Open(context.Background(), r.Config, r.Env)
	r.Must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- n.Run(ctx) }()
	r.Node, r.Operator.Token = n, n.Site.Token
	r.stop = sync.OnceFunc(func() {
		// A connection that was opened and never used would hold the shutdown up.
		r.Operator.HTTP.CloseIdleConnections()
		http.DefaultClient.CloseIdleConnections()
		guard.Client(0).CloseIdleConnections()
		cancel()
		if err := <-stopped; err != nil && !errors.Is(err, r.MayStopWith) {
			r.t.Errorf("the registry stopped with: %v", err)
		}
	})
}

// Must fails the test on an error.
func (r *Registry) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Call calls a route as the operator. body and out may be nil.
func (r *Registry) Call(method, path string, body, out any) error {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	return r.Operator.Call(context.Background(), method, r.URL+path, data, out)
}

// Add serves a feed on loopback, and subscribes to it as the operator.
func (r *Registry) Add(f *feedtest.Feed) {
	r.t.Helper()
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: f.Serve(r.t), FeedID: f.ID()}, nil))
}

// Push pushes a page as a stranger.
func (r *Registry) Push(page *feed.Page) (feedhttp.Receipt, error) {
	data, err := page.MarshalJSON()
	if err != nil {
		return feedhttp.Receipt{}, err
	}
	return feedhttp.Client{}.Push(context.Background(), r.URL, data)
}

// Status returns a feed's status, as the operator sees it.
func (r *Registry) Status(id string) feedhttp.Status {
	r.t.Helper()
	status, err := r.Operator.Status(context.Background(), r.URL, id)
	r.Must(err)
	return status
}

// Await returns a feed's status once it meets a condition.
func (r *Registry) Await(id string, met func(feedhttp.Status) bool) (status feedhttp.Status) {
	r.t.Helper()
	if !Eventually(func() bool { status = r.Status(id); return met(status) }) {
		r.t.Fatalf("the feed's status stays %+v, with the problem %+v", status, status.Problem)
	}
	return status
}

// AwaitTip waits until all of a feed, with its documents, has been committed.
func (r *Registry) AwaitTip(f *feedtest.Feed) feedhttp.Status {
	r.t.Helper()
	return r.Await(f.ID(), func(s feedhttp.Status) bool { return s.EntryHash == f.Tip().Hash && s.MissingDocuments == 0 })
}

// Record returns an agent's record, or nil and the refusal if it is not listed.
func (r *Registry) Record(name string) (*registry.Record, *feedhttp.Problem) {
	r.t.Helper()
	var item directory.Item
	err := r.Call(http.MethodGet, "/v1/agents/"+name, nil, &item)
	if problem, ok := errors.AsType[*feedhttp.Problem](err); ok {
		return nil, problem
	}
	r.Must(err)
	if digest := feed.Digest(item.Record); digest != item.FactsHash {
		r.t.Fatalf("the record's digest is %s, and its facts_hash %s", digest, item.FactsHash)
	}
	record, err := registry.ParseRecord(item.Record)
	r.Must(err)
	return record, nil
}

// Log verifies the registry's whole log over HTTP, across rotations, and returns it with its fold.
func (r *Registry) Log() (entries []feed.Entry, fold registry.Directory) {
	r.t.Helper()
	fold = registry.Directory{}
	for cursor := (feed.Cursor{FeedID: r.Site.Log.Keys()[0].FeedID}); ; {
		page, err := r.Operator.Pull(context.Background(), r.URL+"/feed", feedhttp.Query{Since: cursor.At.Since()})
		r.Must(err)
		cursor, err = cursor.Verify(page)
		r.Must(err)
		if len(page.Entries) == 0 {
			return entries, fold
		}
		for i := range page.Entries {
			_, err := fold.Apply(&page.Entries[i])
			r.Must(err)
			if rotation, err := page.Entries[i].Rotation(); err == nil {
				cursor = feed.Cursor{FeedID: rotation.SuccessorFeedID, At: cursor.At}
			}
		}
		entries = append(entries, page.Entries...)
	}
}

// Eventually reports whether a condition comes to hold within [Patience].
func Eventually(met func() bool) bool {
	for deadline, pause := time.Now().Add(Patience), time.Millisecond; !met(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Announce appends a capability to a feed, with a document that describes it.
func Announce(f *feedtest.Feed, name, description string) feed.Entry {
	digest := f.AddDocument(map[string]any{"label": "An agent", "skills": []any{map[string]string{"id": name, "description": description}}})
	return f.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: name, Interface: new("a2a"), FactsHash: digest})
}

// Withdraw appends a withdrawal to a feed.
func Withdraw(f *feedtest.Feed, name string) feed.Entry {
	return f.Append(capability.Withdraw(name, "retired"))
}

// Locate appends to a feed its agent's consent to be listed, and its URL.
func Locate(f *feedtest.Feed, url string) feed.Entry {
	return f.Append(capability.Located{Type: capability.TypeLocated, URL: &url})
}

// Code returns the code of the [*feedhttp.Problem] in an error, or else its text.
func Code(err error) string {
	if problem, ok := errors.AsType[*feedhttp.Problem](err); ok {
		return problem.Code
	}
	if err == nil {
		return ""
	}
	return err.Error()
}

// PutDocument uploads one document by its hash.
func PutDocument(ctx context.Context, client feedhttp.Client, registryURL string, canonical []byte) error {
	digits, _ := feed.DigestHex(feed.Digest(canonical))
	return client.Call(ctx, http.MethodPut, registryURL+"/v1/documents/"+digits, canonical, nil)
}
