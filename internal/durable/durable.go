// Package durable changes files so that a crash leaves the old state or the new.
package durable

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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

// ReadText returns a small file's text, less what an editor adds around it, and whether it exists.
func ReadText(path string) (text string, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return "", false, nil
	}
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")), err == nil, err
}

// Rename moves a file, which is already synced, within its file system.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncParent(to)
}

// Link gives a file, which is already synced, a second name in a new directory.
func Link(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	return errors.Join(syncParent(to), syncParent(filepath.Dir(to)))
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
