package store

import (
	"bytes"
	"database/sql"
	"errors"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry"
)

// A Key is one of the keys that have signed our log, one after another.
type Key struct {
	FirstSeq int64
	FeedID   string
	Head     *feed.Head // its latest, or nil if it has signed nothing
}

// Tip returns the position that the key's head names.
func (k Key) Tip() feed.Position {
	if k.Head == nil {
		return feed.Position{}
	}
	return k.Head.Position()
}

// Totals are the registry's counters.
type Totals struct {
	EntriesVerified int64 // agents' entries committed
	Agents          int64 // registered now
	Checkpoint      int64 // the seq of our latest checkpoint, or feed.NoSeq
}

// Totals returns the counters.
func (v *View) Totals() (t Totals, err error) {
	_, err = v.row(`SELECT entries_verified, agents, checkpoint FROM totals`, nil, &t.EntriesVerified, &t.Agents, &t.Checkpoint)
	return t, err
}

// Keys returns our log's keys. The last is the one in use.
func (v *View) Keys() ([]Key, error) {
	keys, err := collect(v.conn, `SELECT first_seq, feed_id, head FROM keys ORDER BY first_seq`, nil,
		func(k *Key) []any { return []any{&k.FirstSeq, &k.FeedID, asJSON[*feed.Head]{&k.Head}} })
	if err == nil && len(keys) == 0 {
		err = errors.New("the database names no key; restore a backup")
	}
	return keys, err
}

// AddKey makes a key the one in use, from a seq on.
func (tx *Tx) AddKey(feedID string, firstSeq int64) error {
	return tx.exec(`INSERT INTO keys VALUES (?, ?, NULL)`, firstSeq, feedID)
}

// SetHead stores a key's latest head.
func (tx *Tx) SetHead(head *feed.Head) error {
	return tx.exec(`UPDATE keys SET head = ? WHERE feed_id = ?`, head.AppendJSON(nil), head.FeedID)
}

// LastSeq returns the seq of our log's last entry, or feed.NoSeq.
func (v *View) LastSeq() (int64, error) { return v.count(`SELECT coalesce(max(seq), -1) FROM log`) }

// EachLogEntry calls next with the canonical bytes of our entries after since,
// in order, until it returns false. The bytes are valid for that call.
func (v *View) EachLogEntry(since int64, next func(seq int64, entry []byte) bool) error {
	var (
		seq   int64
		entry sql.RawBytes
	)
	return v.rows(`SELECT seq, entry FROM log WHERE seq > ? ORDER BY seq`, args{since}, func() bool { return next(seq, entry) }, &seq, &entry)
}

// LogEntry returns one entry of our log, or nil.
func (v *View) LogEntry(seq int64) (*feed.Entry, error) {
	var data []byte
	_, err := v.row(`SELECT entry FROM log WHERE seq = ?`, args{seq}, &data)
	return parseEntry(data, err)
}

// LogPage returns a page of the entries that one key signed, up to its head.
func (v *View) LogPage(key Key, since int64, limit int) (feedhttp.Served, error) {
	page := newPageBuilder(key.FeedID, since, limit, key.Head)
	err := v.EachLogEntry(max(since, key.FirstSeq-1), page.add)
	return page.finish(), err
}

// AppendLog stores our log's next entry, and folds it into the directory, so
// that the two cannot differ. change is the entry's, or nil. A listed agent has
// no capabilities until its record is put.
func (tx *Tx) AppendLog(e *feed.Entry, change *registry.Change, now time.Time) (agent *Agent, err error) {
	var about any
	if change != nil {
		if agent, err = tx.foldChange(e.Seq, change, now); err != nil {
			return nil, err
		}
		about = agent.N
	}
	if e.Type == feed.CheckpointType {
		if err := tx.exec(`UPDATE totals SET checkpoint = ?`, e.Seq); err != nil {
			return nil, err
		}
	}
	tx.scratch = e.AppendJSON(tx.scratch[:0])
	return agent, tx.exec(`INSERT INTO log VALUES (?, ?, ?)`, e.Seq, about, tx.scratch)
}

// issuedAt selects an entry's issued_at, for a [stamp], without parsing the entry.
// Only a digest and a DID come before it.
const issuedAt = `substr(entry, instr(entry, CAST('"issued_at":"' AS BLOB)) + 13, 48)`

// A stamp reads a time up to its closing quote. A mirrored log may hold any text there, which is the zero time.
type stamp struct{ t *time.Time }

func (s stamp) Scan(src any) error {
	raw, _ := src.([]byte)
	if text, _, _ := bytes.Cut(raw, []byte(`"`)); s.t.UnmarshalText(text) != nil {
		*s.t = time.Time{}
	}
	return nil
}

// IssuedAt returns when one of our entries was issued, or the zero time if it does not say.
func (v *View) IssuedAt(seq int64) (at time.Time, err error) {
	_, err = v.row(`SELECT `+issuedAt+` FROM log WHERE seq = ?`, args{seq}, stamp{&at})
	return at, err
}
