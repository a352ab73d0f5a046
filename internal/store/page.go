package store

import (
	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// A pageBuilder makes a page of stored entries, without parsing them.
type pageBuilder struct {
	feedID      string
	since, last int64
	room        int
	head        *feed.Head
	entries     []byte
}

func newPageBuilder(feedID string, since int64, limit int, head *feed.Head) *pageBuilder {
	b := &pageBuilder{feedID: feedID, since: since, last: since, room: limit, head: head}
	if head != nil && head.Seq > since {
		const usualEntry = 720
		b.entries = make([]byte, 0, min(int64(limit), head.Seq-since)*usualEntry)
	}
	return b
}

// add takes the next entry if the head covers it, and reports whether there is room for more.
func (b *pageBuilder) add(seq int64, entry []byte) bool {
	if b.head == nil || seq > b.head.Seq {
		return false
	}
	if len(b.entries) > 0 {
		b.entries = append(b.entries, ',')
	}
	b.entries, b.last = append(b.entries, entry...), seq
	b.room--
	return b.room > 0 && len(b.entries) < feedhttp.PageBytes
}

func (b *pageBuilder) finish() feedhttp.Served {
	page := feed.AppendPage(make([]byte, 0, len(b.entries)+600), b.feedID, b.since, b.entries, b.last, b.head)
	return feedhttp.Served{JSON: page, Last: b.last}
}
