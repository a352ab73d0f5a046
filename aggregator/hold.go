package aggregator

import (
	"fmt"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// After a recovery our log can be ahead of what has been read of a feed, and a
// record made from that would undo withdrawals. This file lifts a [store.Hold].

// hear takes a run of a held feed. Anyone can replay an old page, so a pushed
// head is fresh only by its own date.
func (s *subscription) hear(run *bus.Run, verdict bus.Verdict) error {
	if run.Pushed && run.Head != nil && verdict == bus.Held {
		if signed, err := time.Parse(time.RFC3339, run.Head.GeneratedAt); err == nil && !signed.Before(s.Hold.FreshAfter) {
			s.freshen(run.Head.Seq)
		}
	}
	return s.loadFold()
}

// freshen notes a head that is the feed's latest.
func (s *subscription) freshen(seq int64) {
	if s.Hold != nil && !s.Hold.FreshAfter.IsZero() {
		s.Hold = &store.Hold{Seq: max(s.Hold.Seq, seq), Source: s.Hold.Source, Empty: s.Hold.Empty}
	}
}

// passEmpty notes a fold that has come to the withdrawal which our log has published.
func (s *subscription) passEmpty() {
	if s.Hold != nil && s.Hold.Empty && len(s.fold.Capabilities) == 0 {
		s.Hold = new(*s.Hold)
		s.Hold.Empty = false
	}
}

// lift ends the hold, if the feed has caught up with our log.
func (s *subscription) lift(record *registry.Record) error {
	h := s.Hold
	if h == nil {
		return nil
	}
	if found, err := s.supply(record); found || err != nil {
		s.Hold = nil
		return err
	}
	if s.Cursor.At.Since() < h.Seq || h.Empty || !h.FreshAfter.IsZero() {
		return nil
	}
	e, err := s.tx.Entry(s.N, h.Source.Seq)
	if err != nil {
		return err
	}
	if e != nil && h.Source.Hash != "" && e.Hash != h.Source.Hash {
		s.Problem = feedhttp.Trouble{Code: "equivocation", Message: fmt.Sprintf("Entry %d is not the one that the registry listed before it was restored, "+
			"and the proof was lost with that entry. The agent should start again with a new key.", e.Seq)}
		return s.end(store.Forked, registry.Equivocation)
	}
	s.Hold = nil
	return nil
}

// supply stores a record that our log lists and the recovery could not find, and reports whether this is it.
func (s *subscription) supply(record *registry.Record) (bool, error) {
	agent, err := s.tx.Agent(s.ID)
	if err != nil || agent == nil || !agent.Listed {
		return false, err
	}
	if held, err := s.tx.RecordAt(agent.Seq); err != nil || held != nil {
		return false, err
	}
	body, err := feed.Marshal(record)
	if err != nil || feed.Digest(body) != agent.FactsHash {
		return false, err
	}
	return true, s.tx.PutRecord(agent, record, body)
}

// maySucceed reports whether a rotation may subscribe to its successor, whose
// subscription is given, or nil. A rotation that is read again after a recovery
// fills in the one that the recovery left blank, and revives none that was removed.
func (s *subscription) maySucceed(existing *store.Feed) (bool, error) {
	if existing != nil {
		return existing.Hold != nil && existing.State == store.New && existing.URL == "" && existing.Cursor.At.Hash == "", nil
	}
	removed, err := s.tx.Removed(s.Successor)
	return err == nil && (s.Hold == nil || !removed), err
}
