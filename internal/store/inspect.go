package store

import (
	"database/sql"
	"errors"

	"verifeed/feed"
)

// A LogRow is one entry of our log, with what other tables keep for it.
type LogRow struct {
	Seq        int64
	Entry      []byte
	AgentID    string // of the agent that it is filed under, or ""
	RecordHash string // that its record is filed under, or ""
	Record     []byte // nil unless it is kept
}

// EachLogRow calls next for the rows after since, in order, until it returns
// false. The value and its bytes are valid for that call.
func (v *View) EachLogRow(since int64, next func(*LogRow) bool) error {
	var (
		row                 LogRow
		entry, hash, record sql.RawBytes
	)
	return v.rows(`SELECT log.seq, entry, coalesce(id, ''), hash, body FROM log LEFT JOIN agents ON n = agent
		LEFT JOIN records ON records.seq = log.seq WHERE log.seq > ? ORDER BY log.seq`, args{since}, func() bool {
		if row.Entry, row.Record, row.RecordHash = entry, record, ""; hash != nil {
			row.RecordHash = feed.FormatDigest(hash)
		}
		return next(&row)
	}, &row.Seq, &entry, &row.AgentID, &hash, &record)
}

// AllAgents returns up to limit agents after row n, listed or not.
func (v *View) AllAgents(after int64, limit int) ([]Agent, error) {
	return collect(v.conn, selectAgents+`WHERE n > ? ORDER BY n LIMIT ?`, args{after, limit}, (*Agent).columns)
}

// Indexed returns what an agent is found by: its alias, and its capabilities' interfaces by name.
func (v *View) Indexed(n int64) (alias string, offers map[string]string, err error) {
	if _, err := v.row(`SELECT coalesce(alias, '') FROM agents WHERE n = ?`, args{n}, &alias); err != nil {
		return "", nil, err
	}
	var name, iface string
	offers = map[string]string{}
	err = v.rows(`SELECT capability, interface FROM offers WHERE agent = ?`, args{n}, func() bool { offers[name] = iface; return true }, &name, &iface)
	return alias, offers, err
}

// CountRecords returns how many of an agent's records are kept.
func (v *View) CountRecords(agentID string) (int64, error) {
	return v.count(`SELECT count(*) FROM records WHERE body IS NOT NULL
		AND seq IN (SELECT seq FROM log WHERE agent = (SELECT n FROM agents WHERE id = ?))`, agentID)
}

// FeedRows returns the N of up to limit subscriptions after row n.
func (v *View) FeedRows(after int64, limit int) ([]int64, error) {
	return collect(v.conn, `SELECT n FROM feeds WHERE n > ? ORDER BY n LIMIT ?`, args{after, limit}, itself[int64])
}

// CountEntries returns how many entries are held, ours and agents'.
func (v *View) CountEntries() (int64, error) {
	return v.count(`SELECT (SELECT coalesce(max(seq) - min(seq) + 1, 0) FROM log) +
		(SELECT coalesce(sum(max(seq - first_seq + 1, 0)), 0) FROM feeds WHERE entry_hash != '')`)
}

// FeedDocument returns a feed's own copy of a document, or nil.
func (v *View) FeedDocument(n int64, digest string) (body []byte, err error) {
	_, err = v.row(`SELECT body FROM documents WHERE feed = ? AND hash = ?`, args{n, sum(digest)}, &body)
	return body, err
}

// SnapshotDigests returns the digests of the kept snapshots, by the seq of their checkpoints.
func (v *View) SnapshotDigests() (map[int64]string, error) {
	var (
		digests = map[int64]string{}
		seq     int64
		digest  sum
	)
	return digests, v.rows(`SELECT seq, hash FROM snapshots`, nil, func() bool { digests[seq] = string(digest); return true }, &seq, &digest)
}

// Tables returns the names of the tables.
func (v *View) Tables() ([]string, error) {
	return collect(v.conn, `SELECT name FROM sqlite_schema WHERE type = 'table'`, nil, itself[string])
}

// CheckTable has SQLite check a table's pages and indexes, and returns the first fault that it finds.
func (v *View) CheckTable(name string) error {
	var verdict string
	if _, err := v.row(`SELECT * FROM pragma_integrity_check(?)`, args{name}, &verdict); err != nil || verdict == "ok" {
		return err
	}
	return errors.New(verdict)
}
