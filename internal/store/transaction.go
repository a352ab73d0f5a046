package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mattn/go-sqlite3"

	"verifeed/internal/durable"
)

var (
	// ErrUnavailable marks a write that failed for a cause that may pass, such as
	// a full disk. It is safe to make again.
	ErrUnavailable = errors.New("the database cannot be written")
	// ErrUnreleased marks, beside ErrUnavailable, a write that did happen, and
	// whose head cannot be served yet.
	ErrUnreleased = errors.New("the commit is not released")
	// ErrHalted marks a write that is refused because signing could fork our log.
	ErrHalted = errors.New("signing is refused")
	// ErrUnknownOutcome marks a commit that may or may not be on disk. Nothing
	// more is written: only a restart can find out.
	ErrUnknownOutcome = errors.New("a commit's outcome is unknown")
)

// A DB is an open database.
type DB struct {
	WrapWrite durable.Wrapper // set before the first write

	path    string
	pool    *sql.DB
	conns   []*conn
	readers chan *conn

	mu      sync.Mutex // held for a write transaction
	writer  *conn
	failure atomic.Pointer[error]
	erased  bool  // what has been erased may linger in the write-ahead log
	walHeld int64 // that log's size when a reader last kept it from being emptied
}

// A View reads one state of the database.
type View struct{ *conn }

// A Tx is a write transaction, which reads its own writes.
type Tx struct {
	View
	scratch  []byte
	verified int64 // to add to the total
	erased   bool
}

// View runs read on a consistent state. It should not wait for a client: the
// write-ahead log grows for as long as it lasts.
func (db *DB) View(ctx context.Context, read func(*View) error) error {
	return db.withReader(ctx, func(c *conn) error {
		if err := c.exec(`BEGIN`); err != nil {
			return err
		}
		defer c.rollback()
		return read(&View{c})
	})
}

func (db *DB) withReader(ctx context.Context, read func(*conn) error) error {
	var c *conn
	select {
	case c = <-db.readers:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { db.readers <- c }()
	return read(c)
}

// Read is [DB.View] for a function with a result.
func Read[T any](ctx context.Context, db *DB, read func(*View) (T, error)) (result T, err error) {
	err = db.View(ctx, func(v *View) error {
		result, err = read(v)
		return err
	})
	return result, err
}

// Update runs write in a transaction, and commits unless it fails.
func (db *DB) Update(write func(*Tx) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.Err(); errors.Is(err, ErrUnknownOutcome) {
		return err
	}
	db.trim()
	tx := &Tx{View: View{db.writer}}
	err := tx.run(write, db.WrapWrite)
	if hasCode(err, sqlite3.ErrFull, sqlite3.ErrIoErr, sqlite3.ErrBusy, sqlite3.ErrReadonly, sqlite3.ErrNomem, sqlite3.ErrCantOpen) &&
		!errors.Is(err, ErrUnknownOutcome) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	// A transaction that changed nothing says nothing of whether writing works.
	if err == nil && tx.wrote || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome) {
		db.failure.Store(&err)
	}
	db.erased = db.erased || err == nil && tx.erased
	return err
}

func (tx *Tx) run(write func(*Tx) error, wrap durable.Wrapper) error {
	if err := tx.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	tx.wrote = false
	committed := false
	defer func() {
		if !committed {
			tx.rollback()
		}
	}()
	if err := write(tx); err != nil {
		return err
	}
	if tx.verified > 0 {
		if err := tx.exec(`UPDATE totals SET entries_verified = entries_verified + ?`, tx.verified); err != nil {
			return err
		}
	}
	wrote := tx.wrote
	err := wrap.Do(durable.Commit, func() error { return tx.exec(`COMMIT`) })
	tx.wrote = wrote
	// A full disk stops the commit record itself. Other failures may follow it.
	if committed = err == nil; !committed && !hasCode(err, sqlite3.ErrFull, sqlite3.ErrBusy) {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return err
}

// Err returns why the database cannot be written, if the last write says so.
func (db *DB) Err() error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Touch writes a page, to learn whether writing works.
func (tx *Tx) Touch() error { return tx.exec(fmt.Sprintf(`PRAGMA user_version = %d`, version)) }

func hasCode(err error, codes ...sqlite3.ErrNo) bool {
	failure, ok := errors.AsType[sqlite3.Error](err)
	return ok && slices.Contains(codes, failure.Code)
}
