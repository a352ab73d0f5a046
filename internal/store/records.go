package store

import (
	"context"
	"database/sql"
	"time"

	"verifeed/profiles/registry"
)

// keepSuperseded is how long a record is served after a later one replaces it.
const keepSuperseded = 30 * 24 * time.Hour

// An Update is what the directory should now say of an agent.
type Update struct {
	AgentID string
	Record  *registry.Record // nil to deregister
	Body    []byte           // the record's canonical form
	Reason  string           // of a deregistration
}

// PutRecord stores a listed agent's current record, whose digest is its facts_hash.
func (tx *Tx) PutRecord(a *Agent, record *registry.Record, body []byte) error {
	if err := tx.exec(`INSERT OR REPLACE INTO records VALUES (?, ?, ?)`, a.Seq, sum(a.FactsHash), body); err != nil {
		return err
	}
	basis := &record.Metadata.Basis
	if basis.Alias != "" {
		if err := tx.exec(`UPDATE agents SET alias = ? WHERE n = ?`, basis.Alias, a.N); err != nil {
			return err
		}
	}
	for name, offer := range basis.Capabilities {
		if err := tx.exec(`INSERT INTO offers VALUES (?, ?, ?)`, a.N, name, offer.Interface); err != nil {
			return err
		}
	}
	return nil
}

// supersede takes an agent's record out of the directory, and starts its time to expire.
func (tx *Tx) supersede(a *Agent, now time.Time) error {
	if err := tx.execEach(args{a.N}, `DELETE FROM offers WHERE agent = ?`, `DELETE FROM terms WHERE agent = ?`); err != nil {
		return err
	}
	return tx.exec(`INSERT OR IGNORE INTO superseded VALUES (?, ?)`, millis{&now}, a.Seq)
}

// RecordAt returns the record that our entry at seq commits to, or nil if it is not kept.
func (v *View) RecordAt(seq int64) (body []byte, err error) {
	_, err = v.row(`SELECT body FROM records WHERE seq = ?`, args{seq}, &body)
	return body, err
}

// EachRecord calls next with the row and record of each listed agent after row
// n, until it returns false. A record that is not in hand is nil. The bytes are valid for that call.
func (v *View) EachRecord(after int64, next func(row int64, record []byte) bool) error {
	var (
		row    int64
		record sql.RawBytes
	)
	return v.rows(`SELECT n, body FROM agents LEFT JOIN records USING (seq) WHERE n > ? AND listed ORDER BY n`, args{after},
		func() bool { return next(row, record) }, &row, &record)
}

// CurrentRecord returns a listed agent's record, or nil if there is none or its
// entry is after a seq. It is one statement, so it needs no transaction.
func (db *DB) CurrentRecord(ctx context.Context, agentID string, through int64) (body []byte, err error) {
	err = db.withReader(ctx, func(c *conn) error {
		_, err := c.row(`SELECT body FROM agents JOIN records USING (seq) WHERE id = ? AND listed AND seq <= ?`, args{agentID, through}, &body)
		return err
	})
	return body, err
}

// Record returns the record with a digest. One that has expired or been erased
// is known, and has no body.
func (v *View) Record(digest string) (body []byte, known bool, err error) {
	err = v.rows(`SELECT body FROM records WHERE hash = ? ORDER BY seq DESC`, args{sum(digest)},
		func() bool { known = true; return body == nil }, &body)
	return body, known, err
}

// ExpireRecords drops some of the superseded records whose time is up. It returns
// when to call it again, which is at once if more are left.
func (tx *Tx) ExpireRecords(now time.Time) (next time.Time, err error) {
	const atOnce, every = 1000, time.Hour
	before := now.Add(-keepSuperseded)
	expired, err := collect(tx.conn, `DELETE FROM superseded WHERE (at, seq) IN
		(SELECT at, seq FROM superseded WHERE at < ? ORDER BY at LIMIT ?) RETURNING seq`, args{millis{&before}, atOnce}, itself[int64])
	for _, seq := range expired {
		if err := tx.exec(`UPDATE records SET body = NULL WHERE seq = ?`, seq); err != nil {
			return next, err
		}
	}
	if err != nil || len(expired) == atOnce {
		return next, err
	}
	return now.Add(every), nil
}

// Erase drops every record of an agent and the evidence against it, leaving no
// trace of them in the database's files.
func (tx *Tx) Erase(agentID string) error {
	tx.erased = true
	return tx.execEach(args{agentID},
		`UPDATE records SET body = NULL WHERE seq IN (SELECT seq FROM log WHERE agent = (SELECT n FROM agents WHERE id = ?))`,
		`UPDATE records SET body = NULL WHERE seq = (SELECT -1 - n FROM agents WHERE id = ?)`,
		`DELETE FROM terms WHERE agent = (SELECT n FROM agents WHERE id = ?)`,
		`DELETE FROM evidence WHERE feed_id = ?`)
}
