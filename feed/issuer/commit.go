package issuer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/internal/durable"
)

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
		err = writeEnd(f.dir.path(logFile), lines, spans[len(spans)-1].End)
	}
	if err == nil {
		err = durable.WriteFile(f.dir.path(headsFile), append(data, '\n'))
	}
	if err != nil {
		f.failed = fmt.Errorf("writing the feed; the next to open it keeps the entries that reached the disk: %w", err)
		return f.failed
	}
	f.log = &Log{f.dir, spans}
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

// recoverTail deals with what follows the head in the log. Whole entries are
// kept, since dropping one that did get out would fork the feed. The rest was
// never synced, so never published, and is cut off.
func (f *Feed) recoverTail() error {
	file, err := os.Open(f.dir.path(logFile))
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
	staged, _ := f.dir.readKey(stagedKeyFile) // without it, a rotation is not whole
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
			return fmt.Errorf("entry %d hands the feed to %s, whose key is not in %s", e.Seq, r.SuccessorFeedID, f.dir)
		}
	}
	if err := f.commit(entries[:whole], false, f.key, key); err != nil || f.log.ID() == f.key.ID() {
		return err
	}
	f.key = staged
	return f.useStagedKey()
}
