package main

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

// BenchmarkPushToSubscriber times a change from the start of its push to an
// idle registry until a waiting subscriber has the line that tells of it.
func BenchmarkPushToSubscriber(b *testing.B) {
	for _, kind := range []string{"stream", "follow", "capabilities"} {
		b.Run(kind, func(b *testing.B) {
			dir := b.TempDir()
			serve := exec.CommandContext(b.Context(), "registry", "serve", "--data", filepath.Join(dir, "data"), "--listen", anyPort, "--open", "--rate-limit", "100000")
			_, url, _ := strings.Cut(lineWith(b, linesOf(b, serve, serve.StderrPipe), "listening on "), "listening on ")

			var lines *bufio.Scanner
			if kind == "stream" {
				resp, err := feedhttp.Client{}.Do(b.Context(), http.MethodGet, url+"/feed/stream", nil, nil)
				if err != nil {
					b.Fatal(err)
				}
				defer resp.Body.Close()
				lines = bufio.NewScanner(resp.Body)
			} else {
				follow := exec.CommandContext(b.Context(), "registry", "follow", url+"/feed", "--cursor", filepath.Join(dir, "cursor"))
				if kind == "capabilities" {
					follow.Args = append(follow.Args, "--capabilities")
				}
				lines = linesOf(b, follow, follow.StdoutPipe)
			}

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
				lineWith(b, lines, agent.ID())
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
