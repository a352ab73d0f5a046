package examples_test

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/internal/peertest"
)

// A follower is the command line of an example, up to its arguments.
type follower []string

func TestPythonFollower(t *testing.T) {
	testFollower(t, "python", follower{peertest.Python(t, "sm_feed"), "python/follower.py"})
}

func TestTypeScriptFollower(t *testing.T) {
	if _, err := os.Stat("typescript/node_modules"); err != nil && os.Getenv("VERIFEED_REQUIRE_PEERS") != "1" {
		t.Skip("run `npm ci` in docs/examples/typescript")
	}
	if out, err := exec.CommandContext(t.Context(), "npm", "--prefix", "typescript", "run", "build").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	testFollower(t, "typescript", follower{"node", "typescript/dist/follower.js"})
}

func (f follower) command(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), f[0], slices.Concat(f[1:], args)...)
}

// expect runs the follower to the head. It must print these entries, and fail with a reason that matches, if one is given.
func (f follower) expect(t *testing.T, url, id, cursor string, entries []feed.Entry, reason string) {
	t.Helper()
	var stderr strings.Builder
	cmd := f.command(t, url, id, cursor, "--once")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if (err != nil) != (reason != "") || !regexp.MustCompile(reason).MatchString(stderr.String()) {
		t.Fatalf("got %v %s; want %q", err, &stderr, reason)
	}
	if !slices.EqualFunc(slices.Collect(bytes.Lines(out)), entries, isEntry) {
		t.Fatalf("want %d entries; got\n%s", len(entries), out)
	}
}

func isEntry(line []byte, want feed.Entry) bool {
	e, err := feed.ParseEntry(line)
	return err == nil && e.Verify() == nil && e.Hash == want.Hash
}

func grow(log *feedtest.Feed, n int, text string) *feedtest.Feed {
	for range n {
		log.Append(map[string]any{"type": "note", "text": text + " é\u2028😀<\x1b", "\uFB33": 1e21, "😀": 0.1})
	}
	return log
}

func testFollower(t *testing.T, folder string, f follower) {
	// The test cache knows only of files that this process has looked at.
	if _, err := os.ReadDir(folder); err != nil {
		t.Fatal(err)
	}
	// Each case starts with a follower that holds entries 0 to 2 of 6.
	start := func(t *testing.T) (log *feedtest.Feed, url, cursor string) {
		log, cursor = grow(feedtest.New("registry"), 3, "old"), filepath.Join(t.TempDir(), "cursor")
		log.SetPageSize(2)
		url = log.Serve(t)
		f.expect(t, url, log.ID(), cursor, log.Entries(), "")
		log.SetPageSize(0)
		return grow(log, 3, "new"), url, cursor
	}

	t.Run("refuses a bad page, and loses nothing by it", func(t *testing.T) {
		log, url, cursor := start(t)
		for reason, alter := range map[string]func(*feed.Page){
			"entry_hash_mismatch":         func(p *feed.Page) { p.Entries[1].IssuedAt = "later" },
			"bad_signature":               func(p *feed.Page) { p.Entries[1].Signature = p.Entries[0].Signature },
			"chain_break":                 func(p *feed.Page) { p.Entries = p.Entries[1:] },
			"head_missing|no signed head": func(p *feed.Page) { p.Head = nil },
			"partial.page":                func(p *feed.Page) { p.Entries = p.Entries[:1] },
			"withholds":                   func(p *feed.Page) { *p = *feed.NewPage(p.FeedID, p.Since, nil, p.Head) },
			"head_rewind":                 func(p *feed.Page) { *p = *log.Branch(2).Page(p.Since, 0) },
			"head_conflict":               func(p *feed.Page) { *p = *grow(log.Branch(2), 1, "fork").Page(p.Since, 0) },
			"feed_id_mismatch": func(p *feed.Page) {
				*p = *log.Branch(3).Succeed("stranger", map[string]string{"type": "note"}).Page(p.Since, 0)
			},
		} {
			log.Tamper(alter)
			f.expect(t, url, log.ID(), cursor, nil, reason)
		}
		log.Tamper(nil)
		f.expect(t, url, feedtest.New("stranger").ID(), cursor, nil, "is not a cursor of")
		f.expect(t, url, log.ID(), cursor, log.Entries()[3:], "")
	})

	t.Run("crosses a key rotation", func(t *testing.T) {
		log, url, cursor := start(t)
		rotation := log.Append(feed.NewRotation(log.Tip(), feedtest.New("next").ID()))
		next := log.Succeed("next", feed.NewCheckpoint(log.Tip(), "sha256:aa"))
		log.Tamper(func(p *feed.Page) {
			if p.Since >= rotation.Seq {
				*p = *next.Page(p.Since, 0)
			}
		})
		f.expect(t, url, log.ID(), cursor, append(log.Entries()[3:], next.Entries()...), "")
		f.expect(t, url, log.ID(), cursor, nil, "")
	})

	t.Run("tails live", func(t *testing.T) {
		log := feedtest.New("registry")
		cmd := f.command(t, log.Serve(t), log.ID(), filepath.Join(t.TempDir(), "cursor"))
		out, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("cannot start", cmd)
		}
		t.Cleanup(func() { _ = cmd.Wait() }) // the test's end has killed it
		lines := bufio.NewScanner(out)
		for seq := range 2 {
			if want := grow(log, 1, "live").Entries()[seq]; !lines.Scan() || !isEntry(lines.Bytes(), want) {
				t.Fatalf("entry %d: got %q", seq, lines.Text())
			}
		}
	})
}
