package issuer

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"verifeed/feed"
	"verifeed/internal/durable"
)

// readKey returns nil if there is no such file.
func (d directory) readKey(name string) (*feed.Signer, error) {
	text, err := os.ReadFile(d.path(name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	key, err := feed.ParseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.path(name), err)
	}
	return key, nil
}

// keyOrOwn returns the key, or if that is nil the directory's own.
func (d directory) keyOrOwn(key *feed.Signer) (_ *feed.Signer, err error) {
	if key == nil {
		key, err = d.readKey(keyFile)
	}
	if key == nil && err == nil {
		err = fmt.Errorf("%w: %s does not exist, and none was given", ErrNoKey, d.path(keyFile))
	}
	return key, err
}

// findKey returns the key that signed the head.
func (f *Feed) findKey(given *feed.Signer) (*feed.Signer, error) {
	if staged, _ := f.dir.readKey(stagedKeyFile); staged != nil && staged.ID() == f.log.ID() {
		if err := f.useStagedKey(); err != nil {
			return nil, err
		}
	}
	switch key, err := f.dir.keyOrOwn(given); {
	case err != nil:
		return nil, err
	case key.ID() == f.log.ID():
		return key, nil
	case slices.Contains(f.log.IDs(), key.ID()):
		return nil, retired(key.ID(), f.log.ID())
	default:
		return nil, fmt.Errorf("the key is that of %s, but %s holds the feed %s", key.ID(), f.dir, f.log.ID())
	}
}

func retired(old, successor string) error {
	return fmt.Errorf("the key of %s has been rotated; use that of its successor %s", old, successor)
}

// A staged key is used once the head names it, so a crash in between loses neither key.
func (f *Feed) stageKey(key *feed.Signer) error {
	return durable.WriteFile(f.dir.path(stagedKeyFile), key.KeyFile())
}

func (f *Feed) useStagedKey() error {
	return durable.Rename(f.dir.path(stagedKeyFile), f.dir.path(keyFile))
}
