package issuer

import (
	"bytes"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

var snapshot = []byte(`{}`)

func note(text string) any { return map[string]string{"type": "note", "text": text} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want an error with %q", err, text)
	}
}

// create returns a feed whose last entry is seq.
func create(t testing.TB, seq int) *Feed {
	f := must(Create(t.TempDir(), note("first")))
	t.Cleanup(func() { f.Close() })
	check(t, f.Append(slices.Repeat([]any{note("more")}, seq)...))
	return f
}

// clone copies a feed's directory, as a backup does.
func clone(t testing.TB, f *Feed) *Log {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(string(f.dir))))
	return &Log{directory(dir), f.log.spans}
}

func open(t testing.TB, l *Log) *Feed {
	f, err := Open(string(l.dir), nil)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func serve(t testing.TB, l *Log) string {
	server := httptest.NewServer(Handler{Dir: string(l.dir)})
	t.Cleanup(server.Close)
	return server.URL + "/any/prefix/feed"
}

// follow verifies all that a URL serves, and returns where that ends.
func follow(t testing.TB, url string) (place feedhttp.Place) {
	t.Helper()
	check(t, feedhttp.Follower{URL: url, Once: true, AdoptPruned: true}.Follow(t.Context(), place, func(run feedhttp.Run) error {
		place = run.Place
		return nil
	}))
	return place
}

func TestACrashAnywhereInAWriteLeavesOneHistory(t *testing.T) {
	for name, write := range map[string]func(*Feed) error{
		"append": func(f *Feed) error { return f.Append(note("a"), note("b"), note("c")) },
		"rotate": func(f *Feed) error { return f.Rotate(snapshot, note("c")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := create(t, 1)
			before := open(t, clone(t, f))
			check(t, write(f))
			log := must(os.ReadFile(f.dir.path(logFile)))
			start := int(before.log.current().End)
			var cuts []int
			for i := start; i < len(log); i++ {
				if log[i] == '\n' {
					cuts = append(cuts, i-100, i, i+1)
				}
			}
			for _, cut := range cuts {
				crashed := clone(t, before)
				check(t, os.WriteFile(crashed.dir.path(logFile), log[:cut], 0o600))
				check(t, os.WriteFile(crashed.dir.path(stagedKeyFile), must(os.ReadFile(f.dir.path(keyFile))), 0o600))
				url := serve(t, crashed)
				if at := follow(t, url).At; at != before.log.Tip() {
					t.Fatalf("served %v before it was committed", at)
				}
				whole := int64(bytes.Count(log[start:min(cut+1, len(log))], []byte("\n")))
				if name == "rotate" && whole == 1 {
					whole = 0
				}
				g := open(t, crashed)
				if tip := g.log.Tip(); tip.Seq != 1+whole || f.log.Check(tip) != nil {
					t.Fatalf("cut at %d: recovered to %v; want seq %d", cut, tip, 1+whole)
				}
				check(t, g.Append(note("after")))
				check(t, g.Close())
				if at := follow(t, url).At; at != open(t, crashed).log.Tip() || at.Seq != 2+whole {
					t.Fatalf("cut at %d: served %v", cut, at)
				}
			}
		})
	}
}

func TestOpenFinishesARotationWhoseKeyIsStillStaged(t *testing.T) {
	f := create(t, 0)
	old := must(os.ReadFile(f.dir.path(keyFile)))
	check(t, f.Rotate(snapshot))
	crashed := clone(t, f)
	check(t, os.Rename(crashed.dir.path(keyFile), crashed.dir.path(stagedKeyFile)))
	check(t, os.WriteFile(crashed.dir.path(keyFile), old, 0o600))
	open(t, crashed)
	if must(crashed.dir.readKey(keyFile)).ID() != f.log.ID() {
		t.Fatal("the old key is still in use")
	}
}

func TestOpenRefusesWhatCouldFork(t *testing.T) {
	f := create(t, 3)
	_, err := Open(string(f.dir), nil)
	wantError(t, err, "in use by another process")
	for _, c := range []struct{ file, old, new, want string }{
		{headsFile, "", "", "a key without its log"},
		{logFile, "", "", "a key without its log"},
		{keyFile, "", "", "there is no key"},
		{logFile, "more", "", "cut short"},
		{logFile, "more", "MORE", "damaged"},
		{headsFile, `"version": 1`, `"version": 2`, "has format 2 and this program knows 1"},
		{headsFile, `"seq": 3`, `"seq": 2`, "damaged"},
		{headsFile, `"start": 0`, `"start": -1`, "damaged"},
	} {
		l := clone(t, f)
		data := must(os.ReadFile(l.dir.path(c.file)))
		check(t, os.Remove(l.dir.path(c.file)))
		if c.old != "" {
			check(t, os.WriteFile(l.dir.path(c.file), bytes.ReplaceAll(data, []byte(c.old), []byte(c.new)), 0o600))
		}
		_, err := Open(string(l.dir), nil)
		wantError(t, err, c.want)
		if _, err := Create(string(l.dir), note("again")); err == nil {
			t.Errorf("%v: Create started again", c)
		}
	}
	_, err = Open(string(clone(t, f).dir), feed.GenerateSigner())
	wantError(t, err, "holds the feed "+f.log.ID())
}

func TestNothingIsSignedAfterAFailedWrite(t *testing.T) {
	f := create(t, 0)
	path := f.dir.path(headsFile)
	check(t, errors.Join(os.Rename(path, path+".aside"), os.MkdirAll(filepath.Join(path, "obstacle"), 0o700)))
	wantError(t, f.Append(note("a")), "writing the feed")
	check(t, errors.Join(os.RemoveAll(path), os.Rename(path+".aside", path)))
	wantError(t, f.Append(note("b")), "writing the feed")
	check(t, f.Close())
	if tip := open(t, f.log).log.Tip(); tip.Seq != 1 {
		t.Fatalf("the entry that reached the disk is gone: %v", tip)
	}
}

func TestEveryPageBeginsAfterSince(t *testing.T) {
	f := create(t, 0)
	for i := range 40 {
		check(t, f.Append(note(strings.Repeat("x", i*i*i%9000))))
		switch i {
		case 10, 20:
			check(t, f.Rotate(snapshot))
		case 30:
			check(t, f.Checkpoint(snapshot, true))
		}
	}
	url, ids := serve(t, f.log), f.log.IDs()
	rapid.Check(t, func(t *rapid.T) {
		since, limit := rapid.Int64Range(-1, 50).Draw(t, "since"), rapid.IntRange(1, 20).Draw(t, "limit")
		id, first, end := ids[2], max(since+1, 36), int64(45)
		if since < 12 {
			id, first, end = ids[0], since+1, 12
		} else if since < 24 {
			id, first, end = ids[1], since+1, 24
		}
		page := must(feedhttp.Client{}.Pull(t.Context(), url, feedhttp.Query{Since: since, Limit: limit}))
		n := int(max(0, min(int64(limit), end-first+1)))
		if err := page.Verify(id); err != nil || len(page.Entries) != n || n > 0 && page.Entries[0].Seq != first || page.Head.Seq != end {
			t.Fatalf("%d entries, head %d, %v; want %d from %d", len(page.Entries), page.Head.Seq, err, n, first)
		}
	})
	if place := follow(t, feedhttp.Beside(url, feed.ShortName(ids[2])+"/feed")); place.At != f.log.Tip() || len(place.Predecessors) > 0 {
		t.Fatalf("the successor alone ends at %v", place)
	}
}

func TestReadersSeeOnlyWholeWrites(t *testing.T) {
	f := create(t, 0)
	url := serve(t, f.log)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for range 30 {
			if err := f.Append(note("a"), note("b")); err != nil {
				panic(err)
			}
		}
	})
	for seq := int64(0); seq < 60; {
		if seq = follow(t, url).At.Seq; seq%2 != 0 {
			t.Fatalf("served half of a write, up to %d", seq)
		}
	}
}

func TestExportRefusesWhatSubscribersWould(t *testing.T) {
	f, out := create(t, 0), t.TempDir()
	check(t, f.log.Export(out, nil))
	wantError(t, create(t, 0).log.Export(out, nil), "is not an export of")
	// Only the size matters, so the log is made long without signing.
	long := &Log{f.dir, slices.Clone(f.log.spans)}
	long.spans[0].End = feed.MaxPageSize
	if err := long.Export(t.TempDir(), nil); !errors.Is(err, ErrTooLong) {
		t.Fatal(err)
	}
}

func FuzzParseHeads(f *testing.F) {
	log := create(f, 3).log
	f.Add(must(os.ReadFile(log.dir.path(headsFile))), int64(1))
	f.Fuzz(func(t *testing.T, data []byte, since int64) {
		spans, err := parseHeads(data)
		if err != nil {
			return
		}
		l := &Log{log.dir, spans}
		if page, err := l.page(l.spanAfter(since), since, since, 2); err == nil && page.Last < since {
			t.Fatalf("the page after %d ends at %d", since, page.Last)
		}
	})
}
