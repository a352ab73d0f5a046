package store

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// migrations[i] takes a database from version i+1 to the next. schema.sql is
// always the result of them all. A step that has been released never changes.
var migrations []string

// version is the schema's, kept in SQLite's user_version.
var version = 1 + len(migrations)

// migrate runs the steps that a database lacks, all or none, after copying it
// beside itself. It leaves any other version to checkVersion.
func migrate(path string, steps []string) (err error) {
	db, err := sql.Open("sqlite3", source(path, "mode=rw&_sync=FULL&_busy_timeout=5000"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }() // which rolls back a step that failed
	var found int
	if err := db.QueryRow(`PRAGMA user_version`).Scan(&found); err != nil {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	if found < 1 || found > len(steps) {
		return nil
	}
	if err := Backup(path, fmt.Sprintf("%s.v%d-%s", path, found, Stamp(time.Now()))); err != nil {
		return fmt.Errorf("copying the database before its upgrade: %w", err)
	}
	if _, err := db.Exec(fmt.Sprintf("BEGIN IMMEDIATE; %s; PRAGMA user_version = %d; COMMIT", strings.Join(steps[found-1:], ";\n"), len(steps)+1)); err != nil {
		return fmt.Errorf("upgrading %s, which stays at version %d: %w", path, found, err)
	}
	return nil
}

func checkVersion(v *View) error {
	var found int
	if _, err := v.row(`PRAGMA user_version`, nil, &found); err != nil {
		return err
	}
	switch {
	case found > version:
		return fmt.Errorf("its schema is version %d and this program knows %d; run the newer release that wrote it", found, version)
	case found < 1:
		return errors.New("it is not a registry database; restore a backup")
	case found < version:
		return fmt.Errorf("its schema is version %d and this program reads %d; start the server on it once, which upgrades it", found, version)
	}
	return nil
}
