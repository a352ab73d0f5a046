package node_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// expectListed checks an agent's capabilities, and returns its record.
func expectListed(t *testing.T, r *nodetest.Registry, name string, capabilities ...string) *registry.Record {
	t.Helper()
	record, problem := r.Record(name)
	if problem != nil {
		t.Fatalf("%s is not listed: %v", name, problem)
	}
	if got := slices.Sorted(maps.Keys(record.Metadata.Basis.Capabilities)); !slices.Equal(got, capabilities) {
		t.Fatalf("%s is listed with %q, want %q", name, got, capabilities)
	}
	return record
}

func expectGone(t *testing.T, r *nodetest.Registry, name, reason string) (successor string) {
	t.Helper()
	_, problem := r.Record(name)
	if problem == nil || problem.Status != http.StatusGone || problem.Reason != reason {
		t.Fatalf("%s answers %+v, want a 410 for %s", name, problem, reason)
	}
	return problem.Successor
}

func expectCode(t *testing.T, err error, code string) {
	t.Helper()
	if got := nodetest.Code(err); got != code {
		t.Fatalf("got %q (%v), want %q", got, err, code)
	}
}

// agentWith returns a feed that has announced some capabilities.
func agentWith(name string, capabilities ...string) *feedtest.Feed {
	f := feedtest.New(name)
	for _, c := range capabilities {
		nodetest.Announce(f, c, "Does "+c)
	}
	return f
}

// checkpointOf returns the payload of a checkpoint after a feed's tip, and serves its snapshot.
func checkpointOf(f *feedtest.Feed) feed.Checkpoint {
	var fold capability.State
	for _, e := range f.Entries() {
		_ = fold.Apply(&e)
	}
	return feed.NewCheckpoint(f.Tip(), f.AddDocument(fold.Snapshot()))
}

func TestABacklogInPartialPagesListsOnlyWhatIsLiveAtItsHead(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, rarePolls), agentWith("backlog", "kept")
	for i := range 60 {
		nodetest.Announce(f, fmt.Sprint("old-", i), "Withdrawn long ago")
		nodetest.Withdraw(f, fmt.Sprint("old-", i))
	}
	f.SetPageSize(3) // several turns
	r.Add(f)
	r.AwaitTip(f)
	if record := expectListed(t, r, f.ID(), "kept"); record.Skills[0].Description != "Does kept" || record.Metadata.Basis.Source != f.Tip() {
		t.Errorf("the record is %+v", record)
	}
	if entries, _ := r.Log(); len(entries) > 2 {
		t.Errorf("the log has %d entries, want one, or two if the document was slow", len(entries))
	}
}

func TestAStaticFeedIsReadAndThenPolledConditionally(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("static", "a")
	var unchanged atomic.Int64
	f.Intercept(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.Contains(req.URL.Path, "/documents/") {
			f.Branch(0).ServeHTTP(w, req)
			return
		}
		page := f.Page(feed.NoSeq, 0)
		tag := `"` + page.Head.Hash + `"`
		if w.Header().Set("ETag", tag); req.Header.Get("If-None-Match") == tag {
			unchanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
			return
		}
		data, _ := page.MarshalJSON()
		feedhttp.WriteJSON(w, data)
	}))
	r.Add(f)
	if !nodetest.Eventually(func() bool { return unchanged.Load() > 0 }) {
		t.Fatal("no poll was conditional")
	}
	nodetest.Announce(f, "b", "Does b")
	r.AwaitTip(f)
	expectListed(t, r, f.ID(), "a", "b")
}

func TestAnUnusablePayloadIsSkippedAndShown(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("skips", "a", "b", "c")
	bad := f.Append(map[string]any{"type": capability.TypeAnnounced, "capability": "b", "interface": 7})
	f.Append(map[string]any{"type": "agent/something-new"})
	nodetest.Withdraw(f, "c")
	r.Add(f)
	if s := r.AwaitTip(f); s.Skipped != 1 || s.Skips[0].Seq != bad.Seq || !strings.Contains(s.Skips[0].Cause, "interface") {
		t.Errorf("the status is %+v", s)
	}
	expectListed(t, r, f.ID(), "a")
}

func TestACapabilityIsListedBareUntilItsDocumentComes(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), feedtest.New("bare")
	document := map[string]any{"description": "Late"}
	payload, err := capability.Announce("a", "mcp", feedtest.New("elsewhere").AddDocument(document))
	r.Must(err)
	f.Append(payload)
	r.Add(f)
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.MissingDocuments == 1 })
	if got := expectListed(t, r, f.ID(), "a").Skills[0].Description; got != "" {
		t.Errorf("the description is %q", got)
	}
	f.AddDocument(document)
	r.AwaitTip(f)
	if got := expectListed(t, r, f.ID(), "a").Skills[0].Description; got != "Late" {
		t.Errorf("the description is %q", got)
	}

	// A document that no live capability names is dropped.
	nodetest.Withdraw(f, "a")
	r.AwaitTip(f)
	_, err = (feedhttp.Follower{URL: r.URL + "/feed"}).Document(t.Context(), "", payload.FactsHash, feedhttp.MaxDocumentSize)
	expectCode(t, err, "unknown_document")
}

func TestAPrunedFeedIsJoinedAtItsCheckpoint(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, rarePolls), agentWith("pruned", "a", "b")
	r.Add(f)
	r.AwaitTip(f)
	nodetest.Withdraw(f, "a")
	nodetest.Announce(f, "c", "Does c")
	checkpoint := f.Append(checkpointOf(f))
	nodetest.Withdraw(f, "b")
	nodetest.Announce(f, "d", "Does d")
	f.Prune(checkpoint.Seq)
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/poll", nil, nil))

	late := nodetest.Start(t, rarePolls)
	late.Add(f)
	for _, r := range []*nodetest.Registry{r, late} {
		if s := r.AwaitTip(f); s.CompleteFrom != checkpoint.Seq {
			t.Errorf("the feed is complete from %d, want %d", s.CompleteFrom, checkpoint.Seq)
		}
		if got := expectListed(t, r, f.ID(), "c", "d").Skills[0].Description; got != "Does c" {
			t.Errorf("a capability from the snapshot has the description %q", got)
		}
	}
}

func TestASuccessorInheritsOnlyIfItContinuesTheChain(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	for _, continues := range []bool{true, false} {
		old, next := agentWith(fmt.Sprint("old", continues), "a"), agentWith(fmt.Sprint("next", continues), "b")
		alias := fmt.Sprint("alias-", continues)
		r.Add(old)
		r.AwaitTip(old)
		r.Must(r.Call(http.MethodPut, "/v1/feeds/"+old.ID()+"/alias", map[string]string{"alias": alias}, nil))
		old.Append(feed.NewRotation(old.Tip(), next.ID()))
		r.Await(old.ID(), func(s feedhttp.Status) bool { return s.Problem != nil && s.Problem.Code == "successor_not_found" })
		if successor := expectGone(t, r, old.ID(), registry.KeyRotation); successor != next.ID() {
			t.Errorf("the old key names the successor %q", successor)
		}

		want := []string{"b"}
		if continues {
			next, want = old.Succeed(fmt.Sprint("next", continues), checkpointOf(old)), []string{"a", "b"}
			nodetest.Announce(next, "b", "Does b")
		}
		old.Intercept(next)
		r.Await(old.ID(), func(s feedhttp.Status) bool { return s.Problem == nil })
		r.AwaitTip(next)
		if record := expectListed(t, r, next.ID(), want...); (record.Metadata.Basis.Alias == alias) != continues {
			t.Errorf("with continues=%t the alias is %q", continues, record.Metadata.Basis.Alias)
		}
	}
}

func TestAFeedWithForeignEntriesIsNotRelayed(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("relayed", "a")
	r.Add(f)
	r.AwaitTip(f)
	page, err := r.Operator.Pull(t.Context(), feedhttp.RelayURL(r.URL, f.ID()), feedhttp.Query{Since: feed.NoSeq})
	r.Must(err)
	if cursor, err := (feed.Cursor{FeedID: f.ID()}).Verify(page); err != nil || cursor.At != f.Tip() {
		t.Fatalf("the relay verifies to %v: %v", cursor.At, err)
	}
	f.Append(map[string]any{"type": "diary/entry"})
	r.AwaitTip(f)
	_, err = r.Operator.Pull(t.Context(), feedhttp.RelayURL(r.URL, f.ID()), feedhttp.Query{Since: feed.NoSeq})
	expectCode(t, err, "not_relayed")
}
