package feedhttp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"verifeed/feed"
)

func (w *walk) verify(page *feed.Page) (run Run, err error) {
	cursor := w.place.Cursor
	cursor.FeedID = cmp.Or(cursor.FeedID, page.FeedID)
	unseen, err := cursor.Unseen(page)
	if err != nil {
		return run, w.explain(cursor, page, err)
	}
	if from := w.adoptable(cursor, unseen); from >= 0 {
		rest := *unseen
		rest.Entries = rest.Entries[from:]
		if cursor, err = cursor.Adopt(&rest.Entries[0]); err != nil {
			return run, w.explain(cursor, page, err)
		}
		unseen, run.Adopted = &rest, true
	}
	run.Place, run.Entries, run.Head = w.place, unseen.Entries, page.Head
	if run.Place.Cursor, err = cursor.Verify(unseen); err != nil {
		return run, w.explain(cursor, page, err)
	}
	switch since := cursor.At.Since(); {
	case len(run.Entries) > 0:
	case page.Head != nil && page.Head.Seq > since:
		return run, withheld(since, page.Head)
	case w.justRotated():
		return run, fmt.Errorf("%w: %s has signed no entry yet", errNoSuccessor, cursor.FeedID)
	}
	return run, nil
}

// joining reports whether the walk is still to choose the checkpoint to start at.
func (w *walk) joining() bool { return w.FromCheckpoint && w.place.At.Hash == "" && !w.answered }

// adoptable returns the index of the checkpoint to go on from, or -1.
func (w *walk) adoptable(cursor feed.Cursor, page *feed.Page) int {
	if w.joining() {
		return lastCheckpoint(page)
	}
	if (w.AdoptPruned || w.FromCheckpoint) && cursor.Pruned(page) {
		return 0
	}
	return -1
}

// lastCheckpoint looks no further than a rotation, which must not be passed over.
func lastCheckpoint(page *feed.Page) int {
	last := -1
	for i := range page.Entries {
		switch e := &page.Entries[i]; e.Type {
		case feed.RotationType:
			return last
		case feed.CheckpointType:
			if _, err := e.Checkpoint(); err == nil {
				last = i
			}
		}
	}
	return last
}

// explain adds to a refusal what the walk knows and the cursor does not.
func (w *walk) explain(cursor feed.Cursor, page *feed.Page, err error) error {
	refusal, ok := errors.AsType[*feed.Error](err)
	if !ok || !refusal.Reason.Conflict() || refusal.Fork != nil {
		return err
	}
	testimony := append(cursor.Pins(), cursor.Testimony(page, refusal.Seq)...)
	if w.held != nil {
		for _, seq := range []int64{refusal.Seq, cursor.At.Seq} {
			if e := w.held.Entry(seq); e != nil && e.FeedID == cursor.FeedID {
				testimony = append(testimony, feed.Signed{Entry: e})
			}
		}
	}
	switch refusal.Fork = feed.FindFork(testimony); {
	case refusal.Fork != nil:
		return err
	case cursor.Pruned(page):
		return fmt.Errorf("%w: entry %d is gone, and it begins at checkpoint %d (%w)", ErrPruned, cursor.At.Since()+1, page.Entries[0].Seq, err)
	case w.justRotated():
		// With no reason in its chain, a shorter feed is not taken for lag.
		return fmt.Errorf("the successor %s does not continue the chain, so follow it as a feed of its own (%s)", cursor.FeedID, refusal.Error())
	}
	return err
}

// rotate ends a run where its key's feed ends, and moves its place to the successor.
func (w *walk) rotate(run *Run) {
	place := &run.Place
	for i := range run.Entries {
		e := &run.Entries[i]
		if e.Type == feed.RotationType && place.Rotation == nil {
			if rotation, err := e.Rotation(); err != nil {
				w.notef("entry %d is not a usable key rotation: %v", e.Seq, err)
			} else {
				place.Rotation = &rotation
			}
		}
		if place.Rotation == nil || e.Seq < place.Rotation.EffectiveFromSeq-1 {
			continue
		}
		successor := place.Rotation.SuccessorFeedID
		w.notef("the key was rotated: after entry %d the feed is %s", e.Seq, successor)
		if run.Head.Seq > e.Seq {
			w.notef("what the old key signed after entry %d is no part of the feed", e.Seq)
		}
		run.Entries = run.Entries[:i+1]
		*place = Place{
			Cursor:       feed.Cursor{FeedID: successor, At: e.Position()},
			Predecessors: append(slices.Clone(place.Predecessors), place.FeedID),
		}
		return
	}
}

// justRotated reports whether nothing of the current key's, a successor, has been read.
func (w *walk) justRotated() bool { return len(w.place.Predecessors) > 0 && w.place.Newest() == nil }

func withheld(since int64, head *feed.Head) error {
	return fmt.Errorf("%w: its head is at %d, and it does not offer entry %d", ErrWithheld, head.Seq, since+1)
}
