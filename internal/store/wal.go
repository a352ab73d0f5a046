package store

import (
	"context"
	"fmt"
	"os"
	"time"
)

// MaxWAL is the size past which the write-ahead log is emptied. SQLite starts
// it again only at a moment when nobody reads, which a busy server never has.
const MaxWAL = 64 << 20

// Trim empties the write-ahead log if it is too large, or holds what has been
// erased. That waits for readers, who may be waiting for the last commit to be
// released, so a caller releases first. The next [DB.Update] does it otherwise.
func (db *DB) Trim() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.trim()
}

func (db *DB) trim() {
	info, err := os.Stat(db.path + "-wal")
	if err != nil {
		return
	}
	if info.Size() <= MaxWAL {
		db.walHeld = 0
	}
	// A long read, such as a backup, must not hold up every commit in turn.
	if !db.erased && info.Size() <= max(MaxWAL, 2*db.walHeld) {
		return
	}
	// If a reader stays in the way, erased pages are overwritten as the log is reused.
	db.erased, db.walHeld = false, info.Size()
	// One long wait can starve: SQLite waits for a reader's slot even after newer
	// readers, who are not in its way, have taken it over. Each try looks afresh.
	db.writer.waitForLocks(trimTry)
	defer db.writer.waitForLocks(lockWait)
	for deadline := time.Now().Add(lockWait); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var busy bool
		if _, err := db.writer.row(`PRAGMA wal_checkpoint(TRUNCATE)`, nil, &busy, new(int), new(int)); err != nil || !busy {
			return
		}
	}
}

const (
	// lockWait is how long a statement waits for a lock, and trimming for readers.
	lockWait = 5 * time.Second
	trimTry  = 100 * time.Millisecond
)

// waitForLocks is not prepared once, since a pragma may act as it is compiled.
func (c *conn) waitForLocks(d time.Duration) {
	_, _ = c.raw.ExecContext(context.Background(), fmt.Sprint(`PRAGMA busy_timeout = `, d.Milliseconds())) // it touches no file
}
