package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

// BenchmarkPushToSubscriber times a change from the start of its push to an
// idle registry until a waiting subscriber has the line that tells of it.
func BenchmarkPushToSubscriber(b *testing.B) {
	for _, kind := range []string{"pull", "long-poll", "stream", "webhook", "last-of-1000-webhooks", "follow", "capabilities"} {
		b.Run(kind, func(b *testing.B) {
			dir := b.TempDir()
			serve := exec.CommandContext(b.Context(), "registry", "serve", "--data", filepath.Join(dir, "data"), "--listen", anyPort, "--open", "--rate-limit", "100000",
				"--allow-network", "127.0.0.1/32", "--webhooks-per-address", "1000", "--webhooks-per-domain", "1000")
			_, url, _ := strings.Cut(lineWith(b, linesOf(b, serve, serve.StderrPipe), "listening on "), "listening on ")

			next := subscribeBy(b, kind, url, dir)

			agent, since := feedtest.New("agent"), int64(feed.NoSeq)
			located, _ := capability.Locate("")
			announced, _ := capability.Announce("add", "a2a", "sha256:"+strings.Repeat("a", 64))
			change := func(payload any) time.Duration {
				agent.Append(payload)
				page, _ := agent.Page(since, 0).MarshalJSON()
				began := time.Now()
				if _, err := (feedhttp.Client{}).Push(b.Context(), url, page); err != nil {
					b.Fatal(err)
				}
				lineWith(b, next(), agent.ID())
				since = agent.Tip().Seq
				return time.Since(began)
			}
			agent.Append(located)
			change(announced)
			var times []time.Duration
			for b.Loop() {
				// Each of these replaces the record, and makes one event.
				announced, _ = capability.Announce("add", agent.Tip().Hash, announced.FactsHash)
				times = append(times, change(announced))
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// subscribeBy starts a kind of subscriber. Its result is called after each push, for the lines that tell of it.
func subscribeBy(b *testing.B, kind, url, dir string) func() *bufio.Scanner {
	pages, since := make(chan []byte, 1), int64(feed.NoSeq)
	pull := func(wait time.Duration) error {
		body, _, err := feedhttp.Client{}.OpenPage(b.Context(), url+"/feed", feedhttp.Query{Since: since, Wait: wait})
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		since += int64(bytes.Count(data, []byte(`"prev_hash"`)))
		pages <- data
		return err
	}
	nextPage := func() *bufio.Scanner { return bufio.NewScanner(bytes.NewReader(<-pages)) }
	var lines *bufio.Scanner
	switch kind {
	case "pull": // made as soon as the push is answered: a real puller adds its own interval
		return func() *bufio.Scanner {
			if err := pull(0); err != nil {
				b.Fatal(err)
			}
			return nextPage()
		}
	case "long-poll":
		go func() {
			defer close(pages)
			for pull(feedhttp.MaxWait) == nil {
			}
		}()
		return nextPage
	case "webhook", "last-of-1000-webhooks":
		webhooks, taken := int64(1), new(atomic.Int64)
		if kind != "webhook" {
			webhooks = 1000
		}
		receiver := httptest.NewServer(nodetest.Receiver(func(page []byte) {
			if taken.Add(1)%webhooks == 0 {
				pages <- page
			}
		}))
		b.Cleanup(receiver.Close)
		for i := range webhooks {
			want := fmt.Appendf(nil, `{"url":"%s/%d"}`, receiver.URL, i)
			if err := (feedhttp.Client{}).Call(b.Context(), http.MethodPost, url+"/v1/webhooks", want, nil); err != nil {
				b.Fatal(err)
			}
		}
		return nextPage
	case "stream":
		resp, err := feedhttp.Client{}.Do(b.Context(), http.MethodGet, url+"/feed/stream", nil, nil)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { resp.Body.Close() })
		lines = bufio.NewScanner(resp.Body)
	default:
		follow := exec.CommandContext(b.Context(), "registry", "follow", url+"/feed", "--cursor", filepath.Join(dir, "cursor"))
		if kind == "capabilities" {
			follow.Args = append(follow.Args, "--capabilities")
		}
		lines = linesOf(b, follow, follow.StdoutPipe)
	}
	return func() *bufio.Scanner { return lines }
}

// linesOf starts a command that the benchmark's end will kill, and reads one of its pipes.
func linesOf(b *testing.B, cmd *exec.Cmd, pipe func() (io.ReadCloser, error)) *bufio.Scanner {
	out, err := pipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	return bufio.NewScanner(out)
}

func lineWith(b *testing.B, lines *bufio.Scanner, text string) string {
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) {
			return lines.Text()
		}
	}
	b.Fatalf("no line holds %q: %v", text, lines.Err())
	return ""
}
