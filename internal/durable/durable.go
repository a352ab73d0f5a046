// Package durable changes files so that a crash leaves the old state or the new.
package durable

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// WriteFile replaces a file with one that only its owner can read.
func WriteFile(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask()); err != nil {
		return err
	}
	return syncParent(path)
}

// Rename moves a file, which is already synced, within its file system.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncParent(to)
}

func syncParent(path string) error {
	dir, err := os.Open(filepath.Dir(filepath.Clean(path)))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// LockDir takes a private directory for this process, creating it if need be.
// what names it in the error.
func LockDir(dir, what string) (*flock.Flock, error) {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(dir, 0o700), syncParent(dir)); err != nil {
			return nil, fmt.Errorf("creating the %s: %w", what, err)
		}
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the %s: %w", what, err)
	}
	if !locked {
		return nil, fmt.Errorf("the %s %s is in use by another process; stop that one first", what, dir)
	}
	return lock, nil
}

// A Wrapper stands around the writes on which the log depends, so that a test
// can lose one, or store it and report a failure. nil lets them through.
type Wrapper func(what Write, write func() error) error

// A Write is one of the two steps that come before a head is served.
type Write string

// The steps.
const (
	Commit Write = "commit"
	Mark   Write = "mark"
)

// Do makes a write.
func (w Wrapper) Do(what Write, write func() error) error {
	if w == nil {
		return write()
	}
	return w(what, write)
}

// Link gives a file, which is already synced, a second name in a new directory.
func Link(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	return errors.Join(syncParent(to), syncParent(filepath.Dir(to)))
}
