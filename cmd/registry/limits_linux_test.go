package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/directory"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

var heavy = flag.Bool("heavy", false, "run the limits at full size, and hold them to their times and to 512 MiB")

// sized picks between a size for every run and one for -heavy.
func sized(light, full int) int {
	if *heavy {
		return full
	}
	return light
}

// startLimited returns a registry whose peak memory is checked under -heavy.
func startLimited(t *testing.T, flags ...string) *served {
	if !*heavy {
		t.Parallel()
	}
	s := newServed(t, flags...).start()
	t.Cleanup(func() {
		peak := s.peakMiB()
		if t.Logf("peak resident memory: %d MiB", peak); *heavy && peak > 512 {
			t.Error("that is over 512 MiB")
		}
	})
	return s
}

// quickly holds a step to a second under -heavy.
func quickly(t *testing.T, what string, step func()) {
	t.Helper()
	start := time.Now()
	step()
	took := time.Since(start)
	if t.Logf("%s: %s", what, took.Round(time.Millisecond)); *heavy && took > time.Second {
		t.Error("that is over a second")
	}
}

// spaces is endless white space.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for n := copy(p, " "); n < len(p); {
		n += copy(p[n:], p[:n])
	}
	return len(p), nil
}

func paddedTo(size int64, data []byte) io.Reader {
	return io.LimitReader(io.MultiReader(bytes.NewReader(data), spaces{}), size)
}

func wholeFeed(f *feedtest.Feed) []byte {
	page, _ := f.Page(feed.NoSeq, 0).MarshalJSON()
	return page
}

// send returns the code of the answer to a body whose length is not declared.
func (s *served) send(method, path string, body io.Reader) string {
	response, err := s.client.Do(s.t.Context(), method, s.url+path, nil, body)
	if err == nil {
		response.Body.Close()
	}
	return nodetest.Code(err)
}

func offer(name, iface, digest string) capability.Announced {
	return capability.Announced{Type: capability.TypeAnnounced, Capability: name, Interface: &iface, FactsHash: digest}
}

func (s *served) record(f *feedtest.Feed) *registry.Record {
	var item directory.Item
	s.must(s.client.Call(s.t.Context(), http.MethodGet, s.url+"/v1/agents/"+f.ID(), nil, &item))
	record, err := registry.ParseRecord(item.Record)
	s.must(err)
	return record
}

const (
	farOver   = 1 << 30
	halfAPush = "POST /v1/push HTTP/1.1\r\nHost: registry\r\nContent-Length: 100\r\n\r\n{"
)

func TestLimitsOnSize(t *testing.T) {
	s := startLimited(t, "--poll-interval=1h")
	expect := func(what, code string, try func() string) {
		t.Helper()
		check := func() {
			if got := try(); got != code {
				t.Errorf("%s: got %q, want %q", what, got, code)
			}
		}
		if code == "" {
			check()
		} else {
			quickly(t, what, check)
		}
	}
	for _, c := range []struct {
		size     int64
		declared bool
		code     string
	}{{feed.MaxPageSize, true, ""}, {feed.MaxPageSize + 1, false, "too_large"}, {farOver, true, "too_large"}, {farOver, false, "too_large"}} {
		f := feedtest.New(fmt.Sprint(c))
		f.Append(offer("padded", "a2a", "sha256:aa"))
		f.Intercept(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if c.declared {
				w.Header().Set("Content-Length", fmt.Sprint(c.size))
			}
			_, _ = io.Copy(w, paddedTo(c.size, wholeFeed(f)))
		}))
		expect(fmt.Sprintf("a pulled page of %d bytes, declared: %t", c.size, c.declared), c.code, func() string {
			s.subscribe(resource.Subscription{FeedID: f.ID(), URL: f.Serve(t)})
			if status := s.await(f, func(status feedhttp.Status) bool { return status.State != "new" }); status.Problem != nil {
				return status.Problem.Code
			}
			return ""
		})
	}

	f := feedtest.New("at the limits")
	document := f.AddDocument(map[string]string{"description": strings.Repeat("d", feedhttp.MaxDocumentSize-len(`{"description":""}`))})
	f.Append(offer("described", "a2a", document))
	f.Append(map[string]string{"type": "agent/large", "text": strings.Repeat("x", feed.MaxEntrySize-600) + "@"})
	var nested any = "@@"
	for range feed.MaxDepth - 2 {
		nested = []any{nested}
	}
	f.Append(map[string]any{"type": "agent/deep", "nested": nested})
	page := wholeFeed(f)
	push := func(body io.Reader) func() string {
		return func() string { return s.send(http.MethodPost, "/v1/push", body) }
	}
	replaced := func(old, new string) io.Reader { return strings.NewReader(strings.Replace(string(page), old, new, 1)) }
	// A client that goes on sending may, on a busy machine, be cut off before it reads the refusal.
	over := int64(sized(1, farOver))
	expect("a push over its limit", "too_large", push(paddedTo(feedhttp.MaxPushSize+over, page)))
	expect("an entry of 7 MiB", "too_large", push(replaced(`x@`, strings.Repeat("x", 7<<20))))
	expect("a depth of 65", "too_deep", push(replaced(`"@@"`, "[]")))
	expect("a depth of 100,000", "too_deep", push(replaced(`"@@"`, strings.Repeat("[", 1e5)+strings.Repeat("]", 1e5))))
	expect("a push, an entry and a depth at their limits", "", push(paddedTo(feedhttp.MaxPushSize, page)))
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.must(err)
	defer conn.Close()
	_, _ = io.WriteString(conn, halfAPush)
	s.must(conn.(*net.TCPConn).CloseWrite())
	if answer, _ := io.ReadAll(conn); !bytes.Contains(answer, []byte("incomplete_body")) {
		t.Errorf("half a push got %q", answer)
	}
	for _, c := range []struct {
		size int64
		code string
	}{{feedhttp.MaxDocumentSize + over, "too_large"}, {feedhttp.MaxDocumentSize, ""}} {
		expect(fmt.Sprintf("a document of %d bytes", c.size), c.code, func() string {
			return s.send(http.MethodPut, "/v1/documents/"+strings.TrimPrefix(document, "sha256:"), paddedTo(c.size, f.Document(document)))
		})
	}
	if kept := utf8.RuneCountInString(s.record(f).Description); kept != capability.MaxDescription {
		t.Errorf("the record keeps %d characters of a long description", kept)
	}
	s.audit()
}

func TestLimitsOnCapabilities(t *testing.T) {
	s := startLimited(t, "--poll-interval=1h")
	// Under -heavy this is about the largest record: each character takes four bytes, or six.
	f := feedtest.New("largest")
	document := f.AddDocument(map[string]string{"description": strings.Repeat("𝒹", sized(1, capability.MaxDescription))})
	for i := range capability.MaxCapabilities {
		name, iface := fmt.Sprintf("%03d", i), "a2a"
		if *heavy || i == 0 {
			name, iface = name+strings.Repeat("𝓃", 253), strings.Repeat("\x01", 2048)
		}
		f.Append(offer(name, iface, document))
	}
	s.subscribe(resource.Subscription{FeedID: f.ID(), URL: f.Serve(t)})
	s.awaitTip(f)
	if said, err := exec.Command("registry", "follow", s.url+"/feed", "--once", "--capabilities").Output(); err != nil ||
		bytes.Count(said, []byte("\n")) < capability.MaxCapabilities {
		t.Errorf("following the record: %v\n%.500s", err, said)
	}

	greedy := feedtest.New("greedy")
	for _, payload := range []capability.Announced{
		offer(strings.Repeat("n", 257), "a2a", document), offer(strings.Repeat("n", 200_000), "a2a", document),
		offer("i", strings.Repeat("i", 2049), document), offer("i", strings.Repeat("i", 200_000), document),
	} {
		greedy.Append(payload)
	}
	over := sized(1, 4000)
	for i := range capability.MaxCapabilities + over {
		greedy.Append(offer(fmt.Sprint(i), "a2a", "sha256:aa"))
	}
	data := wholeFeed(greedy)
	quickly(t, fmt.Sprint("long names and interfaces, and ", over, " capabilities too many"), func() {
		_, err := s.client.Push(t.Context(), s.url, data)
		s.must(err)
	})
	if status := s.awaitTip(greedy); status.Skipped != int64(4+over) || !strings.Contains(status.Skips[len(status.Skips)-1].Cause, "limit") {
		t.Errorf("%d entries were skipped: %+v", status.Skipped, status.Skips)
	}
	for _, agent := range []*feedtest.Feed{f, greedy} {
		if listed := len(s.record(agent).Skills); listed != capability.MaxCapabilities {
			t.Errorf("%d capabilities are listed", listed)
		}
	}
	for limit, want := range map[int]int{0: feedhttp.DefaultLimit, 1: 1, feedhttp.MaxLimit: min(9000, len(greedy.Entries())), 1e9: 0} {
		page, err := s.client.Pull(t.Context(), feedhttp.RelayURL(s.url, greedy.ID()), feedhttp.Query{Since: feed.NoSeq, Limit: limit})
		if want == 0 && nodetest.Code(err) != "bad_parameter" || want > 0 && (err != nil || len(page.Entries) < want || len(page.Entries) > max(want, limit)) {
			t.Errorf("a page with the limit %d: %v", limit, err)
		}
	}
	s.audit()
}

func TestHugePagesAtOnceAllGetThrough(t *testing.T) {
	s := startLimited(t)
	feeds, size := make([]*feedtest.Feed, sized(3, 20)), sized(9, 60)<<20
	var wanted []resource.Subscription
	for i := range feeds {
		f, text := feedtest.New(fmt.Sprint("huge ", i)), strings.Repeat("x", 200<<10)
		if *heavy && i%5 == 0 {
			text = "" // small entries cost the most memory
		}
		for total := 0; total < size; {
			e := f.Append(map[string]string{"type": capability.TypeAnnounced, "capability": "huge", "interface": "a2a", "facts_hash": "sha256:aa", "text": text})
			total += len(e.AppendJSON(nil))
		}
		page := wholeFeed(f)
		f.Intercept(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { feedhttp.WriteJSON(w, page) }))
		feeds[i], wanted = f, append(wanted, resource.Subscription{FeedID: f.ID(), URL: f.Serve(t)})
	}
	start := time.Now()
	s.subscribe(wanted...)
	// They come in any order, so patience is for each next one.
	for left := slices.Clone(feeds); len(left) > 0; {
		if n := len(left); !nodetest.Eventually(func() bool {
			left = slices.DeleteFunc(left, func(f *feedtest.Feed) bool { return s.status(f).EntryHash == f.Tip().Hash })
			return len(left) < n
		}) {
			t.Fatalf("%d feeds do not get through; one is %+v", n, s.status(left[0]).Problem)
		}
	}
	t.Logf("%d pages of %d MiB: %s", len(feeds), size>>20, time.Since(start).Round(time.Millisecond))
	s.expectSound(new(judge.Follower), feeds...)
}

func TestStalledFeedsDoNotHoldUpAHealthyOne(t *testing.T) {
	const hostJobs = 32
	s := startLimited(t, "--poll-interval=50ms", "--fetch-timeout=1h")
	var stalled atomic.Int64
	ctx, release := context.WithCancel(t.Context())
	stall := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stalled.Add(1); <-ctx.Done() })
	host := func() string {
		server := httptest.NewServer(stall)
		t.Cleanup(server.Close)
		return server.URL
	}
	defer release()
	// So many have a host each, and as many again share one.
	n, hub := sized(100, 1000), host()
	var wanted []resource.Subscription
	for i := range n {
		wanted = append(wanted,
			resource.Subscription{FeedID: feedtest.New(fmt.Sprint("stalled ", i)).ID(), URL: host()},
			resource.Subscription{FeedID: feedtest.New(fmt.Sprint("on a hub ", i)).ID(), URL: fmt.Sprint(hub, "/", i)})
	}
	s.subscribe(wanted...)
	if !nodetest.Eventually(func() bool { return stalled.Load() >= int64(n+hostJobs) }) {
		t.Fatalf("only %d feeds are being polled", stalled.Load())
	}
	healthy := feedtest.New("healthy")
	s.subscribe(resource.Subscription{FeedID: healthy.ID(), URL: healthy.Serve(t)})
	var times []time.Duration
	for i := range sized(2, 20) {
		start := time.Now()
		nodetest.Announce(healthy, "prompt", fmt.Sprint(i))
		s.awaitTip(healthy)
		times = append(times, time.Since(start))
	}
	if t.Logf("slowest of %d events: %s", len(times), slices.Max(times)); *heavy && slices.Max(times) > time.Second {
		t.Error("that is over a second")
	}
	if stalled.Load() != int64(n+hostJobs) {
		t.Errorf("%d requests have been made, want one for each host and %d for the hub", stalled.Load(), hostJobs)
	}
	s.expectSound(new(judge.Follower), healthy)
}

func TestSlowClientsAreCutOff(t *testing.T) {
	if !*heavy {
		t.Skip("this waits out the server's timeouts; run it with -heavy")
	}
	s := newServed(t).start()
	for name, c := range map[string]struct {
		request string
		within  time.Duration
		answer  string
	}{
		"header": {"GET /feed HTTP/1.1\r\nHost: ", 10 * time.Second, ""},
		"body":   {halfAPush, time.Minute, "HTTP/1.1 400"},
		"idle":   {"GET /healthz HTTP/1.1\r\nHost: registry\r\n\r\n", 2 * time.Minute, "HTTP/1.1 200"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(c.within + 5*time.Second))
			_, _ = io.WriteString(conn, c.request)
			if answer, err := io.ReadAll(conn); err != nil || !bytes.HasPrefix(answer, []byte(c.answer)) {
				t.Errorf("within %s: %.40q, %v", c.within, answer, err)
			}
		})
	}
}
