package issuer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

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
	return fmt.Errorf("%s is damaged; restore the feed into an empty directory (%w)", l.dir.path(logFile), err)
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
	file, err := os.Open(l.dir.path(logFile))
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
