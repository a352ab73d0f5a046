package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/registry"
)

func TestCursorSurvivesAWindowsEditor(t *testing.T) {
	log, path := feedtest.New("log"), filepath.Join(t.TempDir(), "cursor")
	e := log.Append(map[string]string{"type": "note"})
	text := fmt.Sprintf("{\r\n\"format\": 1,\r\n\"place\": {\"feed_id\": %q, \"at\": {\"seq\": 0, \"entry_hash\": %q}}}\r\n", log.ID(), e.Hash)
	for _, as := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		data, _ := as.NewEncoder().Bytes([]byte(text))
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if c, err := openCursor(path, log.ID(), false); err != nil || c.Place.At != e.Position() {
			t.Errorf("%v: got %+v, %v", as, c, err)
		}
	}
}

func FuzzParseCursor(f *testing.F) {
	log := feedtest.New("log")
	log.Append(map[string]string{"type": "note"})
	cursor := cursorFile{Format: cursorFormat}
	cursor.Place.Cursor, _ = feed.Cursor{FeedID: log.ID()}.Verify(log.Page(feed.NoSeq, 0))
	seed, _ := json.Marshal(&cursor)
	if _, err := parseCursor(seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`{"format":1,"capabilities":true,"running":true,"agents":{"a":{"routable":true}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCursor(data)
		if err != nil {
			return
		}
		c.Replay()
		if data, err = json.Marshal(c); err == nil {
			_, err = parseCursor(data)
		}
		if err != nil {
			t.Fatalf("what was read cannot be saved and read again: %v", err)
		}
	})
}

// BenchmarkFollow runs the whole command, with its output and cursor on disk,
// over a log of 100,000 entries. V is the rate of crypto/ed25519 alone on all
// cores; V-cpu is the same ratio in processor time, which other load disturbs less.
func BenchmarkFollow(b *testing.B) {
	const entries = 100_000
	log, agentID := feedtest.New("log"), feedtest.New("agent").ID()
	for i := range entries {
		listing := registry.Listing{Endpoint: fmt.Sprintf("https://agent%d.test/a2a", i), FactsHash: feed.Digest(fmt.Append(nil, i))}
		log.Append(registry.Change{Type: registry.TypeUpdated, AgentID: agentID, Listing: listing}.Payload())
	}
	var pages [][]byte
	for since := int64(feed.NoSeq); since < entries; since += feedhttp.DefaultLimit {
		page, _ := log.Page(since, feedhttp.DefaultLimit).MarshalJSON()
		pages = append(pages, page)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		since, _ := strconv.Atoi(r.URL.Query().Get("since"))
		feedhttp.WriteJSON(w, pages[(since+1)/feedhttp.DefaultLimit])
	}))
	defer server.Close()

	e := log.Page(0, 1).Entries[0]
	signedSize := len(e.AppendJSON(nil)) - len(`,"signature":""`+e.Signature)
	var follow, bare cost
	for b.Loop() {
		dir := b.TempDir()
		out, err := os.Create(filepath.Join(dir, "out"))
		if err != nil {
			b.Fatal(err)
		}
		cmd := exec.Command("registry", "follow", server.URL+"/feed", "--once", "--cursor", filepath.Join(dir, "cursor"))
		cmd.Stdout = out
		follow.add(syscall.RUSAGE_CHILDREN, func() { err = cmd.Run() })
		if err := errors.Join(err, out.Close()); err != nil {
			b.Fatal(err)
		}
		bare.add(syscall.RUSAGE_SELF, func() { verifyBare(entries, signedSize) })
	}
	b.ReportMetric(float64(b.N*entries)/follow.wall.Seconds(), "entries/s")
	b.ReportMetric(bare.wall.Seconds()/follow.wall.Seconds(), "V")
	b.ReportMetric(bare.cpu.Seconds()/follow.cpu.Seconds(), "V-cpu")
	b.ReportMetric(0, "ns/op")
}

type cost struct{ wall, cpu time.Duration }

func (c *cost) add(who int, work func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only for a wrong argument
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	began, spent := time.Now(), cpu()
	work()
	c.wall, c.cpu = c.wall+time.Since(began), c.cpu+cpu()-spent
}

// verifyBare checks n signatures of a message of some size, on all cores.
func verifyBare(n, size int) {
	public, private, _ := ed25519.GenerateKey(nil)
	message := make([]byte, size)
	signature, cores := ed25519.Sign(private, message), runtime.GOMAXPROCS(0)
	var workers sync.WaitGroup
	for range cores {
		workers.Go(func() {
			for range n / cores {
				ed25519.Verify(public, message, signature)
			}
		})
	}
	workers.Wait()
}
