package store

import (
	"bytes"
	"database/sql"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// runSize is the size at which a row of entries is closed: large enough that a
// backlog costs few rows, small enough that reading one entry is cheap.
const runSize = 64 << 10

// keptSkips is how many of a feed's skipped entries keep their cause.
const keptSkips = 20

// AppendEntries stores a feed's next entries, and returns the bytes that took.
// If head is that of the last, it is kept too, as half of a proof of equivocation.
func (tx *Tx) AppendEntries(n int64, entries []feed.Entry, head *feed.Head) (size int, err error) {
	start, lines := 0, tx.scratch[:0]
	for i := range entries {
		if lines = append(entries[i].AppendJSON(lines), '\n'); len(lines) < runSize && i < len(entries)-1 {
			continue
		}
		own := headOf(&entries[i], head)
		if err := tx.exec(`INSERT INTO runs VALUES (?, ?, ?, ?, ?)`, n, entries[start].Seq, entries[i].Seq, lines, own); err != nil {
			return 0, err
		}
		size += len(lines) + len(own)
		start, lines = i+1, lines[:0]
	}
	tx.scratch = lines
	tx.verified += int64(len(entries))
	return size, nil
}

// headOf returns the bytes of the first of heads that names an entry, or nil.
func headOf(e *feed.Entry, heads ...*feed.Head) []byte {
	for _, head := range heads {
		if head != nil && head.Position() == e.Position() {
			return head.AppendJSON(nil)
		}
	}
	return nil
}

// HeadAt returns the signed head that a feed showed at a seq, or nil.
func (v *View) HeadAt(n, seq int64) (head *feed.Head, err error) {
	_, err = v.row(`SELECT head FROM runs WHERE feed = ? AND last_seq = ?`, args{n, seq}, asJSON[*feed.Head]{&head})
	return head, err
}

// DeleteEntries deletes a feed's entries, before it is joined again further on.
func (tx *Tx) DeleteEntries(n int64) error { return tx.exec(`DELETE FROM runs WHERE feed = ?`, n) }

// EachEntry calls next with the canonical bytes of a feed's entries after
// since, in order, until it returns false. The bytes are valid for that call.
func (v *View) EachEntry(n, since int64, next func(seq int64, entry []byte) bool) error {
	var (
		seq   int64
		lines sql.RawBytes
	)
	return v.rows(`SELECT first_seq, entries FROM runs WHERE feed = ? AND last_seq > ? ORDER BY last_seq`, args{n, since}, func() bool {
		for line := range bytes.Lines(lines) {
			if seq > since && !next(seq, line[:len(line)-1]) {
				return false
			}
			seq++
		}
		return true
	}, &seq, &lines)
}

// Entry returns one entry of a feed, or nil if it is not held.
func (v *View) Entry(n, seq int64) (*feed.Entry, error) {
	var data []byte
	err := v.EachEntry(n, seq-1, func(found int64, entry []byte) bool {
		if found == seq {
			data = bytes.Clone(entry)
		}
		return false
	})
	return parseEntry(data, err)
}

func parseEntry(data []byte, err error) (*feed.Entry, error) {
	if data == nil || err != nil {
		return nil, err
	}
	e, err := feed.ParseEntry(data)
	if err != nil {
		return nil, err
	}
	return &e, nil
}

// Relay returns a page of an agent's own feed, as far as the latest signed
// head that has been reached.
func (v *View) Relay(f *Feed, since int64, limit int) (feedhttp.Served, error) {
	page := newPageBuilder(f.ID, since, limit, f.Cursor.Reached)
	err := v.EachEntry(f.N, since, page.add)
	return page.finish(), err
}

// Skips returns a feed's latest skipped entries, oldest first.
func (v *View) Skips(n int64) ([]feedhttp.Skip, error) {
	return collect(v.conn, `SELECT seq, cause FROM skips WHERE feed = ? ORDER BY seq`, args{n},
		func(s *feedhttp.Skip) []any { return []any{&s.Seq, &s.Cause} })
}

// AddSkips notes skipped entries, and forgets all but the latest.
func (tx *Tx) AddSkips(n int64, skips []feedhttp.Skip) error {
	if len(skips) == 0 {
		return nil
	}
	for _, skip := range skips[max(0, len(skips)-keptSkips):] {
		if err := tx.exec(`INSERT OR REPLACE INTO skips VALUES (?, ?, ?)`, n, skip.Seq, skip.Cause); err != nil {
			return err
		}
	}
	return tx.exec(`DELETE FROM skips WHERE feed = ?1 AND seq <= (SELECT seq FROM skips WHERE feed = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)`, n, keptSkips)
}
