package node_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/audit"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
)

func addAndAwait(r *nodetest.Registry, f *feedtest.Feed) *feedtest.Feed {
	r.Add(f)
	r.AwaitTip(f)
	return f
}

func awaitFeedState(r *nodetest.Registry, f *feedtest.Feed, state string) {
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.State == state })
}

// forkFeed makes a feed's server show another history, and waits for the verdict.
func forkFeed(r *nodetest.Registry, f *feedtest.Feed) {
	branch := f.Branch(0)
	nodetest.Announce(branch, "other", "Another history.")
	f.Intercept(branch)
	awaitFeedState(r, f, store.Forked)
}

// rotateFeed moves a feed to a key that continues its chain, and waits for that to be read.
func rotateFeed(r *nodetest.Registry, f *feedtest.Feed, name string) *feedtest.Feed {
	old := f.Branch(len(f.Entries()))
	rotation := old.Append(feed.NewRotation(old.Tip(), feedtest.New(name).ID()))
	next := old.Succeed(name, checkpointOf(old))
	f.Intercept(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if since, err := strconv.ParseInt(req.URL.Query().Get("since"), 10, 64); err == nil && since >= rotation.Seq {
			next.ServeHTTP(w, req)
		} else {
			old.ServeHTTP(w, req)
		}
	}))
	nodetest.Eventually(func() bool { record, _ := r.Record(next.ID()); return record != nil })
	r.AwaitTip(next)
	return next
}

// everyKindOfFeed fills a registry, and returns a plain feed, which is the first to be listed, and a forked one.
func everyKindOfFeed(r *nodetest.Registry) (plain, forked *feedtest.Feed) {
	plain = addAndAwait(r, agentWith("plain", "read", "write", "count"))
	nodetest.Withdraw(plain, "write")
	plain.Append(map[string]string{"type": capability.TypeAnnounced})
	plain.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: "bare", Interface: new("mcp"), FactsHash: feed.Digest([]byte("{}"))})
	r.Await(plain.ID(), func(s feedhttp.Status) bool { return s.EntryHash == plain.Tip().Hash })
	r.Must(r.Call(http.MethodPut, "/v1/feeds/"+plain.ID()+"/alias", map[string]string{"alias": "plain"}, nil))

	for _, name := range []string{"pruned", "pruned, with no snapshot"} {
		pruned := agentWith(name, "early")
		snapshot := capability.Snapshot{"early": {FactsHash: "sha256:aa", Interface: name}}
		digest := feedtest.New("").AddDocument(snapshot)
		if name == "pruned" {
			pruned.AddDocument(snapshot)
		}
		pruned.Append(feed.NewCheckpoint(pruned.Tip(), digest))
		nodetest.Announce(pruned, "late", "After the checkpoint.")
		pruned.Prune(1)
		r.Add(pruned)
		r.Await(pruned.ID(), func(s feedhttp.Status) bool { return s.EntryHash == pruned.Tip().Hash })
	}
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))

	forked = addAndAwait(r, agentWith("forked", "lie"))
	forkFeed(r, forked)
	rotateFeed(r, addAndAwait(r, agentWith("rotated", "turn")), "successor")
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+addAndAwait(r, agentWith("paused", "wait")).ID()+"/pause", nil, nil))
	r.Must(r.Call(http.MethodDelete, "/v1/feeds/"+addAndAwait(r, agentWith("removed", "go")).ID(), nil, nil))
	r.Must(r.Call(http.MethodPost, "/v1/blocks", map[string]string{"target": addAndAwait(r, agentWith("blocked", "spam")).ID()}, nil))

	backlog := agentWith("short of its head", "one", "two")
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: backlog.ID()}, nil))
	_, err := r.Push(backlog.Page(feed.NoSeq, 1))
	r.Must(err)
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: feedtest.New("silent").ID()}, nil))
	return plain, forked
}

// alter changes a stopped registry's database behind its back.
func alter(t *testing.T, dataDir, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite3", filepath.Join(dataDir, store.FileName))
	if err == nil {
		defer db.Close()
		_, err = db.Exec(statement)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// flip is the statement that changes one letter of a column.
func flip(table, column, from, to, where string) string {
	return fmt.Sprintf(`UPDATE %s SET %s = CAST(replace(%[2]s, '%s', '%s') AS BLOB) WHERE %s`, table, column, from, to, where)
}

func TestAuditNamesTheFirstBadSeqOfEachFault(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	plain, forked := everyKindOfFeed(r)
	if report := r.Audit(); !report.OK || !report.MarkChecked || report.Feeds != 10 || report.Agents != 5 || report.Checkpoints != 1 || report.Evidence != 1 {
		t.Fatalf("beside the server, the report is %+v", report)
	}
	entries, _ := r.Log()
	last := int64(len(entries) - 1)
	checkpoint := int64(slices.IndexFunc(entries, func(e feed.Entry) bool { return e.Type == feed.CheckpointType }))
	var current int64 // of the plain feed's record
	r.Must(r.DB.View(t.Context(), func(v *store.View) error { a, err := v.Agent(plain.ID()); current = a.Seq; return err }))
	r.Stop()

	const none = feed.NoSeq
	for _, c := range []struct {
		name, statement string
		part            audit.Part
		feedID          string
		seq             int64
	}{
		{"a bit of our entry", flip("log", "entry", "issued_at\":\"2", "issued_at\":\"3", "seq = 1"), audit.Entry, "", 1},
		{"our entry's syntax", flip("log", "entry", "{", "z", "seq IN (2, 3)"), audit.Entry, "", 2},
		{"our entry respaced", flip("log", "entry", ",", ", ", "seq = 2"), audit.Entry, "", 2},
		{"our entry lost", `DELETE FROM log WHERE seq = 2`, audit.Entry, "", 2},
		{"our last entry lost", fmt.Sprint(`DELETE FROM log WHERE seq = `, last), audit.Entry, "", last},
		{"our head", flip("keys", "head", "generated_at\":\"2", "generated_at\":\"3", "first_seq > 0"), audit.Head, "", last},
		{"a key's first seq", `UPDATE keys SET first_seq = first_seq + 1 WHERE first_seq > 0`, audit.Entry, "", checkpoint},
		{"a bit of a source entry", flip("runs", "entries", "write", "vrite", "feed = 1 AND first_seq = 0"), audit.Entry, plain.ID(), 1},
		{"source entries lost", `DELETE FROM runs WHERE feed = 1 AND first_seq = 0`, audit.Entry, plain.ID(), 0},
		{"the last source entries lost", `DELETE FROM runs WHERE feed = 1 AND first_seq > 0`, audit.Entry, plain.ID(), 3},
		{"a source head", flip("feeds", "reached", "2027", "2026", "n = 1"), audit.Head, plain.ID(), 5},
		{"a cursor", `UPDATE feeds SET entry_hash = 'sha256:00' WHERE n = 1`, audit.Feed, plain.ID(), 5},
		{"a bit of an old record", flip("records", "body", "agent", "agenu", "seq = 0"), audit.Record, "", 0},
		{"a current record lost", fmt.Sprint(`DELETE FROM records WHERE seq = `, current), audit.Record, "", current},
		{"a document", flip("documents", "body", "count", "mount", "feed = 1"), audit.Document, plain.ID(), 2},
		{"a fold", flip("folds", "state", `"count"`, `"mount"`, "feed = 1"), audit.Fold, plain.ID(), 2},
		{"a setting", `UPDATE feeds SET alias = 'other' WHERE n = 1`, audit.Record, plain.ID(), 5},
		{"a listing", `UPDATE agents SET endpoint = 'https://example.org' WHERE n = 1`, audit.Directory, "", current},
		{"an offer", `DELETE FROM offers WHERE agent = 1 AND capability = 'read'`, audit.Directory, "", current},
		{"a subscription lost", `DELETE FROM feeds WHERE n = 1`, audit.Directory, "", current},
		{"a snapshot", flip("snapshot_parts", "body", "endpoint", "endpoinu", "1"), audit.Snapshot, "", checkpoint},
		{"the count of agents", `UPDATE totals SET agents = agents + 1`, audit.Totals, "", none},
		{"the count of entries", `UPDATE totals SET entries_verified = 1`, audit.Totals, "", none},
		{"evidence", flip("evidence", "proof", "2027", "2026", "1"), audit.Evidence, forked.ID(), 0},
		{"evidence lost", `DELETE FROM evidence`, audit.Feed, forked.ID(), none},
		{"an index", `PRAGMA writable_schema = on; UPDATE sqlite_schema SET sql = replace(sql, '(state)', '(url)') WHERE name = 'feeds_by_state'`, audit.Database, "", none},
	} {
		t.Run(c.name, func(t *testing.T) {
			data := t.TempDir()
			r.Must(os.CopyFS(data, os.DirFS(r.Config.Data)))
			alter(t, data, c.statement)
			report, err := audit.Run(t.Context(), audit.Options{Data: data})
			r.Must(err)
			if report.OK {
				t.Fatal("the audit finds nothing")
			}
			if f := report.Faults[0]; f.Part != c.part || f.FeedID != c.feedID || (f.Seq == nil) != (c.seq == none) || f.Seq != nil && *f.Seq != c.seq {
				t.Errorf("the faults are %v; want first one of the %s of %q at %d", report.Faults, c.part, c.feedID, c.seq)
			}
		})
	}
}

func TestAuditIsCleanBesideIngest(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	var feeds []*feedtest.Feed
	for i := range 8 {
		feeds = append(feeds, agentWith(fmt.Sprint("busy ", i), "first"))
		r.Add(feeds[i])
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range 40 {
			f := feeds[i%len(feeds)]
			nodetest.Announce(f, fmt.Sprint("skill ", i%5), fmt.Sprint("Version ", i))
			_, _ = r.Push(f.Page(feed.NoSeq, 0)) // a reset feed takes no pushes
			switch i % 20 {
			case 8:
				_ = r.Call(http.MethodPost, "/v1/rotate-key", nil, nil)
			case 14:
				_ = r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/reset", nil, nil)
			}
		}
	}()
	for running := true; running; r.Audit() {
		select {
		case <-done:
			running = false
		default:
		}
	}
	if report := r.Audit(); report.Checkpoints != 2 || report.Feeds != 8 {
		t.Errorf("the report is %+v", report)
	}
}

func TestAuditOfAMirror(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	rotate := func() { r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil)) }
	gone := listAgent(r, "gone")
	listAgent(r, "quiet")
	rotate()
	late := mirrorConfig(t, r.URL+"/feed")
	late.FromCheckpoint = true
	mirrors := []*replica{startMirror(t, mirrorConfig(t, r.URL+"/feed")), startMirror(t, late)}
	check := func(wantOK bool) {
		t.Helper()
		for _, m := range mirrors {
			m.equal(r)
			report, err := audit.Run(t.Context(), audit.Options{Data: m.config.Data})
			if err != nil || report.OK != wantOK || report.Agents != 2 {
				t.Fatalf("the report is %+v, %v", report, err)
			}
		}
	}
	check(true)
	nodetest.Withdraw(gone, "translate")
	r.AwaitTip(gone)
	listAgent(r, "new")
	check(true)
	rotate()
	rotate() // the snapshot that the late one began with is now dropped
	check(true)
	for _, m := range mirrors {
		alter(t, m.config.Data, `UPDATE offers SET interface = 'mcp'`)
	}
	check(false)
}
