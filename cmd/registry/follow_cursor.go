package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/durable"
	"verifeed/profiles/registry/subscriber"
)

const (
	cursorFormat  = 1
	maxCursorSize = 2 << 30 // with --capabilities it holds the directory
)

// A cursorFile is what `follow` keeps between runs. With no path it keeps nothing.
type cursorFile struct {
	Format       int  `json:"format"`
	Capabilities bool `json:"capabilities"`
	// Running says that events may have been printed since the file was saved.
	Running bool `json:"running,omitzero"`
	subscriber.State

	path   string
	opened []byte // the file as it was read, marked as running
}

// openCursor reads the file at path. One that is absent or empty is the start of the feed.
func openCursor(path, feedID string, capabilities bool) (*cursorFile, error) {
	c := &cursorFile{Format: cursorFormat, Capabilities: capabilities, path: path}
	c.Place = feedhttp.Start(feedID)
	if path == "" {
		return c, nil
	}
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, usagef("--cursor needs an ordinary file, since it is replaced as the feed is read")
	}
	// Found only at the first save, this would repeat the first page on every run.
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("the cursor's directory must exist: %w", err)
	}
	// Replacing a link would leave the file that it names behind.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		c.path = target
	}
	data, err := readText(path, maxCursorSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) > 0 {
		saved, err := parseCursor(data)
		if err != nil {
			return nil, fmt.Errorf("cannot resume from %s: %w", path, err)
		}
		saved.path, c = c.path, saved
	} else if err == nil {
		// It may be new, or all that is left of a cursor whose consumer holds events.
		notef("%s is empty, so it is taken as a new cursor", path)
		c.Running = capabilities
	}
	switch {
	case feedID != "" && !c.Place.Of(feedID):
		return nil, fmt.Errorf("%s is a cursor of %s, not of %s; give each feed a file of its own", path, c.Place.FeedID, feedID)
	case c.Capabilities && !capabilities:
		return nil, fmt.Errorf("%s was written with --capabilities; add that flag, or use another file", path)
	case !c.Capabilities && capabilities:
		return nil, fmt.Errorf("%s was written without --capabilities, and lacks the agents; use another file", path)
	case capabilities:
		running := *c
		running.Running = true
		c.opened, err = json.Marshal(&running)
		return c, err
	}
	return c, nil
}

func parseCursor(data []byte) (*cursorFile, error) {
	damaged := func(cause any) error {
		return fmt.Errorf("it is not a cursor that `follow` wrote (%v); restore it, or delete it to start again", cause)
	}
	var version struct {
		Format int `json:"format"`
	}
	switch err := json.Unmarshal(data, &version); {
	case err != nil:
		return nil, damaged(err)
	case version.Format > cursorFormat:
		return nil, fmt.Errorf("it has format %d and this program knows %d; run the newer release that wrote it", version.Format, cursorFormat)
	case version.Format != cursorFormat:
		return nil, damaged("it has no format")
	}
	c := new(cursorFile)
	if err := json.Unmarshal(data, c, json.RejectUnknownMembers(true)); err != nil {
		return nil, damaged(err)
	}
	at, pins := c.Place.At, c.Place.Pins()
	if at.Seq < 0 || !feed.IsDigest(at.Hash) && (at != feed.Position{} || len(pins) > 0) {
		return nil, damaged("it names no entry")
	}
	if _, err := feed.PublicKey(c.Place.FeedID); err != nil && (c.Place.FeedID != "" || at.Hash != "" || !c.Running) {
		return nil, damaged(err)
	}
	for _, pin := range pins {
		if pin.Verify() != nil || pin.FeedID() != c.Place.FeedID {
			return nil, damaged("a head in it is not signed by its feed")
		}
	}
	if reached := c.Place.Reached; reached != nil && c.Place.Complete() && reached.Position() != at {
		return nil, damaged("its entry is not the one that its head names")
	}
	return c, nil
}

// save replaces the file, after all that has been printed is on disk.
func (c *cursorFile) save() error {
	if c.path == "" {
		return nil
	}
	data, err := json.Marshal(c, json.Deterministic(true))
	if err != nil {
		return err
	}
	_ = os.Stdout.Sync() // pipes and terminals have nothing to sync
	return c.write(data)
}

// markRunning marks the file, and leaves its place where it was.
func (c *cursorFile) markRunning() error {
	c.Running = true
	if c.path == "" {
		return nil
	}
	data := c.opened
	c.opened = nil
	return c.write(data)
}

func (c *cursorFile) write(data []byte) error {
	if err := durable.WriteFile(c.path, append(data, '\n')); err != nil {
		return fmt.Errorf("saving the cursor in %s: %w", c.path, err)
	}
	return nil
}
