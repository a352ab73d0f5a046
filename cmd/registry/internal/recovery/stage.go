package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"verifeed/internal/statedir"
	"verifeed/internal/store"
)

// workDir, in both directories, holds what is not yet in use.
const workDir = "recovering"

// The databases in the work directory, each a copy of the one before.
const (
	original  = "backup"
	rebuilt   = "rebuilt"
	restarted = "restarted" // under a new key
)

func (r *recovery) work(name string) string { return filepath.Join(r.Data, workDir, name) }

// lock takes both directories, and clears away what an interrupted recovery left.
func (r *recovery) lock() error {
	exists, err := store.Exists(r.Data)
	if err != nil {
		return err
	}
	if !exists && r.Backup == "" && len(r.URLs)+len(r.Files) == 0 {
		return fmt.Errorf("%s holds no database; name a backup with --backup, and a copy of the log with --from", r.Data)
	}
	lock, err := store.Lock(r.Data)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, lock.Unlock)
	if r.state, err = statedir.Open(r.State); err != nil {
		return err
	}
	clean := func() error {
		return errors.Join(os.RemoveAll(r.work("")), os.RemoveAll(filepath.Join(r.State, workDir)))
	}
	r.closers = append(r.closers, r.state.Close, clean)
	if r.blocks, err = r.state.Blocks(); err != nil {
		return err
	}
	return clean()
}

// openCopies opens what can be read of the old databases, and returns the copy to rebuild.
func (r *recovery) openCopies() (*store.DB, error) {
	exists, err := store.Exists(r.Data)
	if err != nil || !exists && r.Backup == "" {
		return r.stage("", rebuilt)
	}
	// The backup is read through a copy of its own, since it may have an older schema.
	backup, err := r.stage(cmp.Or(r.Backup, r.Data), original)
	if err != nil {
		return nil, fmt.Errorf("%w; name a sound backup of the registry with --backup", err)
	}
	r.databases = append(r.databases, backup)
	err = backup.View(r.ctx, func(v *store.View) (err error) {
		r.backupEnd, err = v.LastSeq()
		if keys, _ := v.Keys(); len(keys) > 0 { // the heads may be what is damaged
			if key := keys[len(keys)-1]; key.Head != nil && key.Head.Verify() == nil {
				r.backupEnd = max(r.backupEnd, key.Head.Seq)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if exists && r.Backup != "" {
		if current, err := store.OpenReadOnly(r.Data); err != nil {
			r.Notef("the database in --data is passed over: %v", err)
		} else {
			r.databases, r.opened = append(r.databases, current), append(r.opened, current)
		}
	}
	return r.stage(r.work(original), rebuilt)
}

// stage opens a copy of a database, or given "" an empty one, in the work directory.
func (r *recovery) stage(from, name string) (*store.DB, error) {
	dir := r.work(name)
	err := os.MkdirAll(dir, 0o700)
	if err == nil && from == "" {
		err = store.Create(dir, "")
	} else if err == nil {
		err = store.Backup(from, filepath.Join(dir, store.FileName))
	}
	if err != nil {
		return nil, err
	}
	db, err := store.Open(dir)
	if err == nil {
		r.opened = append(r.opened, db)
	}
	return db, err
}

func (r *recovery) closeDatabases() {
	for _, db := range r.opened {
		_ = db.Close() // it has only been read, or will be deleted
	}
	r.opened = nil
}
