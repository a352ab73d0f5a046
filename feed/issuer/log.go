// Package issuer keeps a feed on disk, and publishes it: by an HTTP handler, as
// static files, or by pushing to a registry. It knows no profile.
//
// A feed's directory holds:
//
//	key           the private key, in hex, unless the caller keeps it elsewhere
//	log.jsonl     every entry, a line each; it is only appended to
//	heads.json    the format version, and for each key its signed head and its part of the log
//	documents/    what entries name, by hash
//
// A [Feed] writes, under a lock: documents, then entries, then the head, each
// synced before the next. A [Log] reads, with no lock and no key, and stops at
// the head. So nothing is published that a crash could take back.
package issuer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sort"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

const formatVersion = 1

const (
	keyFile       = "key"
	stagedKeyFile = "key.new"
	logFile       = "log.jsonl"
	headsFile     = "heads.json"
	documentsDir  = "documents"
)

var (
	// ErrNoFeed says that a directory holds neither a key nor a log.
	ErrNoFeed = errors.New("there is no feed")
	// ErrNoLog says that there is a key without its log. Signing would fork the feed.
	ErrNoLog = errors.New("there is a key without its log, and signing again from the start would fork the feed")
	// ErrStale says that the key has signed something which this log lacks.
	ErrStale = errors.New("this directory is an old or second copy of the feed, and publishing from it would fork the feed")
)

// A span is one key's entries, which lie together in the log.
type span struct {
	Head  feed.Head `json:"head"`
	First int64     `json:"first_seq"`   // held
	From  int64     `json:"served_from"` // above First once pruned
	Start int64     `json:"start"`       // offsets in the log
	End   int64     `json:"end"`
}

type heads struct {
	Version int    `json:"version"`
	Keys    []span `json:"keys"`
}

// A Log is a feed as it stood when it was read. It is safe for concurrent use.
type Log struct {
	dir   string
	spans []span // oldest first
}

// Read returns the feed in a directory, up to its head.
func Read(dir string) (*Log, error) {
	l := &Log{dir: dir}
	data, err := os.ReadFile(l.path(headsFile))
	switch {
	case errors.Is(err, os.ErrNotExist) && l.has(keyFile):
		return nil, fmt.Errorf("in %s %w", dir, ErrNoLog)
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%w in %s", ErrNoFeed, dir)
	case err != nil:
		return nil, err
	}
	if l.spans, err = parseHeads(data); err != nil {
		return nil, fmt.Errorf("%s %w", l.path(headsFile), err)
	}
	if info, err := os.Stat(l.path(logFile)); err != nil || info.Size() < l.current().End {
		return nil, fmt.Errorf("%s is missing or cut short: %w", l.path(logFile), ErrNoLog)
	}
	return l, nil
}

func parseHeads(data []byte) ([]span, error) {
	var format struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version > formatVersion {
		return nil, fmt.Errorf("has format %d and this program knows %d; run the newer release that wrote it", format.Version, formatVersion)
	}
	var h heads
	sound := json.Unmarshal(data, &h) == nil && h.Version == formatVersion && len(h.Keys) > 0
	var end int64
	for _, s := range h.Keys {
		sound = sound && s.Start == end && s.Start < s.End && 0 <= s.First && s.First <= s.From && s.From <= s.Head.Seq
		end = s.End
	}
	if !sound {
		return nil, errors.New("is damaged; restore the feed into an empty directory")
	}
	return h.Keys, nil
}

func (l *Log) path(name ...string) string { return filepath.Join(l.dir, filepath.Join(name...)) }

func (l *Log) has(name ...string) bool {
	_, err := os.Lstat(l.path(name...))
	return err == nil
}

func (l *Log) current() span { return l.spans[len(l.spans)-1] }

// ID returns the DID of the current key.
func (l *Log) ID() string { return l.current().Head.FeedID }

// IDs returns the DID of every key that has signed, oldest first.
func (l *Log) IDs() []string {
	ids := make([]string, len(l.spans))
	for i := range l.spans {
		ids[i] = l.spans[i].Head.FeedID
	}
	return ids
}

// Tip returns the position of the last entry.
func (l *Log) Tip() feed.Position {
	head := l.current().Head
	return head.Position()
}

// From returns the first seq that is served under the current key: 0, or that of a checkpoint.
func (l *Log) From() int64 { return l.current().From }

// Document returns the document with a digest, or an error that is [os.ErrNotExist].
func (l *Log) Document(digest string) ([]byte, error) {
	digits, ok := feed.DigestHex(digest)
	if !ok {
		return nil, os.ErrNotExist
	}
	data, err := os.ReadFile(l.path(documentsDir, digits))
	if err == nil && feed.Digest(data) != digest {
		return nil, fmt.Errorf("%s is damaged, so the %w", l.path(documentsDir, digits), os.ErrNotExist)
	}
	return data, err
}

// Walk verifies the current key's served entries after since, and calls visit with each.
func (l *Log) Walk(since int64, visit func(*feed.Entry) error) error {
	s := l.current()
	for since = max(since, s.From-1); since < s.Head.Seq; {
		page, err := l.verified(s, since, feedhttp.DefaultLimit)
		if err != nil {
			return err
		}
		for i := range page.Entries {
			if err := visit(&page.Entries[i]); err != nil {
				return err
			}
		}
		since += int64(len(page.Entries))
	}
	return nil
}

// Check returns an error that is [ErrStale] if the log ends before a position
// which one of its keys is known to have signed, or has another entry there.
// A position with no hash is checked by its seq alone.
func (l *Log) Check(signed feed.Position) error {
	if tip := l.Tip(); signed.Seq > tip.Seq {
		return fmt.Errorf("entry %d has been signed, and the log ends at %d: %w", signed.Seq, tip.Seq, ErrStale)
	}
	s := l.spanAfter(signed.Seq - 1)
	if signed.Seq < s.First || signed.Hash == "" {
		return nil
	}
	page, err := l.verified(s, signed.Seq-1, 1)
	if err == nil && page.Entries[0].Hash != signed.Hash {
		return fmt.Errorf("another entry %d has been signed than the one in the log: %w", signed.Seq, ErrStale)
	}
	return err
}

// spanAfter picks the key that signed the entry after since, or else the current one.
func (l *Log) spanAfter(since int64) span {
	for _, s := range l.spans {
		if since < s.Head.Seq {
			return s
		}
	}
	return l.current()
}

// verified returns a page that has entries, and begins directly after since.
func (l *Log) verified(s span, since int64, limit int) (*feed.Page, error) {
	served, err := l.page(s, since, since, limit)
	if err != nil {
		return nil, err
	}
	page, err := feed.ParsePage(served.JSON)
	if err == nil {
		err = page.Verify(s.Head.FeedID)
	}
	if err == nil && page.Entry(since+1) == nil {
		err = fmt.Errorf("entry %d is missing", since+1)
	}
	if err != nil {
		return nil, l.damaged(err)
	}
	return page, nil
}

func (l *Log) damaged(err error) error {
	return fmt.Errorf("%s is damaged; restore the feed into an empty directory (%w)", l.path(logFile), err)
}

// page answers a request for since with up to limit of a key's entries, from
// the one that follows after.
func (l *Log) page(s span, since, after int64, limit int) (feedhttp.Served, error) {
	page, last := []byte(feed.PageOpening), since
	if after = max(after, s.First-1); after < s.Head.Seq {
		file, lines, err := l.open(s, after)
		if err != nil {
			return feedhttp.Served{}, err
		}
		defer file.Close()
		r := bufio.NewReader(lines)
		for last = after; last < min(s.Head.Seq, after+int64(limit)) && len(page) < feedhttp.PageBytes; last++ {
			line, err := r.ReadBytes('\n')
			if err != nil {
				return feedhttp.Served{}, l.damaged(err)
			}
			page = append(append(page, line[:len(line)-1]...), ',')
		}
		page = page[:len(page)-1]
	}
	return feedhttp.Served{JSON: feed.ClosePage(page, s.Head.FeedID, since, last, &s.Head), Last: last}, nil
}

// open returns the lines of a key's entries after a seq. It finds the first by
// bisecting the file, so there is no index to keep in step.
func (l *Log) open(s span, after int64) (io.Closer, *io.SectionReader, error) {
	file, err := os.Open(l.path(logFile))
	if err != nil {
		return nil, nil, err
	}
	start := s.Start
	if after >= s.First {
		// Find the first byte from which the next whole line is past after: that
		// byte is the start of the line before.
		lineAfter := func(offset int) (at, seq int64) {
			at = s.Start + int64(offset)
			r := bufio.NewReader(io.NewSectionReader(file, at, s.End-at))
			rest, _ := r.ReadBytes('\n')
			line, _ := r.ReadBytes('\n')
			if at += int64(len(rest)); at == s.End {
				return at, s.Head.Seq + 1
			}
			e, parseErr := feed.ParseEntry(line)
			if parseErr != nil {
				err = parseErr
			}
			return at, e.Seq
		}
		start, _ = lineAfter(sort.Search(int(s.End-s.Start), func(offset int) bool {
			_, seq := lineAfter(offset)
			return seq > after
		}))
	}
	if err != nil {
		return nil, nil, errors.Join(l.damaged(err), file.Close())
	}
	return file, io.NewSectionReader(file, start, s.End-start), nil
}
