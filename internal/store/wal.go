package store

import "os"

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
	_ = db.writer.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
}
