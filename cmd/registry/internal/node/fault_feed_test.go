package node_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/directory"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/web/api"
)

// announcing returns a feed of n announcements, of up to five capabilities.
func announcing(name string, n int) *feedtest.Feed {
	f := feedtest.New(name)
	announceMore(f, n)
	return f
}

func announceMore(f *feedtest.Feed, n int) {
	for range n {
		seq := f.Tip().Since() + 1
		nodetest.Announce(f, fmt.Sprint("skill-", seq%5), fmt.Sprint("as of entry ", seq))
	}
}

func rowOf(t *testing.T, r *nodetest.Registry, f *feedtest.Feed) *store.Feed {
	row, err := store.Read(t.Context(), r.DB, func(v *store.View) (*store.Feed, error) { return v.Subscribed(f.ID()) })
	r.Must(err)
	return row
}

func TestAgentThatLostItsLogIsForked(t *testing.T) {
	t.Parallel()
	r, follower, truth := nodetest.Start(t), new(judge.Follower), judge.Truth{}
	for _, length := range []int{1, 4, 5, 6, 9} {
		for _, way := range []string{"pulled", "pulled in short pages", "static", "pushed"} {
			old := announcing(fmt.Sprint(way, length), 5)
			r.Add(old)
			r.AwaitTip(old)
			reborn := old.Branch(0)
			for i := range length {
				nodetest.Announce(reborn, fmt.Sprint("other-", i), "")
			}
			switch way {
			case "pulled in short pages":
				reborn.SetPageSize(1)
			case "static":
				reborn.Tamper(func(p *feed.Page) { *p = *reborn.Page(feed.NoSeq, 0) })
			}
			if way != "pushed" {
				old.Intercept(reborn)
			} else if _, err := r.Push(reborn.Page(feed.NoSeq, 0)); nodetest.Code(err) != store.Forked {
				t.Errorf("pushing another history of %d entries: %v", length, err)
			}
			if status := r.Await(old.ID(), inState(store.Forked)); status.EntryHash != old.Tip().Hash || !strings.Contains(status.Problem.Message, "new key") {
				t.Errorf("%s, %d entries: %+v, %+v", way, length, status, status.Problem)
			}
			evidence, err := store.Read(t.Context(), r.DB, func(v *store.View) ([]store.Evidence, error) { return v.Evidence(old.ID(), 0, 10) })
			if err != nil || len(evidence) != 1 || !feed.Check(evidence[0].Proof, feed.Expected{FeedID: old.ID()}).OK {
				t.Errorf("%s, %d entries: the evidence is %v, %v", way, length, evidence, err)
			}
			truth.Past = append(truth.Past, old)
		}
	}
	expectSound(t, r, follower, truth)
}

func TestPushesAndPollsAtOnceApplyEachEntryOnce(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.PollInterval = 2 * time.Millisecond })
	f := announcing("raced", 1)
	r.Add(f)
	var clients sync.WaitGroup
	var appending sync.Mutex
	for range 4 {
		clients.Go(func() {
			for since := int64(feed.NoSeq); since < 99; {
				appending.Lock()
				announceMore(f, min(2, 100-len(f.Entries())))
				appending.Unlock()
				page := f.Page(since, 0)
				receipt, err := r.Push(page)
				if since = page.Head.Seq; err != nil || receipt.Seq < since {
					t.Errorf("pushing up to %d: %+v, %v", since, receipt, err)
					return
				}
			}
		})
	}
	clients.Wait()
	expectCurrent(t, r, f)
	expectVerified(t, r, 100)
}

func TestShorterPrefixIsLagAndNoFork(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), announcing("rewound", 6)
	r.Add(f)
	for _, c := range []struct {
		kept int
		code string
	}{{5, "lagging"}, {1, "lagging"}, {0, string(feed.HeadAbsentAfterPinned)}} {
		held := r.Await(f.ID(), func(s feedhttp.Status) bool { return s.EntryHash == f.Tip().Hash && s.Problem == nil })
		f.Intercept(f.Branch(c.kept))
		if status := r.Await(f.ID(), withProblem(c.code)); status.State == store.Forked || status.EntryHash != held.EntryHash {
			t.Errorf("with %d entries served: %+v", c.kept, status)
		}
		announceMore(f, 1)
		f.Intercept(nil)
	}
	expectCurrent(t, r, f)
}

func TestAnySinceGetsAHeadOrARefusal(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), announcing("since", 3)
	r.Add(f)
	r.AwaitTip(f)
	for path, id := range map[string]string{"/feed": r.Site.Log.Key().FeedID, "/v1/agents/" + f.ID() + "/feed": f.ID()} {
		for since, answered := range map[string]bool{
			"": true, "null": true, "-1": true, "0": true, "1000": true, "9007199254740991": true,
			"-2": false, "9007199254740992": false, "9223372036854775807": false, strings.Repeat("9", 400): false,
			"abc": false, "1.5": false, "1e3": false, "0x1": false, "NaN": false, " 1": false, "1;2": false,
		} {
			var page feed.Page
			err := r.Call(http.MethodGet, path+"?wait=1ms&since="+url.QueryEscape(since), nil, &page)
			if answered && (err != nil || page.Head == nil || page.Verify(id) != nil) || !answered && nodetest.Code(err) != "bad_parameter" {
				t.Errorf("%s?since=%.30s: head %v, error %v", path, since, page.Head, err)
			}
		}
		// A query that cannot be decoded must not pass for one without since.
		for _, query := range []string{"?since=%zz", "?since=1;2"} {
			if err := r.Call(http.MethodGet, path+query, nil, nil); nodetest.Code(err) != "bad_parameter" {
				t.Errorf("%s%s: %v", path, query, err)
			}
		}
	}
	expectCurrent(t, r, f)
}

// gzipped is a megabyte of white space. Members of a gzip stream may follow each other.
var gzipped = sync.OnceValue(func() []byte {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, _ = w.Write(bytes.Repeat([]byte(" "), 1<<20))
	_ = w.Close()
	return member.Bytes()
})

var gzipBomb http.HandlerFunc = func(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Encoding", "gzip")
	for err := error(nil); err == nil; {
		_, err = w.Write(gzipped())
	}
}

var slowDrip http.HandlerFunc = func(w http.ResponseWriter, r *http.Request) {
	for ; r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
		_, _ = io.WriteString(w, " ")
		_ = http.NewResponseController(w).Flush()
	}
}

// expectBackOff checks that a feed's next poll is put off as its failures, or its server, demand.
func expectBackOff(t *testing.T, r *nodetest.Registry, f *feedtest.Feed, failures int, wait time.Duration) {
	t.Helper()
	var row *store.Feed
	if !nodetest.Eventually(func() bool { row = rowOf(t, r, f); return row.Failures >= failures }) ||
		row.State != store.Failing || row.DueAt.Sub(row.CheckedAt) < wait {
		t.Errorf("%s after %d failures, and due again in %s; want %s", row.State, row.Failures, row.DueAt.Sub(row.CheckedAt), wait)
	}
}

func TestBadAnswersAreNamedAndBackedOffFrom(t *testing.T) {
	t.Parallel()
	const doubled = 85 * time.Millisecond // twice the poll interval, less jitter
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for code, c := range map[string]struct {
		server   http.Handler
		failures int
		wait     time.Duration
	}{
		"http_429":           {answering(429, "Retry-After", "3600"), 1, time.Hour},
		"http_503":           {answering(503, "Retry-After", inAnHour), 1, 30 * time.Minute},
		"http_410":           {answering(410), 2, doubled},
		"malformed_json":     {htmlPage, 2, doubled},
		"truncated":          {halfABody, 2, doubled},
		"timeout":            {slowDrip, 2, doubled},
		"too_large":          {gzipBomb, 1, doubled / 2},
		"too_many_redirects": {answering(302, "Location", "/feed"), 2, doubled},
	} {
		t.Run(code, func(t *testing.T) {
			r := nodetest.Start(t, func(r *nodetest.Registry) {
				if code == "timeout" {
					r.Config.FetchTimeout = 300 * time.Millisecond
				}
			})
			sick, healthy := announcing("sick", 2), announcing("healthy", 2)
			r.Add(sick)
			r.AwaitTip(sick)
			sick.Intercept(c.server)
			r.Add(healthy)
			r.AwaitTip(healthy)
			r.Await(sick.ID(), withProblem(code))
			expectBackOff(t, r, sick, c.failures, c.wait)
			sick.Intercept(nil)
			announceMore(sick, 1)
			r.Must(r.Call(http.MethodPost, "/v1/feeds/"+sick.ID()+"/poll", nil, nil))
			expectCurrent(t, r, sick, healthy)
		})
	}
}

func TestHeadFarAheadWithEmptyPagesIsBackedOffFrom(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), announcing("boastful", 2)
	r.Add(f)
	held := r.AwaitTip(f)
	var requests atomic.Int64
	far := f.Signer().Head(feed.Position{Seq: 1 << 40, Hash: feed.Digest(nil)}, "2027-01-01T00:00:00Z")
	f.Tamper(func(p *feed.Page) { requests.Add(1); *p = *feed.NewPage(f.ID(), p.Since, nil, far) })
	expectBackOff(t, r, f, 4, 350*time.Millisecond)
	// Each poll has a second try, and one may be under way.
	if asked, row := requests.Load(), rowOf(t, r, f); asked > 2*int64(row.Failures+1) || row.Problem.Code != "no_progress" ||
		row.Cursor.At.Hash != held.EntryHash || !row.Cursor.Complete() {
		t.Errorf("after %d requests: %+v", asked, row)
	}
	f.Tamper(nil)
	announceMore(f, 1)
	expectCurrent(t, r, f)
}

func TestStrangersURLsNeverReachADeniedListener(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	denied := httptest.NewUnstartedServer(announcing("denied", 1))
	denied.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	denied.Start()
	t.Cleanup(denied.Close)
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.Open = true })

	port := denied.Listener.Addr().(*net.TCPAddr).Port
	for _, host := range []string{"127.0.0.1", "[::ffff:127.0.0.1]", "user@127.0.0.1"} {
		body := fmt.Appendf(nil, `{"url": "http://%s:%d/feed"}`, host, port)
		if err := (feedhttp.Client{}).Call(t.Context(), http.MethodPost, r.URL+"/v1/feeds", body, nil); nodetest.Code(err) != "address_refused" {
			t.Errorf("submitting %s: %v", host, err)
		}
	}

	// The operator vouches for one origin, and not for where it sends us.
	redirected, documents, moving := announcing("redirected", 1), announcing("documents", 1), announcing("moving", 1)
	redirected.Intercept(answering(http.StatusFound, "Location", denied.URL+"/feed"))
	plain := documents.Branch(1)
	var documentAsked atomic.Bool
	documents.Intercept(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/feed" {
			plain.ServeHTTP(w, r)
			return
		}
		documentAsked.Store(true)
		http.Redirect(w, r, denied.URL+r.URL.Path, http.StatusFound)
	}))
	r.Add(redirected)
	r.Add(documents)
	nodetest.Locate(moving, denied.URL+"/feed")
	_, err := r.Push(moving.Page(feed.NoSeq, 0))
	r.Must(err)
	r.Await(redirected.ID(), withProblem("address_refused"))
	r.Await(moving.ID(), withProblem("address_refused"))
	if !nodetest.Eventually(func() bool { return documentAsked.Load() && rowOf(t, r, documents).DocumentFailures > 0 }) {
		t.Error("the document was never tried")
	}
	if n := connections.Load(); n > 0 {
		t.Errorf("the listener saw %d events", n)
	}
	expectSound(t, r, new(judge.Follower), judge.Truth{Current: []*feedtest.Feed{documents, moving}})
}

func TestAlteredPageIsRefusedWhole(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.PollInterval = time.Hour })
	f, other := announcing("altered", 1), announcing("other", 6)
	r.Add(f)
	held := r.AwaitTip(f)
	announceMore(f, 3)
	foreign := other.Page(feed.NoSeq, 0)
	alterations := map[string]func(*feed.Page){
		"head feed_id":      func(p *feed.Page) { p.Head.FeedID = other.ID() },
		"head seq":          func(p *feed.Page) { p.Head.Seq++ },
		"head entry_hash":   func(p *feed.Page) { p.Head.Hash = foreign.Head.Hash },
		"head generated_at": func(p *feed.Page) { p.Head.GeneratedAt = foreign.Head.GeneratedAt },
		"head signature":    func(p *feed.Page) { p.Head.Signature = foreign.Head.Signature },
	}
	for i := range 3 {
		for field, alter := range map[string]func(e, from *feed.Entry){
			"feed_id":    func(e, from *feed.Entry) { e.FeedID = from.FeedID },
			"seq":        func(e, from *feed.Entry) { e.Seq = from.Seq },
			"issued_at":  func(e, from *feed.Entry) { e.IssuedAt = from.IssuedAt },
			"payload":    func(e, from *feed.Entry) { e.Payload = from.Payload },
			"prev_hash":  func(e, from *feed.Entry) { e.PrevHash = from.PrevHash },
			"entry_hash": func(e, from *feed.Entry) { e.Hash = from.Hash },
			"signature":  func(e, from *feed.Entry) { e.Signature = from.Signature },
		} {
			alterations[fmt.Sprint("entry ", i, " ", field)] = func(p *feed.Page) { alter(&p.Entries[i], &foreign.Entries[5]) }
		}
	}
	pages := map[string][]byte{}
	for name, alter := range alterations {
		page := f.Page(0, 0)
		alter(page)
		pages[name], _ = page.MarshalJSON()
	}
	honest, _ := f.Page(0, 0).MarshalJSON()
	for _, version := range []string{feed.EntryVersion, feed.HeadVersion} {
		pages[version] = bytes.Replace(honest, []byte(version), []byte(version+"0"), 1)
	}
	for name, page := range pages {
		_, err := feedhttp.Client{}.Push(t.Context(), r.URL, page)
		refusal, _ := errors.AsType[*feedhttp.Problem](err)
		if refusal == nil || refusal.Status != http.StatusUnprocessableEntity {
			t.Fatalf("%s, pushed: %v", name, err)
		}
		f.Intercept(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { feedhttp.WriteJSON(w, page) }))
		polls := rowOf(t, r, f).Polls
		r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/poll", nil, nil))
		nodetest.Eventually(func() bool { return rowOf(t, r, f).Polls > polls })
		expectBackOff(t, r, f, 1, 0)
		if status := r.Status(f.ID()); status.EntryHash != held.EntryHash || *status.HeadSeq != 0 || status.Problem.Code != refusal.Code {
			t.Errorf("%s, pulled: %+v, %+v; pushed, it was %s", name, status, status.Problem, refusal.Code)
		}
	}
	expectVerified(t, r, 1)
	expectCurrent(t, r, f.Branch(1))
}

func TestReplaysAndJunkChangeNothing(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.PollInterval = time.Hour })
	f := announcing("replayed", 4)
	nodetest.Withdraw(f, "skill-0")
	r.Add(f)
	r.AwaitTip(f)
	held, before, logged := f.Branch(5), rowOf(t, r, f), r.Site.Log.Seq()
	announceMore(f, 3)

	cut := func(since int64, i int) *feed.Page {
		page := f.Page(since, 0)
		page.Entries = append(page.Entries[:i], page.Entries[i+1:]...)
		return page
	}
	forged := announcing("forger", 9).Page(feed.NoSeq, 0)
	forged.FeedID, forged.Head.FeedID = f.ID(), f.ID()
	for i := range forged.Entries {
		forged.Entries[i].FeedID = f.ID()
	}
	for name, c := range map[string]struct {
		page *feed.Page
		code string
	}{
		"the page before the withdrawal": {f.Branch(4).Page(feed.NoSeq, 0), ""},
		"the last page":                  {held.Page(2, 0), ""},
		"an old head alone":              {f.Branch(2).Page(1, 0), ""},
		"an empty feed":                  {f.Branch(0).Page(feed.NoSeq, 0), ""},
		"a new head alone":               {f.Page(7, 0), "gap"},
		"an old entry cut out":           {cut(feed.NoSeq, 2), "chain_break"},
		"a new entry cut out":            {cut(4, 1), "chain_break"},
		"the next entry cut out":         {cut(4, 0), "gap"},
		"another key's entries":          {forged, "entry_hash_mismatch"},
		"another key's head":             {feed.NewPage(f.ID(), 8, nil, forged.Head), "bad_signature"},
	} {
		if _, err := r.Push(c.page); nodetest.Code(err) != c.code {
			t.Errorf("%s: %v, want %q", name, err, c.code)
		}
		if after := rowOf(t, r, f); !reflect.DeepEqual(after, before) || r.Site.Log.Seq() != logged {
			t.Errorf("%s changed the feed from\n%+v to\n%+v", name, before, after)
		}
	}
	expectCurrent(t, r, held)
}

func TestAgentsTextStaysTextInQueriesHeadersAndLogs(t *testing.T) {
	t.Parallel()
	const (
		name = `<script>"'); DROP TABLE offers; -- %_* OR NEAR(a b) & x=y`
		text = name + "\r\nX-Injected: 1\r\nlevel=ERROR msg=forged \x1b[2J\u009b\u202e"
	)
	var log bytes.Buffer // the handler locks it
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Env.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	f, bystander := feedtest.New("hostile"), announcing("bystander", 1)
	nodetest.Announce(f, name, text)
	f.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: "second", Interface: new(text), FactsHash: "sha256:aa"})
	f.Append(map[string]string{"type": "agent/" + text})
	r.Add(f)
	r.Add(bystander)
	expectCurrent(t, r, f, bystander)

	for query, want := range map[string]int64{"capability=" + url.QueryEscape(name): 1, "interface=" + url.QueryEscape(text): 1, "capability=%25": 0} {
		var list api.List[directory.Item]
		if r.Must(r.Call(http.MethodGet, "/v1/agents?"+query, nil, &list)); list.Total != want {
			t.Errorf("%s finds %d agents, want %d", query, list.Total, want)
		}
	}
	f.Tamper(func(p *feed.Page) { p.Version = text })
	r.Await(f.ID(), withProblem(string(feed.UnknownVersion)))
	for _, path := range []string{"/v1/agents/" + f.ID(), "/v1/feeds/" + f.ID(), "/v1/agents/" + f.ID() + "/feed", "/v1/agents/" + url.PathEscape(text)} {
		response, err := http.Get(r.URL + path)
		r.Must(err)
		response.Body.Close()
		if h := response.Header; h.Get("X-Injected") != "" || !strings.Contains(h.Get("Content-Type"), "json") || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%.40s has the headers %v", path, h)
		}
	}
	r.Stop()
	if said := log.String(); !strings.Contains(said, f.ID()) || strings.Contains(said, "\nlevel=") || strings.ContainsAny(said, "\r\x1b\u009b\u202e") {
		t.Errorf("the log is %q", said)
	}
}
