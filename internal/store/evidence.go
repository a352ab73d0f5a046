package store

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

// Evidence is a proven fork. It outlives the subscription.
type Evidence struct {
	N       int64
	FeedID  string
	Seq     int64
	FoundAt time.Time
	Proof   jsontext.Value // a feed.Fork
}

func (e *Evidence) columns() []any {
	return []any{&e.N, &e.FeedID, &e.Seq, millis{&e.FoundAt}, (*[]byte)(&e.Proof)}
}

// Evidence returns up to limit proofs after row n, against one feed or, given "", against any.
func (v *View) Evidence(feedID string, after int64, limit int) ([]Evidence, error) {
	if feedID == "" {
		return collect(v.conn, `SELECT * FROM evidence WHERE n > ? ORDER BY n LIMIT ?`, args{after, limit}, (*Evidence).columns)
	}
	return collect(v.conn, `SELECT * FROM evidence WHERE feed_id = ? AND n > ? ORDER BY n LIMIT ?`, args{feedID, after, limit}, (*Evidence).columns)
}

// CountEvidence returns the number of proofs against one feed or, given "", against any.
func (v *View) CountEvidence(feedID string) (int64, error) {
	if feedID == "" {
		return v.count(`SELECT count(*) FROM evidence`)
	}
	return v.count(`SELECT count(*) FROM evidence WHERE feed_id = ?`, feedID)
}

// AddEvidence keeps the proof of a fork.
func (tx *Tx) AddEvidence(fork *feed.Fork, now time.Time) error {
	return tx.exec(`INSERT INTO evidence VALUES (NULL, ?, ?, ?, ?)`, fork.FeedID, fork.Seq, millis{&now}, asJSON[feed.Fork]{fork})
}

// Fork returns the latest proof against a feed, or nil.
func (v *View) Fork(feedID string) (fork *feed.Fork, err error) {
	_, err = v.row(`SELECT proof FROM evidence WHERE feed_id = ? ORDER BY n DESC`, args{feedID}, asJSON[*feed.Fork]{&fork})
	return fork, err
}
