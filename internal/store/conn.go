package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
)

// A conn is one connection, with its statements prepared once. Statements
// take no context: the driver would start a goroutine for every row.
type conn struct {
	raw        *sql.Conn
	statements map[string]*sql.Stmt
	wrote      bool // a statement has been executed since it was last cleared
}

// args are a query's parameters.
type args = []any

func (c *conn) prepare(query string) (stmt *sql.Stmt, err error) {
	if stmt = c.statements[query]; stmt == nil {
		if stmt, err = c.raw.PrepareContext(context.Background(), query); err == nil {
			c.statements[query] = stmt
		}
	}
	return stmt, err
}

func (c *conn) exec(query string, params ...any) error {
	_, err := c.insert(query, params...)
	return err
}

// insert returns the new row's id.
func (c *conn) insert(query string, params ...any) (int64, error) {
	stmt, err := c.prepare(query) //nolint:sqlclosecheck // closed with the connection
	if err != nil {
		return 0, err
	}
	c.wrote = true
	result, err := stmt.Exec(params...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// execEach runs statements that take the same parameters.
func (c *conn) execEach(params args, queries ...string) error {
	for _, query := range queries {
		if err := c.exec(query, params...); err != nil {
			return err
		}
	}
	return nil
}

// rows scans each row into dest and calls next, until that returns false.
// next may run other queries, but not this one.
func (c *conn) rows(query string, params args, next func() bool, dest ...any) error {
	stmt, err := c.prepare(query) //nolint:sqlclosecheck // closed with the connection
	if err != nil {
		return err
	}
	rows, err := stmt.Query(params...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !next() {
			break
		}
	}
	return rows.Err()
}

// row scans the first row into dest, and reports whether there is one.
func (c *conn) row(query string, params args, dest ...any) (found bool, err error) {
	err = c.rows(query, params, func() bool { found = true; return false }, dest...)
	return found, err
}

// collect returns every row. columns gives the fields of a T to scan into.
func collect[T any](c *conn, query string, params args, columns func(*T) []any) (all []T, err error) {
	var item T
	err = c.rows(query, params, func() bool { all = append(all, item); return true }, columns(&item)...)
	return all, err
}

// first returns the first row, or nil.
func first[T any](c *conn, query string, params args, columns func(*T) []any) (*T, error) {
	item := new(T)
	if found, err := c.row(query, params, columns(item)...); !found || err != nil {
		return nil, err
	}
	return item, nil
}

// itself is the columns of a value that is one column.
func itself[T any](v *T) []any { return []any{v} }

func (c *conn) count(query string, params ...any) (n int64, err error) {
	_, err = c.row(query, params, &n)
	return n, err
}

// rollback ends a transaction, which SQLite may have done already.
func (c *conn) rollback() { _ = c.exec(`ROLLBACK`) }

func (c *conn) close() error {
	var errs []error
	for _, stmt := range c.statements {
		errs = append(errs, stmt.Close())
	}
	return errors.Join(append(errs, c.raw.Close())...)
}

// millis stores a time.
type millis struct{ t *time.Time }

func (m millis) Value() (driver.Value, error) {
	if m.t.IsZero() {
		return int64(0), nil
	}
	return m.t.UnixMilli(), nil
}

func (m millis) Scan(src any) error {
	*m.t = time.Time{}
	if ms, _ := src.(int64); ms != 0 {
		*m.t = time.UnixMilli(ms).UTC()
	}
	return nil
}

// asJSON stores a value as JSON, and its zero value as NULL.
type asJSON[T any] struct{ v *T }

func (j asJSON[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v, json.FormatNilSliceAsNull(true))
	if string(data) == "null" {
		return nil, nil
	}
	return data, err
}

func (j asJSON[T]) Scan(src any) error {
	*j.v = *new(T)
	if data, ok := src.([]byte); ok {
		return json.Unmarshal(data, j.v)
	}
	return nil
}

// sum stores a full digest as its 32 bytes.
type sum string

func (s sum) Value() (driver.Value, error) {
	digits, ok := feed.DigestHex(string(s))
	if !ok {
		return nil, fmt.Errorf("%.80q is not a full digest", string(s))
	}
	return hex.DecodeString(digits)
}

func (s *sum) Scan(src any) error {
	raw, _ := src.([]byte)
	*s = sum(feed.FormatDigest(raw))
	return nil
}
