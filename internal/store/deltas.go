package store

import (
	"database/sql"
	"time"

	"verifeed/profiles/registry"
)

// A Delta is one step of a copy of the directory that takes whole records.
type Delta struct {
	Seq      int64
	AgentID  string
	IssuedAt time.Time    // zero if the entry does not say
	Record   sql.RawBytes // nil if the agent is deregistered, or its current record is not in hand
	Tries    *int         // that a mirror has made at a record that it still wants
}

const (
	// No entry held names an agent of the snapshot at which a mirror began.
	// Each took an entry before the first, so each has one of those seqs.
	seededDeltas = `SELECT n - 1, id, (SELECT ` + issuedAt + ` FROM log ORDER BY seq LIMIT 1), body, tries
		FROM agents LEFT JOIN records USING (seq) LEFT JOIN wanted ON agent = n
		WHERE n > ?1 + 1 AND n <= (SELECT min(seq) FROM log) AND seq < 0 ORDER BY n`
	loggedDeltas = `SELECT log.seq, id, ` + issuedAt + `, body, tries
		FROM log CROSS JOIN agents ON n = log.agent LEFT JOIN records ON records.seq = log.seq
		LEFT JOIN wanted ON wanted.agent = n AND agents.seq = log.seq
		WHERE log.seq > ?1 AND (typeof(body) = 'blob' OR agents.seq = log.seq OR
			instr(entry, CAST('` + registry.TypeDeregistered + `' AS BLOB)) AND CAST(entry AS TEXT) ->> '$.payload.type' = '` + registry.TypeDeregistered + `')
		ORDER BY log.seq`
)

// EachDelta calls next with the deltas after since, until it returns false. It
// passes over superseded records that are not kept. The value is valid for that call.
func (v *View) EachDelta(since int64, next func(*Delta) bool) (err error) {
	var d Delta
	more := true
	for _, query := range []string{seededDeltas, loggedDeltas} {
		if more && err == nil {
			err = v.rows(query, args{since}, func() bool { more = next(&d); return more }, &d.Seq, &d.AgentID, stamp{&d.IssuedAt}, &d.Record, &d.Tries)
		}
	}
	return err
}
