package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

var kills = flag.Int("kills", 4, "how often to kill the registry under ingest")

func changeSomething(f *feedtest.Feed) {
	if name := fmt.Sprint("skill-", rand.IntN(3)); rand.IntN(5) < 2 {
		nodetest.Withdraw(f, name)
	} else {
		nodetest.Announce(f, name, fmt.Sprint("after entry ", f.Tip().Since()))
	}
}

// followUntilGone reads the log live until a request fails.
func followUntilGone(ctx context.Context, t *testing.T, follower *judge.Follower, url string) {
	var err error
	for err == nil {
		_, err = follower.Read(ctx, url, "&wait=10s")
	}
	if !errors.Is(err, judge.ErrNoAnswer) {
		t.Error(err)
	}
}

func TestKilledRegistryLosesNothing(t *testing.T) {
	t.Parallel()
	const pulled, pushing = 8, 4
	var (
		s            = newServed(t, "--poll-interval=10ms").start()
		follower     = new(judge.Follower)
		feeds        []*feedtest.Feed
		acknowledged [pushing]int64
	)
	for i := range pushing + pulled {
		f := feedtest.New(fmt.Sprint("killed ", i))
		want := resource.Subscription{FeedID: f.ID()}
		if i < pushing {
			acknowledged[i] = feed.NoSeq
		} else {
			want.URL = f.Serve(t)
		}
		s.subscribe(want)
		feeds = append(feeds, f)
	}
	for kill := 0; kill < *kills && !t.Failed(); kill++ {
		ctx, stop := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		before := follower.Head()
		clients.Go(func() { followUntilGone(ctx, t, follower, s.url) })
		for i, f := range feeds {
			clients.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					if changeSomething(f); i >= pushing {
						continue
					}
					if s.push(ctx, f.Page(acknowledged[i], 0)) != nil {
						return
					}
					acknowledged[i] = f.Tip().Seq
				}
			})
		}
		if !nodetest.Eventually(func() bool { return follower.Head() > before+5 }) {
			t.Error("the log does not grow")
		}
		time.Sleep(rand.N(50 * time.Millisecond))
		s.end(syscall.SIGKILL)
		stop()
		clients.Wait()
		if kill%4 == 3 { // and once more, while it recovers
			s.spawn()
			time.Sleep(rand.N(80 * time.Millisecond))
			s.end(syscall.SIGKILL)
		}
		s.start()
		for i, seq := range acknowledged {
			if held := s.status(feeds[i]).Seq; seq >= 0 && (held == nil || *held < seq) {
				t.Fatalf("kill %d lost entry %d of %s, which was acknowledged", kill+1, seq, feeds[i].ID())
			}
		}
	}
	var entries int64
	for i, f := range feeds {
		if entries += f.Tip().Since() + 1; i < pushing {
			s.must(s.push(t.Context(), f.Page(acknowledged[i], 0)))
			var receipt feedhttp.Receipt
			page, _ := f.Page(f.Tip().Seq, 0).MarshalJSON()
			s.must(s.client.Call(t.Context(), http.MethodPost, s.url+"/v1/push", page, &receipt))
			for _, digest := range receipt.MissingDocuments {
				s.must(nodetest.PutDocument(t.Context(), s.client, s.url, f.Document(digest)))
			}
		}
	}
	s.expectSound(follower, feeds...)
	var summary api.Summary
	if s.must(s.client.Call(t.Context(), http.MethodGet, s.url+"/v1/status", nil, &summary)); summary.EntriesVerified != entries {
		t.Errorf("%d entries have been applied, of %d", summary.EntriesVerified, entries)
	}
	t.Logf("%d kills under ingest and %d at start-up; %d agents' entries, and %d of ours", *kills, *kills/4, entries, follower.Head()+1)
}

// The steps of a head, in the order in which they must come.
const (
	inWAL = iota + 1
	walSynced
	inMark
	markSynced
)

// Killing a process spares what the kernel has not yet written, so only a trace can show the syncs.
func TestHeadIsSyncedAndMarkedBeforeItIsServed(t *testing.T) {
	t.Parallel()
	if said, err := exec.Command("strace", "-o", os.DevNull, "true").CombinedOutput(); errors.Is(err, exec.ErrNotFound) && os.Getenv("VERIFEED_REQUIRE_PEERS") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("strace cannot trace here: %v %s", err, said)
	}
	const pushes = 20
	s, traceFile := newServed(t), filepath.Join(t.TempDir(), "trace")
	s.command = append([]string{"strace", "-Dfy", "-s9000", "-o", traceFile, "-e", "trace=write,pwrite64,fsync,fdatasync"}, s.command...)
	s.start()
	f, follower := feedtest.New("traced"), new(judge.Follower)
	s.subscribe(resource.Subscription{FeedID: f.ID()})
	var following sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	following.Go(func() { followUntilGone(ctx, t, follower, s.url) })
	for seq := range int64(pushes) {
		nodetest.Announce(f, fmt.Sprint(seq), "")
		s.must(s.push(ctx, f.Page(seq-1, 0)))
		nodetest.Eventually(func() bool { return follower.Head() == seq })
	}
	stop()
	following.Wait()
	s.end(syscall.SIGTERM)
	trace, err := os.ReadFile(traceFile)
	s.must(err)

	// Each push made one entry of ours, so its receipt has that entry's seq.
	ours := regexp.MustCompile(`log (did:key:\w+)`).FindStringSubmatch(s.output())[1]
	heads := regexp.MustCompile(`"feed_id":"` + ours + `","generated_at":"[^"]*","seq":(\d+)|\{"seq":(\d+),"missing_documents"`)
	call := regexp.MustCompile(`^(\d+) +(?:(\w+)\(\d+<([^>]*)>|<\.\.\. (\w+) resumed)`)
	steps, syncing, sent := map[string]int{}, map[string]string{}, 0
	for line := range strings.Lines(strings.ReplaceAll(string(trace), `\"`, `"`)) {
		parts := call.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		thread, name, file := parts[1], parts[2]+parts[4], filepath.Base(parts[3])
		if strings.HasSuffix(name, "sync") {
			if parts[3] != "" {
				syncing[thread] = file
			}
			written := map[string]int{"registry.db-wal": inWAL, "mark": inMark}[syncing[thread]]
			for seq, step := range steps {
				if step == written && strings.HasSuffix(line, "= 0\n") {
					steps[seq]++
				}
			}
			continue
		}
		for _, head := range heads.FindAllStringSubmatch(line, -1) {
			switch seq := head[1] + head[2]; {
			case file == "registry.db-wal":
				steps[seq] = max(steps[seq], inWAL)
			case file == "mark":
				if steps[seq] != walSynced {
					t.Errorf("head %s was marked at step %d, before its commit was synced", seq, steps[seq])
				}
				steps[seq] = inMark
			case strings.HasPrefix(file, "socket:"):
				if sent++; steps[seq] != markSynced {
					t.Errorf("head %s, or its receipt, was sent at step %d, before its mark was synced", seq, steps[seq])
				}
			}
		}
	}
	if sent < 2*pushes {
		t.Errorf("the trace shows %d heads and receipts sent, want %d", sent, 2*pushes)
	}
}

func TestKilledRecoveryCanBeRunAgain(t *testing.T) {
	t.Parallel()
	s, f := newServed(t, "--poll-interval=10ms").start(), feedtest.New("recovered")
	nodetest.Announce(f, "kept", "Stays")
	nodetest.Announce(f, "withdrawn", "Goes")
	s.subscribe(resource.Subscription{FeedID: f.ID(), URL: f.Serve(t)})
	s.awaitTip(f)
	backup := filepath.Join(t.TempDir(), "backup.db")
	s.must(exec.Command("registry", "backup", backup, "--data", s.data).Run())
	nodetest.Withdraw(f, "withdrawn")
	follower, took := new(judge.Follower), time.Second
	for kill := 0; kill < *kills && !t.Failed(); kill++ {
		s.expectSound(follower, f)
		s.end(syscall.SIGTERM)
		// The database in use supplies the tail of the first log. Later ones lose their keys.
		command := []string{"recover", "--data", s.data, "--backup", backup}
		if kill >= *kills/2 {
			s.must(os.Remove(filepath.Join(s.data+"-state", "key")))
			command, follower = []string{"recover", "--data", s.data, "--new-key"}, new(judge.Follower)
		}
		doomed := exec.Command("registry", command...)
		s.must(doomed.Start())
		time.Sleep(rand.N(took))
		_ = doomed.Process.Kill() // it may have finished
		_ = doomed.Wait()
		began := time.Now()
		if said, err := exec.Command("registry", command...).CombinedOutput(); err != nil {
			t.Fatalf("after kill %d: %v\n%s", kill+1, err, said)
		}
		took = time.Since(began)
		s.start().await(f, func(status feedhttp.Status) bool { return status.EntryHash == f.Tip().Hash && status.Problem == nil })
	}
	s.expectSound(follower, f)
}
