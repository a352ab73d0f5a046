package aggregator

import (
	"errors"
	"fmt"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// apply takes one run of the subscription's own generation.
func (s *subscription) apply(run *bus.Run) (verdict bus.Verdict, err error) {
	switch {
	case !s.Active():
		verdict = bus.Disowned
	case run.Conflict != nil:
		verdict, err = s.judge(run.Conflict.Objects)
	case run.Head != nil:
		verdict, err = s.place(run)
	}
	if err == nil && s.Hold != nil && s.Active() {
		err = s.hear(run, verdict)
	}
	if err == nil && len(run.Documents) > 0 && s.Active() {
		err = s.offer(run.Documents)
	}
	if err == nil && run.Outcome != nil && s.Generation == run.Generation {
		err = s.conclude(run.Outcome, run.Conflict != nil && verdict == bus.Lag)
	}
	return verdict, err
}

// place puts a run against the committed cursor, which may have moved since it was verified.
func (s *subscription) place(run *bus.Run) (bus.Verdict, error) {
	page := &feed.Page{FeedID: s.ID, Entries: run.Entries, Head: run.Head}
	from := s.Cursor
	unseen, err := from.Unseen(page)
	adopts := err == nil && run.Adopt && from.Pruned(unseen)
	if adopts {
		from, err = from.Adopt(&unseen.Entries[0])
	}
	if err == nil {
		_, err = from.Advance(unseen)
	}
	switch {
	case err != nil || len(unseen.Entries) == 0 && len(page.Entries) > 0:
		return s.misplaced(page, err)
	case len(unseen.Entries) == 0:
		return bus.Held, nil
	case adopts || s.inheritsAt(&unseen.Entries[0]):
		if err := s.adopt(&unseen.Entries[0]); err != nil {
			return bus.Failed, err
		}
	}
	if run.Pushed {
		s.pushed()
	}
	return bus.Held, s.extend(from, unseen)
}

// misplaced gives the verdict on a page that does not continue the cursor.
func (s *subscription) misplaced(page *feed.Page, cause error) (bus.Verdict, error) {
	seq := int64(feed.NoSeq)
	if refusal, ok := errors.AsType[*feed.Error](cause); ok {
		seq = refusal.Seq
	}
	verdict, err := s.judge(s.Cursor.Testimony(page, seq))
	switch since := s.Cursor.At.Since(); {
	case verdict != bus.Conflicting || err != nil || len(page.Entries) == 0:
	case page.Entries[0].Seq > since+1:
		verdict = bus.Gap
	case page.Entries[len(page.Entries)-1].Seq <= since:
		verdict = bus.Held
	}
	return verdict, err
}

// judge sets validly signed objects against the feed's history: they prove a
// fork, or their head is an entry that is held, or they show nothing.
func (s *subscription) judge(objects []feed.Signed) (bus.Verdict, error) {
	known := s.Cursor.Pins()
	held := map[int64]*feed.Entry{}
	for _, object := range objects {
		if object.Head != nil {
			rival, err := s.tx.HeadAt(s.N, object.Head.Seq)
			if err != nil {
				return bus.Failed, err
			}
			if rival != nil {
				known = append(known, feed.Signed{Head: rival})
			}
		}
		for _, claim := range object.Claims() {
			// The first entry held also speaks for the one before it.
			seq := max(claim.Seq, s.FirstSeq)
			if _, looked := held[seq]; looked || seq > s.Cursor.At.Since() {
				continue
			}
			e, err := s.tx.Entry(s.N, seq)
			if err != nil {
				return bus.Failed, err
			}
			if held[seq] = e; e != nil {
				known = append(known, feed.Signed{Entry: e})
			}
		}
	}
	if fork := feed.FindFork(append(known, objects...)); fork != nil {
		return bus.Fork, s.forked(fork)
	}
	for _, object := range objects {
		if head := object.Head; head != nil && head.Seq < s.newestSeq() && head.Seq <= s.Cursor.At.Since() {
			return bus.Lag, nil
		}
	}
	return bus.Conflicting, nil
}

func (s *subscription) newestSeq() int64 {
	if head := s.Cursor.Newest(); head != nil {
		return max(head.Seq, s.Cursor.At.Since())
	}
	return s.Cursor.At.Since()
}

func (s *subscription) forked(fork *feed.Fork) error {
	s.CheckedAt = s.now
	s.Problem = feedhttp.Trouble{Code: "equivocation", Message: fmt.Sprintf("The key has signed two histories, which differ at entry %d. "+
		"Usually the agent restarted with its key but without its log; it should start again with a new key. "+
		"/v1/evidence has the proof.", fork.Seq)}
	if err := s.tx.AddEvidence(fork, s.now); err != nil {
		return err
	}
	return s.end(store.Forked, registry.Equivocation)
}

// extend folds and stores a page that follows a cursor, as far as the feed goes.
func (s *subscription) extend(from feed.Cursor, page *feed.Page) error {
	if err := s.loadFold(); err != nil {
		return err
	}
	var skips []feedhttp.Skip
	taken := *page
	for i := range page.Entries {
		e := &page.Entries[i]
		if skipped := s.fold.Apply(e); skipped != nil {
			skips = append(skips, feedhttp.Skip{Seq: e.Seq, Cause: skipped.Error()})
		}
		s.passEmpty()
		s.Foreign = s.Foreign || !strings.HasPrefix(e.Type, "agent/") && !strings.HasPrefix(e.Type, "feed/")
		if s.fold.EndedAt(e.Seq) {
			taken.Entries = page.Entries[:i+1]
			break
		}
	}
	size, err := s.tx.AppendEntries(s.N, taken.Entries, taken.Head)
	if err != nil {
		return err
	}
	s.charge(size)
	s.Skipped += int64(len(skips))
	if err := s.tx.AddSkips(s.N, skips); err != nil {
		return err
	}
	if s.Cursor, err = from.Advance(&taken); err != nil || !s.fold.EndedAt(s.Cursor.At.Seq) {
		return err
	}
	s.Successor, s.Problem, s.CheckedAt, s.DueAt = s.fold.Rotation.SuccessorFeedID, feedhttp.Trouble{}, s.now, s.now
	return s.end(store.Rotated, registry.KeyRotation)
}

// inheritsAt reports whether an entry is the checkpoint that begins a successor which was left no snapshot.
func (s *subscription) inheritsAt(e *feed.Entry) bool {
	if e.Seq != s.FirstSeq || s.Snapshot != "" {
		return false
	}
	_, err := e.Checkpoint()
	return err == nil
}

// adopt joins a pruned feed at a checkpoint, with no capabilities until its snapshot is in hand.
func (s *subscription) adopt(e *feed.Entry) error {
	checkpoint, err := e.Checkpoint()
	if err != nil {
		return err
	}
	fold := capability.Restore(e.Position(), nil)
	s.fold, s.FirstSeq, s.Snapshot = &fold, e.Seq, ""
	if _, s.Restoring = feed.DigestHex(checkpoint.StateDigest); s.Restoring {
		s.Snapshot = checkpoint.StateDigest
	}
	return s.tx.DeleteEntries(s.N)
}

// restore folds the feed again from its first entry, if the snapshot there is in hand.
func (s *subscription) restore(shelf *shelf) error {
	if s.Cursor.At.Since() < s.FirstSeq {
		return nil
	}
	snapshot := shelf.body(s.Snapshot)
	if snapshot == nil {
		return nil
	}
	var damaged error
	err := s.tx.EachEntry(s.N, feed.NoSeq, func(seq int64, data []byte) bool {
		var e feed.Entry
		if e, damaged = feed.ParseEntry(data); damaged != nil {
			return false
		}
		if seq == s.FirstSeq {
			*s.fold = capability.Restore(e.Position(), snapshot)
		}
		_ = s.fold.Apply(&e) // its skips are already noted
		return true
	})
	// The snapshot names documents that nothing has asked for yet.
	s.Restoring, s.DocumentsDueAt, s.DocumentFailures = false, s.now, 0
	return errors.Join(err, damaged)
}
