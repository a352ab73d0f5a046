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
	page        []byte
}

func newPageBuilder(feedID string, since int64, limit int, head *feed.Head) *pageBuilder {
	b := &pageBuilder{feedID: feedID, since: since, last: since, room: limit, head: head}
	const usualEntry, closing = 720, 600
	size := int64(closing)
	if head != nil && head.Seq > since {
		size += min(int64(limit), head.Seq-since) * usualEntry
	}
	b.page = append(make([]byte, 0, size), feed.PageOpening...)
	return b
}

// add takes the next entry if the head covers it, and reports whether there is room for more.
func (b *pageBuilder) add(seq int64, entry []byte) bool {
	if b.head == nil || seq > b.head.Seq {
		return false
	}
	if len(b.page) > len(feed.PageOpening) {
		b.page = append(b.page, ',')
	}
	b.page, b.last = append(b.page, entry...), seq
	b.room--
	return b.room > 0 && len(b.page) < feedhttp.PageBytes
}

func (b *pageBuilder) finish() feedhttp.Served {
	return feedhttp.Served{JSON: feed.ClosePage(b.page, b.feedID, b.since, b.last, b.head), Last: b.last}
}
