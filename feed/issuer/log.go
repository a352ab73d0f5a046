package issuer

import (
	"errors"
	"fmt"
	"os"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// A Log is a feed as it stood when it was read. It is safe for concurrent use.
type Log struct {
	dir   directory
	spans []span // oldest first
}

// Read returns the feed in a directory, up to its head.
func Read(dir string) (*Log, error) {
	l := &Log{dir: directory(dir)}
	data, err := os.ReadFile(l.dir.path(headsFile))
	switch {
	case errors.Is(err, os.ErrNotExist) && l.dir.has(keyFile):
		return nil, fmt.Errorf("in %s %w", dir, ErrNoLog)
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%w in %s", ErrNoFeed, dir)
	case err != nil:
		return nil, err
	}
	if l.spans, err = parseHeads(data); err != nil {
		return nil, fmt.Errorf("%s %w", l.dir.path(headsFile), err)
	}
	if info, err := os.Stat(l.dir.path(logFile)); err != nil || info.Size() < l.current().End {
		return nil, fmt.Errorf("%s is missing or cut short: %w", l.dir.path(logFile), ErrNoLog)
	}
	return l, nil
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
