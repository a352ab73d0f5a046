package statedir

import (
	"cmp"
	"os"
	"path/filepath"

	"verifeed/internal/durable"
)

// StartAgain replaces the key and the mark with those of a new log, around
// install, which puts that log's database in use. The old ones are kept in a
// subdirectory with this name.
//
// The old mark stands until the old database is gone, so that a crash never
// leaves the old key free to sign. One after install leaves signing refused.
func (d *Dir) StartAgain(next *Dir, keepIn string, install func() error) error {
	for _, name := range []string{keyFile, stagedKeyFile, markFile} {
		if _, err := os.Stat(d.file(name)); err != nil {
			continue
		}
		if err := cmp.Or(os.MkdirAll(d.file(keepIn), 0o700), durable.Link(d.file(name), filepath.Join(d.file(keepIn), name))); err != nil {
			return err
		}
	}
	for _, step := range []func() error{
		func() error { return durable.Rename(next.file(keyFile), d.file(stagedKeyFile)) },
		install,
		func() error { return durable.Rename(d.file(stagedKeyFile), d.file(keyFile)) },
		func() error { return durable.Rename(next.file(markFile), d.file(markFile)) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
