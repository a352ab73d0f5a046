package store

import (
	"encoding/hex"
	"strings"
)

// The reads of someone who browses: newest first, by time, and by the start of a hash.

// SeqsAbout returns the seqs of up to limit of our entries about an agent, before a seq, newest first.
func (v *View) SeqsAbout(agent, before int64, limit int) ([]int64, error) {
	return collect(v.conn, `SELECT seq FROM log WHERE agent = ? AND seq < ? ORDER BY seq DESC LIMIT ?`, args{agent, before, limit}, itself[int64])
}

// FirstSeq returns the seq of the first entry held, which is 0 unless a mirror began at a checkpoint.
func (v *View) FirstSeq() (int64, error) { return v.count(`SELECT coalesce(min(seq), 0) FROM log`) }

// RecordWithin is [View.RecordAt], but passes over a record of more than size bytes without reading it.
func (v *View) RecordWithin(seq int64, size int) (body []byte, err error) {
	_, err = v.row(`SELECT body FROM records WHERE seq = ? AND length(body) <= ?`, args{seq, size}, &body)
	return body, err
}

// LatestEvidence returns up to limit proofs before row n, newest first, against one feed or, given "", against any.
func (v *View) LatestEvidence(feedID string, before int64, limit int) ([]Evidence, error) {
	if feedID == "" {
		return collect(v.conn, `SELECT * FROM evidence WHERE n < ? ORDER BY n DESC LIMIT ?`, args{before, limit}, (*Evidence).columns)
	}
	return collect(v.conn, `SELECT * FROM evidence WHERE feed_id = ? AND n < ? ORDER BY n DESC LIMIT ?`, args{feedID, before, limit}, (*Evidence).columns)
}

// MinHashDigits is the fewest hex digits by which a hash can be found.
const MinHashDigits = 8

// Hashed is what has a hash that starts with some digits.
type Hashed struct {
	Entries []int64  // our entries
	Records []int64  // our entries that commit to such a record
	Feeds   []string // the feeds that name such a document
}

// FindHash returns up to limit things of each kind whose hash starts with these
// lower-case hex digits. Any other text finds nothing.
func (v *View) FindHash(digits string, limit int) (found Hashed, err error) {
	const all = 64
	pad := max(all-len(digits), 0)
	low, bad := hex.DecodeString(digits + strings.Repeat("0", pad))
	high, _ := hex.DecodeString(digits + strings.Repeat("f", pad))
	if bad != nil || len(digits) < MinHashDigits || len(digits) > all {
		return found, nil
	}
	found.Entries, err = collect(v.conn, `WITH RECURSIVE blocks(n) AS (SELECT max(seq) >> 9 FROM log UNION ALL SELECT n - 1 FROM blocks WHERE n > 0)
		SELECT seq FROM blocks CROSS JOIN log INDEXED BY log_by_hash
		WHERE seq >> 9 = n AND substr(entry, 23, 8) = substr(?1, 1, 8) AND substr(entry, 23, length(?1)) = ?1 LIMIT ?2`,
		args{[]byte(digits), limit}, itself[int64])
	if err != nil {
		return found, err
	}
	found.Records, err = collect(v.conn, `SELECT seq FROM records WHERE hash BETWEEN ? AND ? AND +seq >= 0 LIMIT ?`, args{low, high, limit}, itself[int64])
	if err != nil {
		return found, err
	}
	found.Feeds, err = collect(v.conn, `SELECT id FROM documents CROSS JOIN feeds ON n = feed WHERE hash BETWEEN ? AND ? LIMIT ?`,
		args{low, high, limit}, itself[string])
	return found, err
}
