package node_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/judge"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/internal/durable"
	"verifeed/internal/store"
	"verifeed/web"
	"verifeed/web/api"
)

func TestEveryFileIsPrivate(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), announcing("private", 1)
	r.Add(f)
	r.AwaitTip(f)
	r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: "blocked.test"}, nil))
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	var names []string
	for _, dir := range []string{r.Config.Data, r.Config.State()} {
		r.Must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if names = append(names, filepath.Base(path)); err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
			return err
		}))
	}
	for _, name := range []string{"key", "mark", "blocks", "admin.token", store.FileName + "-wal"} {
		if !strings.Contains(strings.Join(names, " "), name) {
			t.Errorf("no %s among %v", name, names)
		}
	}
}

func TestSupersededRecordsExpire(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	r := nodetest.Start(t, func(r *nodetest.Registry) {
		r.Env.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	f := feedtest.New("superseded")
	r.Add(f)
	var records []string // superseded 31 days ago, 29 days ago, and not at all
	for _, days := range []time.Duration{0, 0, 2} {
		ahead.Store(int64(days * 24 * time.Hour))
		f.Append(map[string]string{"type": "agent/capability-announced", "capability": fmt.Sprint(len(records)), "interface": "a2a", "facts_hash": "sha256:aa"})
		r.AwaitTip(f)
		_, listed := r.Log()
		records = append(records, "/documents/"+strings.TrimPrefix(listed[f.ID()].FactsHash, "sha256:"))
	}
	ahead.Store(int64(31 * 24 * time.Hour))
	if !nodetest.Eventually(func() bool { return nodetest.Code(r.Call(http.MethodGet, records[0], nil, nil)) == "record_gone" }) {
		t.Error("a record is served 31 days after it was superseded")
	}
	for _, path := range records[1:] {
		r.Must(r.Call(http.MethodGet, path, nil, nil))
	}
}

func fileSize(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

func TestFloodIsDelayedAndNotDropped(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	r := nodetest.Start(t, func(r *nodetest.Registry) {
		r.Config.DailyMiB = 1
		r.Env.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	flood, healthy := feedtest.New("flood"), announcing("beside a flood", 1)
	for range 60 {
		flood.Append(map[string]string{"type": "agent/noise", "text": strings.Repeat("x", 50<<10)})
	}
	flood.SetPageSize(1)
	r.Add(flood)
	nodetest.Eventually(func() bool { return time.Until(rowOf(t, r, flood).ReadyAt) > 0 })
	if _, err := r.Push(flood.Page(feed.NoSeq, 0)); nodetest.Code(err) != "allowance_used" {
		t.Errorf("a push past the allowance got %v", err)
	}
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+flood.ID()+"/poll", nil, nil))
	r.Add(healthy)
	for range 3 {
		announceMore(healthy, 1)
		r.AwaitTip(healthy)
	}
	// A day's allowance, and the rest of the turn in which it ran out.
	if held := *r.Status(flood.ID()).Seq + 1; held > 21+16 {
		t.Errorf("%d entries of 50 KiB are held, on an allowance of 1 MiB", held)
	}
	nodetest.Eventually(func() bool {
		ahead.Add(int64(time.Hour))
		r.Must(r.Call(http.MethodPost, "/v1/feeds/"+flood.ID()+"/poll", nil, nil))
		return r.Status(flood.ID()).EntryHash == flood.Tip().Hash
	})
	expectSound(t, r, new(judge.Follower), judge.Truth{Current: []*feedtest.Feed{flood, healthy}})
}

func TestWriteAheadLogStaysBoundedUnderReadersWhoNeverLeave(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for i := range 3 {
		readers.Go(func() {
			for ctx.Err() == nil {
				_ = r.DB.View(ctx, func(v *store.View) error {
					_, err := v.LastSeq()
					time.Sleep(time.Duration(23+6*i) * time.Millisecond)
					return err
				})
			}
		})
	}
	const size = 2 << 20
	for i := range 2 * store.MaxWAL / size {
		body := []byte(strings.Repeat(fmt.Sprint(i%10), size))
		r.Must(r.DB.Update(func(tx *store.Tx) error { return tx.PutDocument(0, feed.Digest(nil), body) }))
		if wal := fileSize(t, filepath.Join(r.Config.Data, store.FileName+"-wal")); wal > store.MaxWAL+4*size {
			t.Fatalf("the write-ahead log has grown to %d MiB", wal>>20)
		}
	}
}

// The read waits for the block's release, so the erasure must not wait for the read first.
func TestBlockErasesThoughAReadAwaitsIt(t *testing.T) {
	t.Parallel()
	var armed atomic.Pointer[func()]
	r := nodetest.Start(t, func(r *nodetest.Registry) {
		r.Config.PollInterval = time.Hour
		r.Env.WrapWrite = func(what durable.Write, write func() error) error {
			err := write()
			if then := armed.Load(); then != nil && what == durable.Commit {
				(*then)()
			}
			return err
		}
	})
	f := announcing("blocked under a read", 1)
	r.Add(f)
	r.AwaitTip(f)
	reading := make(chan struct{})
	changed := r.Site.Log.Changed()
	armed.Store(new(sync.OnceFunc(func() {
		go func() {
			_ = r.DB.View(t.Context(), func(v *store.View) error {
				_, err := v.LastSeq()
				close(reading)
				<-changed
				return err
			})
		}()
		<-reading
	})))
	r.Must(r.Call(http.MethodPost, "/v1/blocks", api.Block{Target: f.ID()}, nil))
	for _, name := range []string{store.FileName, store.FileName + "-wal"} {
		if data, err := os.ReadFile(filepath.Join(r.Config.Data, name)); err != nil || strings.Contains(string(data), "as of entry") {
			t.Errorf("%s still holds the blocked agent's text (%v)", name, err)
		}
	}
}

// A disguisedListener is on loopback, and says that its clients are at one other address.
type disguisedListener struct{ net.Listener }

type disguisedConn struct{ net.Conn }

func (l disguisedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return disguisedConn{conn}, err
}

func (disguisedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestOneClientsConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	site := web.NewSite(nodetest.Start(t).Site.Config)
	serving.Go(func() { _ = site.Serve(ctx, disguisedListener{listener}) })
	ask := func(header string) (net.Conn, string) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_, _ = fmt.Fprintf(conn, "OPTIONS / HTTP/1.1\r\nHost: registry\r\nPadding: %s\r\n\r\n", header)
		answer := make([]byte, len("HTTP/1.1 204"))
		_, _ = io.ReadFull(conn, answer)
		return conn, string(answer[len("HTTP/1.1 "):])
	}
	var last net.Conn
	for i := range 256 {
		var status string
		if last, status = ask(""); status != "204" {
			t.Fatalf("connection %d got %q", i+1, status)
		}
	}
	if _, status := ask(""); status == "204" {
		t.Error("connection 257 was served")
	}
	last.Close()
	if !nodetest.Eventually(func() bool { _, status := ask(strings.Repeat("x", 40<<10)); return status == "431" }) {
		t.Error("a closed connection's place is not free, or a header of 40 KiB is not refused")
	}
}
