package issuer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"verifeed/feed"
	"verifeed/internal/durable"
)

// A Feed is the one writer of a directory. It is not safe for concurrent use.
type Feed struct {
	log    *Log
	lock   *flock.Flock
	key    *feed.Signer
	failed error // once set, what is on disk is not known, and nothing more is signed
}

func lock(dir string) (*Feed, error) {
	held, err := durable.LockDir(dir, "agent directory")
	return &Feed{log: &Log{dir: dir}, lock: held}, err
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
	switch old, err := Read(f.log.dir); {
	case err == nil:
		return fmt.Errorf("%s already holds the feed %s", f.log.dir, old.ID())
	case !errors.Is(err, ErrNoFeed):
		return err
	case f.log.has(logFile) && !f.log.has(stagedKeyFile): // with both, it is a Create that was cut short
		return f.log.strayLog()
	}
	f.key = feed.GenerateSigner()
	entries, err := sign(f.key, feed.Position{}, "", first)
	if err != nil {
		return err
	}
	if err := f.prepare(); err != nil {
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

func (l *Log) strayLog() error {
	return fmt.Errorf("%s holds a %s without its %s; use an empty directory", l.dir, logFile, headsFile)
}

// prepare makes the folder of documents, and keeps the keys out of Git.
func (f *Feed) prepare() error {
	if err := os.MkdirAll(f.log.path(documentsDir), 0o700); err != nil || f.log.has(".gitignore") {
		return err
	}
	return durable.WriteFile(f.log.path(".gitignore"), []byte("/"+keyFile+"\n/"+stagedKeyFile+"\n/lock\n"))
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
	if f.log, err = Read(f.log.dir); err != nil {
		return err
	}
	if f.key, err = f.findKey(key); err != nil {
		return err
	}
	if err := f.log.Check(f.log.Tip()); err != nil {
		return err
	}
	if err := f.prepare(); err != nil {
		return err
	}
	return f.recoverTail()
}

// recoverTail deals with what follows the head in the log. Whole entries are
// kept, since dropping one that did get out would fork the feed. The rest was
// never synced, so never published, and is cut off.
func (f *Feed) recoverTail() error {
	file, err := os.Open(f.log.path(logFile))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(f.log.current().End, io.SeekStart); err != nil {
		return err
	}
	tail, err := io.ReadAll(file)
	if err != nil || len(tail) == 0 {
		return err
	}
	staged, _ := f.log.readKey(stagedKeyFile) // without it, a rotation is not whole
	var entries []feed.Entry
	key, tip, whole := f.key, f.log.Tip(), 0
	for line := range bytes.Lines(tail) {
		e, err := feed.ParseEntry(line)
		if err != nil || e.FeedID != key.ID() || e.PrevHash != tip.Hash || e.Seq != tip.Seq+1 || e.Verify() != nil {
			break
		}
		entries, tip = append(entries, e), e.Position()
		if e.Type != feed.RotationType {
			whole = len(entries)
		} else if r, _ := e.Rotation(); staged != nil && r.SuccessorFeedID == staged.ID() {
			key = staged
		} else {
			return fmt.Errorf("entry %d hands the feed to %s, whose key is not in %s", e.Seq, r.SuccessorFeedID, f.log.dir)
		}
	}
	if err := f.commit(entries[:whole], false, f.key, key); err != nil || f.log.ID() == f.key.ID() {
		return err
	}
	f.key = staged
	return f.useStagedKey()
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
	if own, _ := f.log.readKey(keyFile); own == nil || own.ID() != f.key.ID() {
		return fmt.Errorf("the new key would exist only in %s, which does not hold the present one; "+
			"rotate in a directory that you keep, with the key in %s", f.log.dir, f.log.path(keyFile))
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

// commit writes entries directly after the head, in place of anything there,
// and then the head of each key that signed some.
func (f *Feed) commit(entries []feed.Entry, prune bool, keys ...*feed.Signer) error {
	spans, lines := extend(f.log.spans, entries, func(last *feed.Entry) feed.Head {
		key := keys[slices.IndexFunc(keys, func(key *feed.Signer) bool { return key.ID() == last.FeedID })]
		return *key.Head(last.Position(), last.IssuedAt)
	})
	if prune {
		spans[len(spans)-1].From = entries[0].Seq
	}
	return f.write(spans, lines)
}

// extend returns the spans with entries added, and the lines of those entries.
func extend(spans []span, entries []feed.Entry, headAt func(last *feed.Entry) feed.Head) (_ []span, lines []byte) {
	spans = slices.Clone(spans)
	var end int64
	if len(spans) > 0 {
		end = spans[len(spans)-1].End
	}
	for i := range entries {
		e := &entries[i]
		if len(spans) == 0 || spans[len(spans)-1].Head.FeedID != e.FeedID {
			spans = append(spans, span{Head: feed.Head{FeedID: e.FeedID}, First: e.Seq, From: e.Seq, Start: end + int64(len(lines))})
		}
		lines = append(e.AppendJSON(lines), '\n')
		if i+1 == len(entries) || entries[i+1].FeedID != e.FeedID {
			s := &spans[len(spans)-1]
			s.Head, s.End = headAt(e), end+int64(len(lines))
		}
	}
	return spans, lines
}

func (f *Feed) write(spans []span, lines []byte) error {
	if f.failed != nil {
		return f.failed
	}
	data, err := json.Marshal(heads{formatVersion, spans}, jsontext.WithIndent("  "))
	if err == nil {
		err = writeEnd(f.log.path(logFile), lines, spans[len(spans)-1].End)
	}
	if err == nil {
		err = durable.WriteFile(f.log.path(headsFile), append(data, '\n'))
	}
	if err != nil {
		f.failed = fmt.Errorf("writing the feed; the next to open it keeps the entries that reached the disk: %w", err)
		return f.failed
	}
	f.log = &Log{f.log.dir, spans}
	return nil
}

// writeEnd makes a file end, at an offset, with data, and syncs it.
func writeEnd(path string, data []byte, end int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(data, end-int64(len(data))); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(file.Truncate(end), file.Sync(), file.Close())
}
