package main

import (
	"context"
	"time"

	"verifeed/cmd/registry/internal/node"
	"verifeed/internal/store"
)

type backupCmd struct {
	File string `arg:"" help:"The file to write, which must not exist."`
	node.Dirs
	jsonFlag
}

func (c *backupCmd) Run(ctx context.Context) error {
	began := time.Now()
	if err := store.Backup(c.Data, c.File); err != nil {
		return err
	}
	db, err := store.OpenReadOnly(c.File)
	if err != nil {
		return err
	}
	defer db.Close()
	keys, err := store.Read(ctx, db, (*store.View).Keys)
	if err != nil {
		return err
	}
	copying, err := store.Read(ctx, db, (*store.View).Copying)
	if err != nil {
		return err
	}
	if err := node.NoteBackup(c.Data, began); err != nil {
		notef("The backup is whole, but the metric of its age will not show it: %v", err)
	}
	key := keys[len(keys)-1]
	if c.JSON {
		err = printJSON(map[string]any{"file": c.File, "feed_id": key.FeedID, "head": key.Head})
	} else {
		printf("%s holds %d entries of the log %s", c.File, key.Tip().Since()+1, key.FeedID)
	}
	if copying == nil { // a mirror has no key
		notef("The signing key is not in it. That is in %s, which belongs on storage of its own; never restore an old copy of its mark.", c.State())
	}
	return err
}
