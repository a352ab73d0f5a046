package issuer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"verifeed/feed"
	"verifeed/internal/durable"
)

// A Feed is the one writer of a directory. It is not safe for concurrent use.
type Feed struct {
	dir    directory
	log    *Log // empty until it is read or first written
	lock   *flock.Flock
	key    *feed.Signer
	failed error // once set, what is on disk is not known, and nothing more is signed
}

func lock(dir string) (*Feed, error) {
	held, err := durable.LockDir(dir, "agent directory")
	return &Feed{dir: directory(dir), log: new(Log), lock: held}, err
}

// settle returns the feed, or closes it if there is an error.
func (f *Feed) settle(err error) (*Feed, error) {
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Create starts a feed under a new key, with one payload as its first entry.
// It takes no existing key, since that key may have signed a first entry already.
func Create(dir string, first any) (*Feed, error) {
	f, err := lock(dir)
	if err != nil {
		return nil, err
	}
	return f.settle(f.create(first))
}

func (f *Feed) create(first any) error {
	switch old, err := Read(string(f.dir)); {
	case err == nil:
		return fmt.Errorf("%s already holds the feed %s", f.dir, old.ID())
	case !errors.Is(err, ErrNoFeed):
		return err
	case f.dir.has(logFile) && !f.dir.has(stagedKeyFile): // with both, it is a Create that was cut short
		return fmt.Errorf("%s holds a %s without its %s; use an empty directory", f.dir, logFile, headsFile)
	}
	f.key = feed.GenerateSigner()
	entries, err := sign(f.key, feed.Position{}, "", first)
	if err != nil {
		return err
	}
	if err := f.dir.prepare(); err != nil {
		return err
	}
	if err := f.stageKey(f.key); err != nil {
		return err
	}
	if err := f.commit(entries, false, f.key); err != nil {
		return err
	}
	return f.useStagedKey()
}

// Open locks a feed for writing, and completes or undoes what a crash left. A
// nil key stands for the directory's own.
func Open(dir string, key *feed.Signer) (*Feed, error) {
	if _, err := Read(dir); errors.Is(err, ErrNoFeed) && key != nil {
		return nil, fmt.Errorf("for %s %w", dir, ErrNoLog)
	} else if err != nil {
		return nil, err
	}
	f, err := lock(dir)
	if err != nil {
		return nil, err
	}
	return f.settle(f.open(key))
}

func (f *Feed) open(key *feed.Signer) (err error) {
	if f.log, err = Read(string(f.dir)); err != nil {
		return err
	}
	if f.key, err = f.findKey(key); err != nil {
		return err
	}
	if err := f.log.Check(f.log.Tip()); err != nil {
		return err
	}
	if err := f.dir.prepare(); err != nil {
		return err
	}
	return f.recoverTail()
}

// Close unlocks the directory.
func (f *Feed) Close() error {
	f.failed = errors.New("the feed is closed")
	return f.lock.Unlock()
}

// Log returns the feed as it stands.
func (f *Feed) Log() *Log { return f.log }

// Append signs an entry for each payload, and returns once they are on disk.
// Store the documents that they name first.
func (f *Feed) Append(payloads ...any) error { return f.append(false, payloads) }

// Checkpoint appends a checkpoint of a snapshot, which it stores, and then the
// payloads. With prune, only the checkpoint and what follows are served from
// then on. Earlier entries stay in the log, for pushing to a registry that is behind.
func (f *Feed) Checkpoint(snapshot []byte, prune bool, payloads ...any) error {
	if err := f.Store(snapshot); err != nil {
		return err
	}
	return f.append(prune, append([]any{feed.NewCheckpoint(f.log.Tip(), feed.Digest(snapshot))}, payloads...))
}

func (f *Feed) append(prune bool, payloads []any) error {
	entries, err := sign(f.key, f.log.Tip(), f.log.current().Head.GeneratedAt, payloads...)
	if err != nil || len(entries) == 0 {
		return err
	}
	if slices.ContainsFunc(entries, func(e feed.Entry) bool { return e.Type == feed.RotationType }) {
		return errors.New("a key is rotated with Rotate")
	}
	return f.commit(entries, prune, f.key)
}

// Rotate hands the feed to a new key, which continues the chain with a
// checkpoint of a snapshot and then the payloads. The old key is deleted.
func (f *Feed) Rotate(snapshot []byte, payloads ...any) error {
	if own, _ := f.dir.readKey(keyFile); own == nil || own.ID() != f.key.ID() {
		return fmt.Errorf("the new key would exist only in %s, which does not hold the present one; "+
			"rotate in a directory that you keep, with the key in %s", f.dir, f.dir.path(keyFile))
	}
	next := feed.GenerateSigner()
	last, err := sign(f.key, f.log.Tip(), f.log.current().Head.GeneratedAt, feed.NewRotation(f.log.Tip(), next.ID()))
	if err != nil {
		return err
	}
	tip := last[0].Position()
	first, err := sign(next, tip, last[0].IssuedAt, append([]any{feed.NewCheckpoint(tip, feed.Digest(snapshot))}, payloads...)...)
	if err != nil {
		return err
	}
	if err := f.Store(snapshot); err != nil {
		return err
	}
	if err := f.stageKey(next); err != nil {
		return err
	}
	if err := f.commit(append(last, first...), false, f.key, next); err != nil {
		return err
	}
	f.key = next
	f.failed = f.useStagedKey()
	return f.failed
}

func sign(key *feed.Signer, tip feed.Position, notBefore string, payloads ...any) ([]feed.Entry, error) {
	now := feed.Timestamp(time.Now(), notBefore)
	entries := make([]feed.Entry, len(payloads))
	for i, payload := range payloads {
		var err error
		if entries[i], err = key.Entry(tip, now, payload); err != nil {
			return nil, err
		}
		tip = entries[i].Position()
	}
	return entries, nil
}
