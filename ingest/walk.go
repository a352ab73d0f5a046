package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/profiles/capability"
)

// A turn ends after so many pages or so much time, so that other feeds get theirs.
const (
	pagesPerTurn = 16
	turnTime     = 2 * time.Second
)

var errNoProgress = errors.New("the feed's head is ahead, and its server sends no entries")

// A conflictError is a refused page whose validly signed objects the writer must see.
type conflictError struct {
	error
	conflict *bus.Conflict
}

func (e conflictError) Unwrap() error { return e.error }

// withConflict adds to a refusal the page's testimony, if a fork could be the cause.
func withConflict(err error, cursor feed.Cursor, page *feed.Page) error {
	refusal, ok := errors.AsType[*feed.Error](err)
	if !ok || !refusal.Reason.Conflict() {
		return err
	}
	conflict, size := new(bus.Conflict), 0
	for _, object := range cursor.Testimony(page, refusal.Seq) {
		room := 0
		if object.Entry != nil {
			room = bus.EntrySize(object.Entry)
		}
		if size+room <= bus.RunSize && object.Verify() == nil {
			conflict.Objects, size = append(conflict.Objects, object), size+room
		}
	}
	return conflictError{err, conflict}
}

// A walk reads a feed at one URL, page by page, from a cursor.
type walk struct {
	*Worker
	url       string
	cursor    feed.Cursor
	validator string
	// fold is of the entries walked, and so of the whole feed only from its start.
	fold     capability.State
	snapshot string // the digest at a checkpoint that was adopted
	// take is given each page's new entries, once they have verified.
	take func(page *feed.Page, adopts bool) error
}

// turn walks until the cursor is at the head, the feed ends, or the turn does.
func (k *walk) turn(ctx context.Context) error {
	deadline := time.Now().Add(turnTime)
	for range pagesPerTurn {
		if err := k.step(ctx); err != nil || k.done() || time.Now().After(deadline) {
			return err
		}
	}
	return nil
}

func (k *walk) done() bool { return k.cursor.Complete() || k.fold.EndedAt(k.cursor.At.Seq) }

// step reads one page, with a second try where a first can fail innocently.
func (k *walk) step(ctx context.Context) error {
	err := k.pull(ctx)
	switch reason := feed.ReasonOf(err); {
	case reason == feed.UndeclaredPartialPage || reason == feed.HeadBehindEntries || errors.Is(err, errNoProgress):
		// The publisher may have appended while it built the page.
		return k.pull(ctx)
	case reason == feed.FeedIDMismatch:
		// The feed may be a successor, served alone beside the feed that it continues.
		url := k.url
		for _, k.url = range feedhttp.KeyURLs(url, k.cursor.FeedID)[1:] {
			if k.pull(ctx) == nil {
				return nil
			}
		}
		k.url = url
	}
	return err
}

func (k *walk) pull(ctx context.Context) error {
	query := feedhttp.Query{Since: k.cursor.At.Since(), Validator: k.validator}
	k.validator = ""
	validator, err := k.readPage(ctx, k.url, query, k.verify)
	if errors.Is(err, feedhttp.ErrNotModified) {
		err = nil
	}
	if err == nil && k.cursor.Complete() {
		k.validator = validator
	}
	return err
}

// verify checks a page against the cursor and, if it holds, moves on.
func (k *walk) verify(page *feed.Page) error {
	from := k.cursor
	unseen, err := from.Unseen(page)
	adopts := err == nil && from.Pruned(unseen)
	if adopts {
		from, err = from.Adopt(&unseen.Entries[0])
	}
	var next feed.Cursor
	if err == nil {
		next, err = from.Verify(unseen)
	}
	switch {
	case err != nil:
		return withConflict(err, k.cursor, page)
	case len(unseen.Entries) == 0 && unseen.Head != nil && unseen.Head.Seq > from.At.Since():
		return errNoProgress
	case adopts:
		checkpoint, _ := unseen.Entries[0].Checkpoint() // Adopt has checked it
		k.fold, k.snapshot = capability.State{}, checkpoint.StateDigest
	}
	for i := range unseen.Entries {
		_ = k.fold.Apply(&unseen.Entries[i]) // the writer notes skips
	}
	k.cursor = next
	return k.take(unseen, adopts)
}

// documents returns the digests that the walk has found named, with others, each once.
func (k *walk) documents(others []string) []string {
	named := k.fold.Documents()
	if feed.IsDigest(k.snapshot) {
		named, others = append(named, k.snapshot), nil
	}
	named = append(named, others...)
	slices.Sort(named)
	return slices.Compact(named)
}

func discard(*feed.Page, bool) error { return nil }

// split cuts a verified page into runs that fit the bus, each with the head.
func split(like bus.Run, page *feed.Page, adopts bool) (runs []*bus.Run) {
	for entries := page.Entries; len(entries) > 0 || runs == nil; {
		n := 0
		for size := 0; n < len(entries) && size+bus.EntrySize(&entries[n]) <= bus.RunSize; n++ {
			size += bus.EntrySize(&entries[n])
		}
		run := like
		run.Entries, run.Head, run.Adopt = entries[:n], page.Head, adopts && runs == nil
		runs, entries = append(runs, &run), entries[n:]
	}
	return runs
}
