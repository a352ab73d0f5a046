package store

import (
	"database/sql"

	"verifeed/profiles/registry"
)

// EachDelta calls next with our entries after since that commit to a record
// which is kept, or that deregister, until it returns false. Seldom, another
// entry comes with no record. The bytes are valid for that call.
func (v *View) EachDelta(since int64, next func(seq int64, entry, record []byte) bool) error {
	var (
		seq           int64
		entry, record sql.RawBytes
	)
	return v.rows(`SELECT seq, entry, body FROM log LEFT JOIN records USING (seq)
		WHERE seq > ? AND (typeof(body) = 'blob' OR instr(entry, CAST(? AS BLOB))) ORDER BY seq`,
		args{since, registry.TypeDeregistered}, func() bool { return next(seq, entry, record) }, &seq, &entry, &record)
}
