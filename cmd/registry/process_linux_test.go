package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
)

// A served is `registry serve` as a process of its own, which can be started
// again on the same directories. Its methods fail the test on an error.
type served struct {
	t       *testing.T
	data    string
	command []string
	cmd     *exec.Cmd
	url     string
	client  feedhttp.Client // the operator's

	mu   sync.Mutex
	said strings.Builder
}

func newServed(t *testing.T, flags ...string) *served {
	s := &served{t: t, data: filepath.Join(t.TempDir(), "data")}
	s.command = slices.Concat([]string{"registry", "serve", "--listen", anyPort, "--data", s.data}, flags)
	t.Cleanup(func() {
		if s.end(syscall.SIGKILL); t.Failed() {
			t.Logf("the registry said:\n%.5000s", s.output())
		}
	})
	return s
}

func (s *served) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.Write(p)
}

func (s *served) output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.said.String()
}

func (s *served) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *served) spawn() {
	s.cmd = exec.Command(s.command[0], s.command[1:]...)
	s.cmd.Stderr, s.cmd.Env = s, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	s.must(s.cmd.Start())
}

// start spawns the process, and waits until it listens.
func (s *served) start() *served {
	earlier := len(s.output())
	s.spawn()
	var match []string
	if !nodetest.Eventually(func() bool { match = listeningOn.FindStringSubmatch(s.output()[earlier:]); return match != nil }) {
		s.t.Fatal("the registry does not start")
	}
	token, err := node.ReadLine(s.data, node.TokenFile)
	s.must(err)
	s.url, s.client.Token = "http://"+match[1], token
	return s
}

// end sends a signal, and expects the process to end by it and not to have failed before.
func (s *served) end(signal syscall.Signal) {
	if s.cmd == nil || s.cmd.Process == nil || s.cmd.ProcessState != nil {
		return
	}
	_ = s.cmd.Process.Signal(signal) // an earlier exit shows below
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() > 0 {
		s.t.Errorf("the registry ended with %v", err)
	}
}

func (s *served) subscribe(feeds ...resource.Subscription) {
	s.t.Helper()
	body, _ := json.Marshal(map[string]any{"feeds": feeds})
	s.must(s.client.Call(s.t.Context(), http.MethodPost, s.url+"/v1/feeds/batch", body, nil))
}

func (s *served) push(ctx context.Context, page *feed.Page) error {
	data, _ := page.MarshalJSON()
	_, err := s.client.Push(ctx, s.url, data)
	return err
}

func (s *served) status(f *feedtest.Feed) feedhttp.Status {
	status, err := s.client.Status(s.t.Context(), s.url, f.ID())
	s.must(err)
	return status
}

func (s *served) await(f *feedtest.Feed, met func(feedhttp.Status) bool) (status feedhttp.Status) {
	s.t.Helper()
	if !nodetest.Eventually(func() bool { status = s.status(f); return met(status) }) {
		s.t.Fatalf("the feed's status stays %+v, with the problem %+v", status, status.Problem)
	}
	return status
}

func (s *served) awaitTip(f *feedtest.Feed) feedhttp.Status {
	s.t.Helper()
	return s.await(f, func(status feedhttp.Status) bool {
		return status.EntryHash == f.Tip().Hash && status.MissingDocuments == 0
	})
}

// expectSound waits for these feeds, and calls both judges.
func (s *served) expectSound(follower *judge.Follower, feeds ...*feedtest.Feed) {
	s.t.Helper()
	for _, f := range feeds {
		s.awaitTip(f)
	}
	s.must(follower.Verdict(s.url, judge.Truth{Current: feeds}))
	s.audit()
}

func (s *served) audit() {
	s.t.Helper()
	if said, err := exec.Command("registry", "audit", "--data", s.data).CombinedOutput(); err != nil {
		s.t.Errorf("the audit: %v\n%s", err, said)
	}
}

// peakMiB returns the most memory that the process has had resident.
func (s *served) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	s.must(err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	s.must(err)
	return kib >> 10
}
