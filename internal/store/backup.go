package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"verifeed/internal/durable"
)

// Stamp returns a time as it stands in the names of copies.
func Stamp(t time.Time) string { return t.UTC().Format("20060102T150405.000Z") }

// Backup writes one consistent state of a data directory's database, or of a
// backup, to a new file that only its owner can read. The database may be in
// use. The copy has none of the free pages in which deleted data could linger.
func Backup(dirOrFile, to string) error {
	path, err := locate(dirOrFile)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil {
		return fmt.Errorf("%s is already there; name a new file", to)
	}
	draft, err := os.CreateTemp(filepath.Dir(to), filepath.Base(to)+".partial-*")
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", to, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	db, err := sql.Open("sqlite3", source(path, "mode=ro&_busy_timeout=5000&_secure_delete=on"))
	if err == nil {
		_, err = db.Exec(`VACUUM INTO ?`, source(draft.Name(), "mode=rw"))
		err = cmp.Or(err, db.Close())
	}
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return fmt.Errorf("copying %s: %w", path, err)
	}
	// A rename would replace a file that has appeared since.
	claim, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(claim.Close(), durable.Rename(draft.Name(), to))
}

// Replace puts the closed database of a directory within a data directory in
// use, in one step. The one that it replaces is kept in a directory beside it,
// whose path it returns. The caller holds the [Lock].
func Replace(dir, with string, now time.Time) (kept string, err error) {
	if _, err := os.Stat(filepath.Join(with, FileName+"-wal")); err == nil {
		return "", fmt.Errorf("the database in %s is open in another program; close that, and try again", with)
	}
	path := filepath.Join(dir, FileName)
	// Closing a sound database moves its journal into it, so that it stays whole without one.
	if db, err := Open(dir); err == nil {
		_ = db.Close() // if that fails, the journal is kept too
	}
	aside := filepath.Join(dir, "replaced-"+Stamp(now))
	for _, name := range []string{FileName, FileName + "-wal"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			continue
		}
		if kept = aside; err == nil {
			err = cmp.Or(os.MkdirAll(kept, 0o700), durable.Link(filepath.Join(dir, name), filepath.Join(kept, name)))
		}
	}
	if err != nil {
		return "", err
	}
	// SQLite would play a journal that it found into the new database.
	if err := errors.Join(os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm")); err != nil {
		return "", err
	}
	return kept, durable.Rename(filepath.Join(with, FileName), path)
}
