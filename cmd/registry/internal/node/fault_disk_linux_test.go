package node_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedtest"
)

func TestFullDiskPausesWorkUntilItIsFreed(t *testing.T) {
	t.Parallel()
	const size = 8 << 20
	mount := t.TempDir()
	if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size=8m"); err != nil {
		t.Skipf("a full disk needs a tmpfs, which this process may not mount: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(mount, syscall.MNT_DETACH) })
	r := nodetest.Start(t, expectingErrors, func(r *nodetest.Registry) { r.Config.Data = filepath.Join(mount, "data") })
	f, follower := announcing("crowded out", 2), new(judge.Follower)
	r.Add(f)
	r.AwaitTip(f)

	// What is left has room for a small write, and not for the one that waits.
	ballast := filepath.Join(mount, "ballast")
	f.Intercept(answering(http.StatusTooManyRequests, "Retry-After", "3600"))
	r.Await(f.ID(), withProblem("http_429"))
	if err := os.WriteFile(ballast, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	info, err := os.Stat(ballast)
	r.Must(err)
	r.Must(os.Truncate(ballast, info.Size()-48<<10))
	announceMore(f, 30)
	f.Intercept(nil)
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/poll", nil, nil))
	awaitReadiness(t, r, "unavailable")
	for end := time.Now().Add(2500 * time.Millisecond); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if err := r.Call(http.MethodGet, "/readyz", nil, nil); err == nil {
			t.Fatal("the registry says that it is ready, and has not stored what waits")
		}
	}
	if _, err := r.Push(f.Page(feed.NoSeq, 0)); nodetest.Code(err) != "unavailable" {
		t.Errorf("a push got %v", err)
	}
	readOnce(t, r, follower)

	r.Must(os.Remove(ballast))
	awaitReadiness(t, r, "")
	r.AwaitTip(f)
	expectSound(t, r, follower, judge.Truth{Current: []*feedtest.Feed{f}})
	expectVerified(t, r, 32)
}
