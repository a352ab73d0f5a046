package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry"
)

// A Copying is how far a mirror has come.
type Copying struct {
	Place     feedhttp.Place
	CurrentAt time.Time // when the copy was last known to be whole, or zero
}

// OpenMirror opens a mirror's database, and refuses a registry's. If there is
// none it makes one, whose key has no DID until [Tx.SetFirstKey]. The caller holds the [Lock].
func OpenMirror(dir string) (*DB, error) {
	exists, err := Exists(dir)
	if err == nil && !exists {
		err = create(dir, "", `INSERT INTO mirror VALUES (NULL, 0);`)
	}
	if err != nil {
		return nil, err
	}
	return openAs(dir, true)
}

func openAs(dir string, mirror bool) (*DB, error) {
	db, err := open(dir, true)
	if err != nil {
		return nil, err
	}
	switch copying, readErr := Read(context.Background(), db, (*View).Copying); {
	case readErr != nil:
		err = readErr
	case copying != nil && !mirror:
		err = fmt.Errorf("%s is a mirror's data directory, which cannot sign; run `registry mirror` on it, or name another with --data", dir)
	case copying == nil && mirror:
		err = fmt.Errorf("%s is a registry's own data directory; give the mirror another with --data", dir)
	default:
		return db, nil
	}
	return nil, errors.Join(err, db.Close())
}

// Copying returns how far a mirror has come, or nil for a registry's database.
func (v *View) Copying() (*Copying, error) {
	return first(v.conn, `SELECT place, current_at FROM mirror`, nil,
		func(c *Copying) []any { return []any{asJSON[feedhttp.Place]{&c.Place}, millis{&c.CurrentAt}} })
}

// SetCopying stores how far a mirror has come.
func (tx *Tx) SetCopying(c Copying) error {
	return tx.exec(`UPDATE mirror SET place = ?, current_at = ?`, asJSON[feedhttp.Place]{&c.Place}, millis{&c.CurrentAt})
}

// SetFirstKey says, of a log that is still empty, whose it is and where its copy begins.
func (tx *Tx) SetFirstKey(feedID string, firstSeq int64) error {
	return tx.exec(`UPDATE keys SET feed_id = ?, first_seq = ?`, feedID, firstSeq)
}

// Seed fills an empty directory from a checkpoint's snapshot, and wants every
// record. No entry commits to these, so each is kept under a seq below zero.
func (tx *Tx) Seed(snapshot registry.Directory) error {
	for i, id := range slices.Sorted(maps.Keys(snapshot)) {
		a := &Agent{N: int64(i + 1), ID: id, Seq: int64(-2 - i), Listed: true, Listing: snapshot[id]}
		if err := tx.exec(`INSERT INTO agents VALUES (?, ?, ?, ?, ?, ?, ?, NULL)`, a.columns()...); err != nil {
			return err
		}
		if err := tx.Want(a); err != nil {
			return err
		}
	}
	return tx.exec(`UPDATE totals SET agents = ?`, len(snapshot))
}

// A Want is an agent whose current record is still to be copied.
type Want struct {
	Agent
	Tries int
}

// Want notes that an agent's record has changed: the new one is due at once,
// if there is one that a digest can find.
func (tx *Tx) Want(a *Agent) error {
	if !a.Listed || !feed.IsDigest(a.FactsHash) {
		return tx.Unwant(a)
	}
	return tx.Postpone(&Want{Agent: *a}, time.Time{})
}

// Unwant notes that an agent's record is no longer wanted.
func (tx *Tx) Unwant(a *Agent) error { return tx.exec(`DELETE FROM wanted WHERE agent = ?`, a.N) }

// Postpone stores a want's tries, and when the next is due.
func (tx *Tx) Postpone(w *Want, due time.Time) error {
	return tx.exec(`INSERT OR REPLACE INTO wanted VALUES (?, ?, ?)`, w.N, w.Tries, millis{&due})
}

// PostponeUntried counts a try at every want that has had none.
func (tx *Tx) PostponeUntried(due time.Time) error {
	return tx.exec(`UPDATE wanted SET tries = 1, due_at = ? WHERE due_at = 0`, millis{&due})
}

// Wants returns up to limit wants that are due by a time. The zero time gives those never tried.
func (v *View) Wants(by time.Time, limit int) ([]Want, error) {
	return collect(v.conn, `SELECT `+agentColumns+`, tries FROM wanted JOIN agents ON n = agent WHERE due_at <= ? ORDER BY due_at, agent LIMIT ?`,
		args{millis{&by}, limit}, func(w *Want) []any { return append(w.columns(), &w.Tries) })
}

// CountWants returns how many current records are still to be copied.
func (v *View) CountWants() (int64, error) { return v.count(`SELECT count(*) FROM wanted`) }
