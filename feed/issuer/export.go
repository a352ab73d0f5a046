package issuer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"verifeed/feed"
)

// Export writes the feed for a static host: out/feed, and each successor's as
// out/<short name>/feed. Beside each, in documents/, go the documents with these
// digests and the snapshot at which it begins, if the directory has them. It
// refuses to replace a feed that this one does not extend. Nothing is written
// before what it names.
func (l *Log) Export(out string, digests []string) error {
	if l.dir.has(keyFile) && contains(out, string(l.dir)) {
		return fmt.Errorf("%s holds the private key in %s, which would be published with it; export to another folder", out, l.dir.path(keyFile))
	}
	folders := make([]string, len(l.spans))
	for i, s := range l.spans {
		if folders[i] = out; i > 0 {
			folders[i] = filepath.Join(out, feed.ShortName(s.Head.FeedID))
		}
		if err := l.checkExported(filepath.Join(folders[i], "feed"), s); err != nil {
			return err
		}
	}
	for i, s := range slices.Backward(l.spans) {
		snapshot, err := l.openingSnapshot(s)
		if err != nil {
			return err
		}
		if err := l.exportDocuments(filepath.Join(folders[i], documentsDir), append(snapshot, digests...)); err != nil {
			return err
		}
		if err := l.exportFeed(filepath.Join(folders[i], "feed"), s); err != nil {
			return err
		}
	}
	return nil
}

// contains reports whether dir is outer or lies within it.
func contains(outer, dir string) bool {
	want, err := os.Stat(outer)
	if err != nil {
		return false
	}
	var previous os.FileInfo
	for ; ; dir += string(filepath.Separator) + ".." { // not cleaned, so that links are followed
		info, err := os.Stat(dir)
		if err != nil || os.SameFile(info, previous) {
			return false
		}
		if os.SameFile(info, want) {
			return true
		}
		previous = info
	}
}

// closing returns what stands after the entries in a key's whole page.
func (s span) closing() []byte {
	return feed.ClosePage(nil, s.Head.FeedID, feed.NoSeq, s.Head.Seq, &s.Head)
}

// checkExported reads only the head of an earlier export, which is at its end.
func (l *Log) checkExported(path string, s span) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, _ = file.Seek(-2*int64(len(s.closing())), io.SeekEnd) // a shorter file is read whole
	end, _ := io.ReadAll(file)                               // what cannot be read does not parse
	page, err := feed.ParsePage(append([]byte(feed.PageOpening), end[max(0, bytes.LastIndexByte(end, ']')):]...))
	if err != nil || page.Head == nil || page.FeedID != s.Head.FeedID {
		return fmt.Errorf("%s exists and is not an export of %s; remove it, or export to another folder", path, s.Head.FeedID)
	}
	if err := l.Check(page.Head.Position()); err != nil {
		return fmt.Errorf("according to %s, %w", path, err)
	}
	return nil
}

// openingSnapshot returns the digest in the checkpoint at which a key's feed begins, if it does.
func (l *Log) openingSnapshot(s span) ([]string, error) {
	if s.From == 0 {
		return nil, nil
	}
	page, err := l.verified(s, s.From-1, 1)
	if err != nil {
		return nil, err
	}
	checkpoint, _ := page.Entries[0].Checkpoint() // another program's successor may begin without one
	return []string{checkpoint.StateDigest}, nil
}

// exportDocuments may write in place, since no exported entry names a new document yet.
func (l *Log) exportDocuments(folder string, digests []string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, digest := range digests {
		document, err := l.Document(digest)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		digits, _ := feed.DigestHex(digest)
		target := filepath.Join(folder, digits)
		if old, _ := os.ReadFile(target); !bytes.Equal(old, document) {
			if err := os.WriteFile(target, document, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) exportFeed(path string, s span) error {
	file, lines, err := l.open(s, s.From-1)
	if err != nil {
		return err
	}
	defer file.Close()
	opening, closing := []byte(feed.PageOpening), s.closing()
	size := lines.Size() - 1 // the last line's end becomes no comma
	if size+int64(len(opening)+len(closing)) > feed.MaxPageSize {
		return fmt.Errorf("%w: it would be %d MiB, and subscribers read %d MiB at most", ErrTooLong, size>>20, feed.MaxPageSize>>20)
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // It only removes a leftover.
	page := io.MultiReader(bytes.NewReader(opening), commas{io.LimitReader(lines, size)}, bytes.NewReader(closing))
	if _, err := io.Copy(pending, page); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// commas reads lines of canonical JSON as the items of an array.
type commas struct{ io.Reader }

func (c commas) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	for line := range bytes.Lines(p[:n]) {
		if last := &line[len(line)-1]; *last == '\n' {
			*last = ','
		}
	}
	return n, err
}
