package node_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/cmd/registry/internal/recovery"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

func backUp(t *testing.T, r *nodetest.Registry) string {
	path := filepath.Join(t.TempDir(), "backup.db")
	r.Must(store.Backup(r.Config.Data, path))
	return path
}

// saveLog writes what follow would have printed.
func saveLog(t *testing.T, r *nodetest.Registry) string {
	entries, _ := r.Log()
	var lines []byte
	for i := range entries {
		lines = append(entries[i].AppendJSON(lines), '\n')
	}
	path := filepath.Join(t.TempDir(), "log.jsonl")
	r.Must(os.WriteFile(path, lines, 0o600))
	return path
}

// mirrorNow returns the URL of a mirror that has the whole log.
func mirrorNow(t *testing.T, r *nodetest.Registry) string {
	m := startMirror(t, mirrorConfig(t, r.URL+"/feed"))
	m.equal(r)
	return m.URL + "/feed"
}

func destroy(r *nodetest.Registry) {
	r.Stop()
	r.Must(os.RemoveAll(r.Config.Data))
}

func tryRecovery(ctx context.Context, t *testing.T, r *nodetest.Registry, o recovery.Options) (*recovery.Result, error) {
	r.Stop()
	o.Data, o.State, o.Notef, o.Client.HTTP = r.Config.Data, r.Config.State(), t.Logf, r.Operator.HTTP
	o.OpenFile = func(path string) (io.ReadCloser, error) { return os.Open(path) }
	if o.Progress == nil {
		o.Progress = func(_, _ int64) {}
	}
	return recovery.Run(ctx, o)
}

// recovered recovers a registry, and starts it.
func recovered(t *testing.T, r *nodetest.Registry, o recovery.Options) *recovery.Result {
	t.Helper()
	result, err := tryRecovery(t.Context(), t, r, o)
	r.Must(err)
	r.Audit()
	r.Restart()
	awaitReadiness(t, r, "")
	return result
}

// filesOf returns the content of a stopped registry's database, key, mark and blocks.
func filesOf(r *nodetest.Registry) map[string]string {
	files := map[string]string{}
	for _, dir := range []string{r.Config.Data, r.Config.State()} {
		_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			// Locking a directory, or reading a database, leaves these.
			if err == nil && !d.IsDir() && !slices.Contains([]string{"lock", "version", store.FileName + "-shm"}, d.Name()) {
				if data, _ := os.ReadFile(path); len(data) > 0 {
					files[path] = string(data)
				}
			}
			return nil
		})
	}
	return files
}

// expectRefusal checks that a recovery fails for a reason, and changes nothing.
func expectRefusal(t *testing.T, r *nodetest.Registry, o recovery.Options, reason string) {
	t.Helper()
	r.Stop()
	before := filesOf(r)
	if _, err := tryRecovery(t.Context(), t, r, o); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("the recovery ends with %v; want %q", err, reason)
	}
	if !maps.Equal(before, filesOf(r)) {
		t.Fatal("a refused recovery has changed files")
	}
}

// expectContinues checks that the log begins with entries that a follower has seen, and returns those after them.
func expectContinues(t *testing.T, r *nodetest.Registry, seen []feed.Entry) []feed.Entry {
	t.Helper()
	entries, _ := r.Log()
	if len(entries) < len(seen) || entries[len(seen)-1].Hash != seen[len(seen)-1].Hash {
		t.Fatalf("the log, of %d entries, does not continue the %d that were served", len(entries), len(seen))
	}
	return entries[len(seen):]
}

// expectStartFails checks why a stopped registry does not start.
func expectStartFails(t *testing.T, c node.Config, env node.Environment, reason string) {
	t.Helper()
	if _, err := node.Open(t.Context(), c, env); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("the start ends with %v; want %q", err, reason)
	}
}

// expectHalted starts a registry that must serve reads, sign nothing, and name recover.
func expectHalted(t *testing.T, r *nodetest.Registry, f *feedtest.Feed) {
	t.Helper()
	r.Restart()
	before := r.Site.Log.Seq()
	err := pushAll(r, f)
	if expectCode(t, err, "signing_refused"); !strings.Contains(err.Error(), "registry recover") {
		t.Fatalf("the refusal is %v", err)
	}
	awaitReadiness(t, r, "signing_refused")
	if record, _ := r.Record(f.ID()); record == nil || r.Site.Log.Seq() != before {
		t.Fatalf("the halted registry has the record %v, and went from %d to %d", record, before, r.Site.Log.Seq())
	}
}

// pushMore pushes announcements one at a time, so that each makes an entry of the log.
func pushMore(r *nodetest.Registry, f *feedtest.Feed, n int) {
	for range n {
		nodetest.Announce(f, "skill", fmt.Sprint("Version ", f.Tip().Since()))
		r.Must(pushAll(r, f))
	}
}

func awaitLifted(r *nodetest.Registry, f *feedtest.Feed) {
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.EntryHash == f.Tip().Hash && s.Problem == nil })
}

// awaitPolls waits until a feed has been polled from start to end.
func awaitPolls(t *testing.T, r *nodetest.Registry, f *feedtest.Feed) {
	before := rowOf(t, r, f).Polls
	if !nodetest.Eventually(func() bool { return rowOf(t, r, f).Polls > before+1 }) {
		t.Fatal("the feed is not polled")
	}
}

func TestARestoredDataDirectorySignsNothingUntilItIsRecovered(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, expectingErrors), feedtest.New("agent")
	addPushOnly(r, f)
	pushMore(r, f, 11)
	r.Stop()
	copied := t.TempDir()
	r.Must(os.CopyFS(copied, os.DirFS(r.Config.Data)))
	r.Restart()
	pushMore(r, f, 4)
	short := saveLog(t, r)
	pushMore(r, f, 6)
	seen, _ := r.Log()
	saved := saveLog(t, r)
	destroy(r)
	r.Must(os.CopyFS(r.Config.Data, os.DirFS(copied)))
	expectHalted(t, r, f)

	expectRefusal(t, r, recovery.Options{}, "entries up to 20 were released, and no copy supplies entry 11")
	expectRefusal(t, r, recovery.Options{Files: []string{short}}, "no copy supplies entry 15")
	expectRefusal(t, r, recovery.Options{Files: []string{filepath.Join(copied, node.TokenFile)}, NewKey: true}, "not what `registry follow` prints")
	result := recovered(t, r, recovery.Options{Files: []string{saved, short}, NewKey: true})
	if result.NewKeyBecause != "" || result.Tail != 10 || !slices.Equal(result.NoURL, []string{f.ID()}) {
		t.Fatalf("the result is %+v", result)
	}
	if _, err := os.Stat(filepath.Join(result.Replaced, store.FileName)); err != nil {
		t.Error(err)
	}

	// The record is not in a saved log, so the agent lists nothing until its feed makes that record again.
	r.Must(pushAll(r, f.Branch(15)))
	var offering struct {
		Total int `json:"total"`
	}
	if r.Must(r.Call(http.MethodGet, "/v1/agents?capability=skill", nil, &offering)); offering.Total != 0 || r.Status(f.ID()).Problem.Code != "recovering" {
		t.Fatal("a replayed page has ended the hold")
	}
	expectSignsOn(t, r, f, seen)
}

// expectSignsOn checks that a recovered registry lists a pushed feed, and adds one entry for its next change.
func expectSignsOn(t *testing.T, r *nodetest.Registry, f *feedtest.Feed, seen []feed.Entry) {
	t.Helper()
	r.Must(pushAll(r, f))
	expectListed(t, r, f.ID(), "skill")
	pushMore(r, f, 1)
	if news := expectContinues(t, r, seen); len(news) != 1 {
		t.Errorf("%d entries follow the recovery", len(news))
	}
	r.Audit()
}

func TestRecoveryRepeatsTheTailAndUndoesNoWithdrawal(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, openToLoopback)
	add := func(name string, capabilities ...string) *feedtest.Feed {
		return addAndAwait(r, agentWith(name, capabilities...))
	}
	remove := func(f *feedtest.Feed) { r.Must(r.Call(http.MethodDelete, "/v1/feeds/"+f.ID(), nil, nil)) }
	shrunk, emptied, twoFaced := add("shrunk", "a", "b"), add("emptied", "a", "b"), add("two-faced", "a", "b")
	removed, blocked, forked := add("removed", "a"), add("blocked", "unspeakable"), add("forked", "a")
	rotated, outlived, quiet := add("rotated", "a"), add("outlived", "a"), add("quiet", "a")
	backup := backUp(t, r)

	nodetest.Withdraw(shrunk, "b")
	nodetest.Withdraw(twoFaced, "b")
	nodetest.Withdraw(emptied, "a")
	nodetest.Withdraw(emptied, "b")
	for _, f := range []*feedtest.Feed{shrunk, twoFaced, emptied} {
		r.AwaitTip(f)
	}
	r.Must(r.Call(http.MethodPut, "/v1/feeds/"+shrunk.ID()+"/alias", map[string]string{"alias": "small"}, nil))
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	remove(removed)
	r.Must(r.Call(http.MethodPost, "/v1/blocks", map[string]string{"target": blocked.ID()}, nil))
	forkFeed(r, forked)
	successor, removedSuccessor := rotateFeed(r, rotated, "successor"), rotateFeed(r, outlived, "removed successor")
	remove(removedSuccessor)
	unknown, located := add("unknown", "a"), agentWith("located", "a")
	url := located.Serve(t)
	nodetest.Locate(located, url)
	r.Must(submit(r, resource.Subscription{URL: url}))
	r.AwaitTip(located)
	seen, _ := r.Log()
	mirror := mirrorNow(t, r)
	destroy(r)

	expectStartFails(t, r.Config, r.Env, "registry recover")
	r.Must(os.WriteFile(filepath.Join(r.Config.Data, store.FileName), must(os.ReadFile(backup)), 0o600))
	expectStartFails(t, r.Config, r.Env, "before a key rotation, run `registry recover`")
	destroy(r)

	// Stale caches show what was true at the backup, or soon after, and one agent changes its story.
	shrunk.Intercept(shrunk.Branch(2))
	emptied.Intercept(emptied.Branch(3))
	forked.Intercept(nil)
	otherStory := twoFaced.Branch(2)
	nodetest.Announce(otherStory, "c", "Never withdrew b")
	twoFaced.Intercept(otherStory)
	result := recovered(t, r, recovery.Options{Backup: backup, URLs: []string{mirror}})
	if !slices.Contains(result.NoURL, unknown.ID()) || slices.Contains(result.NoURL, located.ID()) {
		t.Errorf("the feeds with no URL are %v", result.NoURL)
	}
	awaitPolls(t, r, shrunk)
	awaitPolls(t, r, emptied)
	awaitFeedState(r, twoFaced, store.Forked)
	awaitLifted(r, successor)
	awaitLifted(r, located)
	r.Await(outlived.ID(), func(feedhttp.Status) bool { return rowOf(t, r, outlived).Succeeded })

	expectListed(t, r, "small", "a")
	for _, f := range []*feedtest.Feed{successor, unknown, located, quiet} {
		expectListed(t, r, f.ID(), "a")
	}
	for f, reason := range map[*feedtest.Feed]string{
		emptied: registry.NoCapabilities, removed: registry.Unsubscribed, blocked: registry.Blocked, forked: registry.Equivocation,
		twoFaced: registry.Equivocation, rotated: registry.KeyRotation, removedSuccessor: registry.Unsubscribed,
	} {
		expectGone(t, r, f.ID(), reason)
	}
	for _, f := range []*feedtest.Feed{removed, removedSuccessor} {
		expectCode(t, r.Call(http.MethodGet, "/v1/feeds/"+f.ID(), nil, nil), "unknown_feed")
	}
	expectCode(t, pushAll(r, blocked), "blocked")
	expectCode(t, pushAll(r, forked), "forked")
	if news := expectContinues(t, r, seen); len(news) != 1 {
		t.Errorf("%d entries follow the recovery; want only the new fork's", len(news))
	}
	r.Audit()

	for _, f := range []*feedtest.Feed{shrunk, emptied} {
		nodetest.Announce(f, "c", "News")
		f.Intercept(nil)
		awaitLifted(r, f)
	}
	expectListed(t, r, "small", "a", "c")
	expectListed(t, r, emptied.ID(), "c")
	r.Audit()
	r.Stop()
	for path, content := range filesOf(r) {
		if strings.Contains(content, "unspeakable") {
			t.Errorf("%s holds what was erased", path)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestRecoveryMendsDamageWithoutABackup(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		statement        string
		halts, needsCopy bool
	}{
		"the last entry": {flip("log", "entry", "endpoint", "endpoinu", "seq = 2"), true, true},
		"a lost entry":   {`DELETE FROM log WHERE seq = 2`, true, true},
		"the head":       {flip("keys", "head", "generated_at\":\"2", "generated_at\":\"3", "1"), true, false},
		"an early entry": {flip("log", "entry", "{", "z", "seq = 1"), false, true},
		"every record":   {flip("records", "body", "skill", "skilm", "1"), false, false},
		"a source entry": {flip("runs", "entries", "skill", "skilm", "first_seq = 1"), false, false},
		"the directory":  {`DELETE FROM offers; UPDATE totals SET agents = 9`, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, f := nodetest.Start(t, expectingErrors), feedtest.New("agent")
			addPushOnly(r, f)
			pushMore(r, f, 3)
			seen, _ := r.Log()
			saved := saveLog(t, r)
			r.Stop()
			alter(t, r.Config.Data, c.statement)
			if r.AuditReport().OK {
				t.Fatal("the audit finds nothing")
			}
			if c.halts {
				expectHalted(t, r, f)
			}
			var o recovery.Options
			if c.needsCopy {
				expectRefusal(t, r, o, "no copy supplies entry")
				o.Files = []string{saved}
			}
			recovered(t, r, o)
			expectSignsOn(t, r, f, seen)
		})
	}
}

func TestTheLogStartsAgainOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	overwrite := func(r *nodetest.Registry, name string, change func([]byte) []byte) {
		path := filepath.Join(r.Config.State(), name)
		r.Must(os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
	}
	for name, c := range map[string]struct {
		harm    func(r *nodetest.Registry, oldMark []byte)
		start   string // why it does not start; "halts" if it starts and does not sign
		reason  string
		relists bool
	}{
		"the mark is missing": {func(r *nodetest.Registry, _ []byte) { r.Must(os.Remove(filepath.Join(r.Config.State(), "mark"))) }, "halts", "is missing", false},
		"the mark is damaged": {func(r *nodetest.Registry, _ []byte) { overwrite(r, "mark", bytes.ToUpper) }, "halts", "is damaged", false},
		"half of it is": {func(r *nodetest.Registry, _ []byte) {
			overwrite(r, "mark", func(mark []byte) []byte { return append([]byte("x"), mark[1:]...) })
		}, "", "half of the mark", false},
		"the mark is old": {func(r *nodetest.Registry, old []byte) { overwrite(r, "mark", func([]byte) []byte { return old }) }, "", "the mark is behind", false},
		"the key is lost": {
			func(r *nodetest.Registry, _ []byte) { r.Must(os.Remove(filepath.Join(r.Config.State(), "key"))) },
			"if the key is lost, run `registry recover`", "does not hold the key", true,
		},
		"all state is lost": {func(r *nodetest.Registry, _ []byte) { r.Must(os.RemoveAll(r.Config.State())) }, "holds no key", "is missing", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, pusher := nodetest.Start(t, expectingErrors), feedtest.New("pusher")
			polled, blocked := addAndAwait(r, agentWith("polled", "a")), addAndAwait(r, agentWith("blocked", "a"))
			r.Must(r.Call(http.MethodPost, "/v1/blocks", map[string]string{"target": blocked.ID()}, nil))
			oldMark, oldID := must(os.ReadFile(filepath.Join(r.Config.State(), "mark"))), r.Site.Log.Key().FeedID
			addPushOnly(r, pusher)
			pushMore(r, pusher, 2)
			r.Stop()
			if c.harm(r, oldMark); c.start == "halts" {
				expectHalted(t, r, pusher)
			} else if c.start != "" {
				expectStartFails(t, r.Config, r.Env, c.start)
			}
			expectRefusal(t, r, recovery.Options{}, c.reason)

			result := recovered(t, r, recovery.Options{NewKey: true})
			awaitLifted(r, polled)
			expectListed(t, r, polled.ID(), "a")
			r.Must(pushAll(r, pusher)) // anyone could have kept this page
			entries, listed := r.Log()
			if _, has := listed[pusher.ID()]; has != c.relists || result.FeedID == oldID || entries[0].FeedID != result.FeedID || len(entries) != len(listed) {
				t.Fatalf("the new log lists %v in %d entries, after %+v", listed, len(entries), result)
			}
			page := pusher.Page(pusher.Tip().Seq, 0)
			page.Head = pusher.Signer().Head(pusher.Tip(), feed.Timestamp(time.Now(), ""))
			must(r.Push(page))
			expectListed(t, r, pusher.ID(), "skill")
			expectCode(t, pushAll(r, blocked), "blocked")
			if blocks := must(os.ReadFile(filepath.Join(r.Config.State(), "blocks"))); !strings.Contains(string(blocks), blocked.ID()) {
				t.Error("the block is lost")
			}
			r.Audit()
		})
	}
}

func TestANewLogDoesNotListWhatALostTailWithdrew(t *testing.T) {
	t.Parallel()
	for _, relist := range []bool{false, true} {
		r := nodetest.Start(t)
		f := addAndAwait(r, agentWith("agent", "kept", "withdrawn"))
		backup := backUp(t, r)
		nodetest.Withdraw(f, "withdrawn")
		r.AwaitTip(f)
		destroy(r)
		result := recovered(t, r, recovery.Options{Backup: backup, NewKey: true, Relist: relist})
		awaitLifted(r, f)
		expectListed(t, r, f.ID(), "kept")
		if entries, _ := r.Log(); (len(entries) == 2) != relist || (result.Agents == 1) != relist {
			t.Errorf("with relist %v the new log has %d entries, after %+v", relist, len(entries), result)
		}
	}
}

func TestRecoveryFromAMirrorAlone(t *testing.T) {
	t.Parallel()
	r, other := nodetest.Start(t), nodetest.Start(t)
	f := addAndAwait(r, agentWith("agent", "a"))
	listAgent(other, "stranger")
	firstID := r.Site.Log.Key().FeedID
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	seen, _ := r.Log()
	mirror, saved := []string{mirrorNow(t, r)}, saveLog(t, r)
	destroy(r)
	expectRefusal(t, r, recovery.Options{}, "name a backup")
	expectRefusal(t, r, recovery.Options{URLs: []string{other.URL + "/feed"}, NewKey: true}, "nothing shows that the log")
	expectRefusal(t, r, recovery.Options{URLs: []string{other.URL + "/v1/status"}, NewKey: true}, "it is not a feed")
	expectRefusal(t, r, recovery.Options{Files: []string{saved}}, "no copy has the last head of "+firstID)
	expectRefusal(t, r, recovery.Options{Backup: saved}, "name a sound backup")

	recovered(t, r, recovery.Options{URLs: mirror})
	expectListed(t, r, f.ID(), "a")
	addAndAwait(r, f)
	if news := expectContinues(t, r, seen); len(news) != 0 {
		t.Errorf("%d entries follow the recovery", len(news))
	}
	destroy(r)
	r.Must(os.RemoveAll(r.Config.State()))
	expectRefusal(t, r, recovery.Options{URLs: mirror, NewKey: true}, "--id")
	recovered(t, r, recovery.Options{URLs: mirror, NewKey: true, Relist: true, ID: firstID})
	expectListed(t, r, f.ID(), "a")
}

func TestRecoveryReplacesAFileThatIsNoLongerADatabase(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	f := addAndAwait(r, agentWith("agent", "a"))
	backup := backUp(t, r)
	r.Stop()
	junk := bytes.Repeat([]byte("junk"), 4096)
	for _, name := range []string{store.FileName, store.FileName + "-wal"} {
		r.Must(os.WriteFile(filepath.Join(r.Config.Data, name), junk, 0o600))
	}
	if _, err := tryRecovery(t.Context(), t, r, recovery.Options{}); err == nil || !strings.Contains(err.Error(), "name a sound backup") {
		t.Fatalf("without a backup, the recovery ends with %v", err)
	}
	result := recovered(t, r, recovery.Options{Backup: backup})
	expectListed(t, r, f.ID(), "a")
	if !bytes.Equal(must(os.ReadFile(filepath.Join(result.Replaced, store.FileName))), junk) {
		t.Error("the old file is not kept")
	}
}

func TestAnInterruptedRecoveryChangesNothing(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	f := addAndAwait(r, agentWith("agent", "a"))
	r.Stop()
	r.Must(os.Remove(filepath.Join(r.Config.State(), "key")))
	before := filesOf(r)
	for steps := int64(1); ; steps++ {
		ctx, interrupt := context.WithCancel(t.Context())
		var taken atomic.Int64
		_, err := tryRecovery(ctx, t, r, recovery.Options{NewKey: true, Progress: func(_, _ int64) {
			if taken.Add(1) == steps {
				interrupt()
			}
		}})
		if interrupt(); err == nil && steps > 3 {
			break
		}
		if !maps.Equal(before, filesOf(r)) {
			t.Fatalf("files have changed at step %d, which ends with %v", steps, err)
		}
	}
	r.Restart()
	expectListed(t, r, f.ID(), "a")
}

func TestARegistryStartsOnlyWithItsOwnDirectories(t *testing.T) {
	t.Parallel()
	r, other := nodetest.Start(t), nodetest.Start(t)
	with := func(data, state string) node.Config {
		c := r.Config
		c.Data, c.StateDir = data, state
		return c
	}
	expectStartFails(t, with(r.Config.Data, t.TempDir()), r.Env, "data directory "+r.Config.Data+" is in use by another process")
	expectStartFails(t, with(t.TempDir(), r.Config.State()), r.Env, "state directory "+r.Config.State()+" is in use by another process")
	if _, err := recovery.Run(t.Context(), recovery.Options{Data: r.Config.Data, State: r.Config.State()}); err == nil {
		t.Fatal("a running registry is recovered")
	}
	r.Stop()
	other.Stop()
	before := filesOf(r)
	expectStartFails(t, with(r.Config.Data, other.Config.State()), r.Env, "name the right state directory")
	expectStartFails(t, with(r.Config.Data, t.TempDir()), r.Env, "holds no key")
	expectStartFails(t, with(t.TempDir(), r.Config.State()), r.Env, "holds no database")
	if !maps.Equal(before, filesOf(r)) {
		t.Error("a refused start has changed files")
	}

	r.Must(os.WriteFile(filepath.Join(other.Config.State(), "version"), []byte("2\n"), 0o600))
	expectStartFails(t, other.Config, r.Env, `has format "2" and this program knows 1`)
	alter(t, r.Config.Data, `PRAGMA user_version = 2`)
	expectStartFails(t, r.Config, r.Env, "its schema is version 2 and this program knows 1")
	expectRefusal(t, r, recovery.Options{}, "run the newer release")
}
