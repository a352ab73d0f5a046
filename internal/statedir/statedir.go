// Package statedir keeps what must never be rolled back with the data: the
// signing key, the mark of the last head released, and the operator's blocks.
package statedir

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"verifeed/feed"
	"verifeed/internal/durable"
)

const version = 1

const (
	versionFile   = "version"
	keyFile       = "key"
	stagedKeyFile = "key.new"
)

// A Dir is a locked state directory.
type Dir struct {
	WrapWrite durable.Wrapper // set before the mark is read

	path string
	lock *flock.Flock
}

// Open locks a state directory, creating it if need be.
func Open(path string) (*Dir, error) {
	lock, err := durable.LockDir(path, "state directory")
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, lock: lock}
	if err := d.checkVersion(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }

// Path returns where the directory is.
func (d *Dir) Path() string { return d.path }

func (d *Dir) file(name string) string { return filepath.Join(d.path, name) }

func (d *Dir) checkVersion() error {
	text, found, err := durable.ReadText(d.file(versionFile))
	if err != nil {
		return err
	}
	if !found {
		return durable.WriteFile(d.file(versionFile), fmt.Appendln(nil, version))
	}
	if text != strconv.Itoa(version) {
		return fmt.Errorf("the state directory %s has format %.20q and this program knows %d; run the newer release that wrote it", d.path, text, version)
	}
	return nil
}

// Key returns the signing key, or nil if there is none.
func (d *Dir) Key() (*feed.Signer, error) { return d.readKey(keyFile) }

func (d *Dir) readKey(name string) (*feed.Signer, error) {
	text, found, err := durable.ReadText(d.file(name))
	if !found {
		return nil, err
	}
	key, err := feed.ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not 64 hex digits; restore the key from its copy", d.file(name))
	}
	return key, nil
}

// StageKey makes a key that is not yet in use. Once the database names it,
// [Dir.KeyFor] puts it in use, so a crash in between loses nothing.
func (d *Dir) StageKey() (*feed.Signer, error) {
	key := feed.GenerateSigner()
	return key, durable.WriteFile(d.file(stagedKeyFile), key.KeyFile())
}

// KeyFor returns the key of the log that a database holds.
func (d *Dir) KeyFor(feedID string) (*feed.Signer, error) {
	staged, err := d.readKey(stagedKeyFile)
	if err == nil && staged != nil && staged.ID() == feedID {
		err = durable.Rename(d.file(stagedKeyFile), d.file(keyFile))
	}
	if err != nil {
		return nil, err
	}
	switch key, err := d.Key(); {
	case err != nil:
		return nil, err
	case key == nil:
		return nil, fmt.Errorf("the database is the log of %s, but %s holds no key; name that log's state directory with --state-dir, "+
			"or, if the key is lost, run `registry recover`", feedID, d.path)
	case key.ID() != feedID:
		return nil, fmt.Errorf("the database is the log of %s, but the key in %s is %s; name the right state directory with --state-dir, "+
			"or, if the database is from before a key rotation, run `registry recover`", feedID, d.path, key.ID())
	default:
		return key, nil
	}
}
