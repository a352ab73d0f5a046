// Package store is the registry's SQLite database, and holds all its SQL.
//
// [DB.Update] runs one write transaction at a time, durable when it returns.
// [DB.View] reads one consistent state beside it.
package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
	_ "github.com/mattn/go-sqlite3" // the driver

	"verifeed/internal/durable"
)

// FileName is the database's name in a data directory.
const FileName = "registry.db"

//go:embed schema.sql
var schema string

// Lock takes a data directory, creating it if need be, for the one process
// that may write to it.
func Lock(dir string) (*flock.Flock, error) { return durable.LockDir(dir, "data directory") }

// Exists reports whether a data directory holds a database.
func Exists(dir string) (bool, error) {
	_, err := os.Stat(filepath.Join(dir, FileName))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Create makes the database of a new log. A crash leaves it whole or absent.
// The caller holds the [Lock].
func Create(dir, feedID string) error { return create(dir, feedID, "") }

func create(dir, feedID, rows string) error {
	path := filepath.Join(dir, FileName)
	draft := path + ".new"
	// SQLite gives its journals the database's permissions.
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	db, err := sql.Open("sqlite3", source(draft, "mode=rw&_journal_mode=MEMORY&_sync=FULL"))
	if err != nil {
		return err
	}
	_, err = db.Exec(fmt.Sprintf(`PRAGMA page_size = 8192; BEGIN; PRAGMA user_version = %d; %s
		INSERT INTO keys (first_seq, feed_id) VALUES (0, ?); COMMIT`, version, schema+rows), feedID)
	if err := errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("creating %s: %w", path, err)
	}
	return durable.Rename(draft, path)
}

// Open opens a registry's database, and refuses a mirror's. The caller holds the [Lock].
func Open(dir string) (*DB, error) { return openAs(dir, false) }

// OpenReadOnly opens a registry's or a mirror's data directory, in use or not, or a backup, for reading.
func OpenReadOnly(dirOrFile string) (*DB, error) { return open(dirOrFile, false) }

// locate returns a data directory's database, or a file as it is.
func locate(dirOrFile string) (string, error) {
	if info, err := os.Stat(dirOrFile); err == nil && !info.IsDir() {
		return dirOrFile, nil
	}
	if ok, err := Exists(dirOrFile); !ok {
		return "", errors.Join(err, fmt.Errorf("%s holds no registry database; name the data directory with --data", dirOrFile))
	}
	return filepath.Join(dirOrFile, FileName), nil
}

func open(dir string, write bool) (_ *DB, err error) {
	path, err := locate(dir)
	if err == nil && write {
		err = migrate(path, migrations)
	}
	if err != nil {
		return nil, err
	}
	db := &DB{path: path, readers: make(chan *conn, max(4, 2*runtime.GOMAXPROCS(0)))}
	mode := "mode=ro"
	if write {
		mode = "mode=rw&_journal_mode=WAL&_sync=FULL&_secure_delete=on"
	}
	// Each connection is used by one goroutine at a time, so SQLite need not lock it.
	if db.pool, err = sql.Open("sqlite3", source(path, fmt.Sprint(mode, "&_mutex=no&_busy_timeout=", lockWait.Milliseconds()))); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("opening %s: %w", path, err)
			_ = db.Close()
		}
	}()
	if write {
		if db.writer, err = db.connect(`PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 3072; PRAGMA journal_size_limit = 33554432`); err != nil {
			return nil, err
		}
	}
	for range cap(db.readers) {
		reader, err := db.connect(`PRAGMA query_only = on`)
		if err != nil {
			return nil, err
		}
		db.readers <- reader
	}
	return db, db.View(context.Background(), checkVersion)
}

func (db *DB) connect(pragmas string) (*conn, error) {
	raw, err := db.pool.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	c := &conn{raw: raw, statements: map[string]*sql.Stmt{}}
	db.conns = append(db.conns, c)
	_, err = raw.ExecContext(context.Background(), pragmas)
	return c, err
}

func source(path, options string) string {
	return "file:" + (&url.URL{Path: path}).EscapedPath() + "?" + options
}

// Close closes the database. No transaction may be running.
func (db *DB) Close() error {
	var errs []error
	for _, c := range db.conns {
		errs = append(errs, c.close())
	}
	return errors.Join(append(errs, db.pool.Close())...)
}
