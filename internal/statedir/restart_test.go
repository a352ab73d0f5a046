package statedir

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"verifeed/feed"
)

// signedOnce returns a state directory whose key has released one entry.
func signedOnce(t *testing.T, path string) (*Dir, string) {
	t.Helper()
	d, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	key, staged := d.StageKey()
	_, used := d.KeyFor(key.ID())
	if err := cmp.Or(staged, used, d.ResetMark(), d.Mark().Advance(key.Head(feed.Position{Hash: "sha256:aa"}, "now"))); err != nil {
		t.Fatal(err)
	}
	return d, key.ID()
}

func TestTheOldMarkStandsUntilTheNewDatabaseIsInUse(t *testing.T) {
	d, oldID := signedOnce(t, t.TempDir())
	expect := func(d *Dir, id string) {
		t.Helper()
		key, _ := d.Key()
		if head, err := d.Mark().Certain(); err != nil || key.ID() != id || head.FeedID != id {
			t.Fatalf("the key is %s and the mark %+v, %v; want both of %s", key.ID(), head, err, id)
		}
	}
	next, _ := signedOnce(t, d.file("first try"))
	if err := d.StartAgain(next, "kept first", func() error { return os.ErrInvalid }); !errors.Is(err, os.ErrInvalid) {
		t.Fatal(err)
	}
	expect(d, oldID)

	next, newID := signedOnce(t, d.file("second try"))
	if err := d.StartAgain(next, "kept", func() error { expect(d, oldID); return nil }); err != nil {
		t.Fatal(err)
	}
	expect(d, newID)
	expect(&Dir{path: filepath.Join(d.path, "kept")}, oldID)
}
