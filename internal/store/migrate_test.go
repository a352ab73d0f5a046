package store

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
)

func TestMigrationCopiesFirstAndIsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	if err := Create(dir, "did:example"); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, FileName)
	expect := func(path string, wantVersion, wantColumns, wantCopies int) (copies []string) {
		t.Helper()
		db, err := sql.Open("sqlite3", source(path, "mode=ro"))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		var found, columns int
		err = db.QueryRow(`SELECT user_version, (SELECT count(*) FROM pragma_table_info('keys') WHERE name LIKE 'added%') FROM pragma_user_version`).Scan(&found, &columns)
		if copies, _ = filepath.Glob(path + ".v*"); err != nil || found != wantVersion || columns != wantColumns || len(copies) != wantCopies {
			t.Fatalf("version %d, %d new columns, copies %v, error %v", found, columns, copies, err)
		}
		return copies
	}
	const first, second = `ALTER TABLE keys ADD added1 TEXT`, `ALTER TABLE keys ADD added2 TEXT`

	if err := migrate(path, []string{first, `NOT SQL`}); err == nil || !strings.Contains(err.Error(), "stays at version 1") {
		t.Fatalf("a step that fails gives %v", err)
	}
	expect(path, 1, 0, 1)
	for i, steps := range [][]string{{first}, {first, second}} {
		for range 2 { // the second time there is nothing to do
			if err := migrate(path, steps); err != nil {
				t.Fatal(err)
			}
			copies := expect(path, i+2, i+1, i+2)
			expect(copies[i+1], i+1, i, 0)
		}
	}
	for _, open := range []func(string) (*DB, error){Open, OpenReadOnly, OpenMirror} {
		if _, err := open(dir); err == nil || !strings.Contains(err.Error(), "run the newer release") {
			t.Errorf("opening a newer database gives %v", err)
		}
	}
}
