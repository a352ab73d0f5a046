package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// A feedAudit follows an agent's feed, and folds it again.
type feedAudit struct {
	chain
	*store.Feed
	snapshot []byte // of the capabilities at FirstSeq, if that is in the fold
	fold     capability.State
	skipped  int64
}

// checkFeed verifies a feed between transactions, until little enough is left
// to finish within the one in which it is compared.
func (a *auditor) checkFeed(n int64) {
	var f *feedAudit
	for done, caughtUp := false, false; !done; {
		b := new(batch)
		if !a.view(func(v *store.View) (err error) {
			if f, err = a.openFeed(v, n, f); f == nil {
				done = true
				return err
			}
			err = v.EachEntry(n, f.at.Seq, func(seq int64, entry []byte) bool { b.add(seq, entry); return !b.full() })
			if done = (caughtUp && !b.full() || b.size < smallBatch) && err == nil; done {
				f.take(f.ID, b, f.apply)
				return f.compare(v)
			}
			return err
		}) {
			return
		}
		if caughtUp = !b.full(); !done {
			f.take(f.ID, b, f.apply)
		}
	}
}

// openFeed returns the audit so far, a new one if the feed has been read afresh, or nil if it is gone.
func (a *auditor) openFeed(v *store.View, n int64, f *feedAudit) (*feedAudit, error) {
	now, err := v.FeedByRow(n)
	if err != nil {
		return nil, fmt.Errorf("the subscription in row %d: %w", n, err)
	}
	if now == nil {
		return nil, nil
	}
	if f == nil || now.Generation != f.Generation || now.FirstSeq != f.FirstSeq || now.Restoring != f.Restoring {
		f = &feedAudit{chain: newChain(a, now.ID, now.FirstSeq)}
		if now.Snapshot != "" && !now.Restoring {
			if f.snapshot, err = v.FeedDocument(n, now.Snapshot); err != nil {
				return nil, err
			}
		}
	}
	f.Feed = now
	return f, nil
}

func (f *feedAudit) apply(_ int, e *feed.Entry) {
	if e.Seq == f.FirstSeq && e.Seq > 0 {
		f.fold = capability.Restore(e.Position(), f.snapshot)
	}
	if f.fold.Apply(e) != nil {
		f.skipped++
	}
}

func (f *feedAudit) compare(v *store.View) error {
	f.feeds.Add(1)
	f.held.Add(f.at.Seq + 1 - f.FirstSeq)
	switch last := f.Cursor.At.Since(); {
	case last > f.at.Seq:
		f.fail(f.at.Seq+1, last, "entries %d to %d are missing, up to the cursor", f.at.Seq+1, last)
	case last < f.at.Seq || f.at.Hash != "" && f.at != f.Cursor.At:
		f.fault(Feed, f.ID, f.at.Seq, "the cursor is not at the last entry held")
	}
	for _, pin := range f.Cursor.Pins() {
		f.checkHead(f.ID, pin.Head, func(seq int64) (*feed.Entry, error) { return v.Entry(f.N, seq) })
	}
	if err := f.checkState(v); err != nil {
		return err
	}
	facts, err := f.checkDocuments(v)
	if err != nil || f.damaged {
		return err
	}
	record := registry.NewRecord(f.ID, &f.fold, facts, registry.Settings{Endpoint: f.Endpoint, Alias: f.Alias})
	stored, err := v.Fold(f.N)
	if stored.Describe(facts); err != nil || !sameJSON(stored, &f.fold) {
		f.fault(Fold, f.ID, firstDifference(stored, &f.fold), "the stored fold is not that of the feed's entries")
	}
	return f.compareListing(v, record)
}

// checkState checks what the subscription says of the feed.
func (f *feedAudit) checkState(v *store.View) error {
	var problem string
	switch ended := f.fold.EndedAt(f.at.Seq); {
	case !slices.Contains(store.States, f.State):
		problem = "its state is unknown"
	case f.State == store.Forked && f.Hold != nil: // a recovery has the log's word for it, and no proof
	case f.State == store.Forked:
		if proofs, err := v.CountEvidence(f.ID); err != nil || proofs > 0 {
			return err
		}
		problem = "it is marked as forked, with no evidence"
	case f.State == store.Blocked:
		if records, err := v.CountRecords(f.ID); err != nil || records == 0 && f.at.Seq == feed.NoSeq {
			return err
		}
		problem = "it is blocked, and its entries or records have not been erased"
	case f.damaged:
	case ended != (f.State == store.Rotated) || ended && f.Successor != f.fold.Rotation.SuccessorFeedID:
		problem = "its state or successor does not agree with the rotations among its entries"
	case f.fold.Located && f.Located != f.fold.FeedURL:
		problem = "the URL kept as signed is not the one that it signed"
	case f.FirstSeq == 0 && f.Skipped != f.skipped: // a pruned feed also counts entries that are gone
		problem = fmt.Sprintf("%d entries are counted as skipped, and the fold skips %d", f.Skipped, f.skipped)
	}
	if problem != "" {
		f.fault(Feed, f.ID, feed.NoSeq, "%s", problem)
	}
	return nil
}

// checkDocuments checks the documents one at a time, and returns a way to read them again.
func (f *feedAudit) checkDocuments(v *store.View) (facts func(string) *capability.Facts, err error) {
	stored, err := v.Documents(f.N)
	if err != nil {
		return nil, err
	}
	named := map[string]int64{} // by the first entry that names it
	for _, c := range f.fold.Capabilities {
		if seq, known := named[c.FactsHash]; !known || c.Seq < seq {
			named[c.FactsHash] = c.Seq
		}
	}
	wanted := f.fold.Documents()
	if f.Snapshot != "" && !slices.Contains(wanted, f.Snapshot) {
		wanted, named[f.Snapshot] = append(wanted, f.Snapshot), f.FirstSeq
	}
	missing := 0
	for _, digest := range wanted {
		body, err := v.FeedDocument(f.N, digest)
		switch _, noted := stored[digest]; {
		case err != nil:
			return nil, err
		case body != nil && feed.Digest(body) != digest:
			f.fault(Document, f.ID, named[digest], "the document %s does not have that digest", digest)
			f.damaged = true
		case body != nil:
			f.documents.Add(1)
		case !noted && !f.damaged:
			f.fault(Document, f.ID, named[digest], "the document %s is neither held nor awaited", digest)
			f.damaged = true
		default:
			missing++
		}
		delete(stored, digest)
	}
	if !f.damaged && (len(stored) > 0 || missing != f.Missing) {
		f.fault(Document, f.ID, feed.NoSeq, "%d documents are kept that nothing names; %d are missing, and %d counted so", len(stored), missing, f.Missing)
	}
	return func(digest string) *capability.Facts {
		if body, _ := v.FeedDocument(f.N, digest); body != nil { // it has just been read
			return capability.ReadFacts(body)
		}
		return nil
	}, nil
}

// compareListing checks that the log last said of the agent what its feed makes.
func (f *feedAudit) compareListing(v *store.View, record *registry.Record) error {
	agent, err := v.Agent(f.ID)
	if err != nil {
		return err
	}
	agent = cmp.Or(agent, new(store.Agent))
	due := len(record.Skills) > 0 && (f.Active() || f.State == store.Paused)
	switch source := f.fold.Source.Since(); {
	case f.Hold != nil && (f.Active() || f.State == store.Paused): // the log is ahead of the feed
	case !due && agent.Listed:
		f.fault(Record, f.ID, source, "the feed is %s, with %d capabilities, and log entry %d still lists its agent", f.State, len(record.Skills), agent.Seq)
	case !due:
	case !agent.Listed && f.Cursor.Complete(): // an agent is registered only at a signed head
		f.fault(Record, f.ID, source, "the agent has capabilities, and is not listed")
	case agent.Listed:
		body, err := feed.Marshal(record)
		if err == nil && agent.Listing != (registry.Listing{Endpoint: record.Endpoint(), FactsHash: feed.Digest(body)}) {
			f.fault(Record, f.ID, source, "log entry %d commits to another record than the feed, its documents and its settings make", agent.Seq)
		}
		return err
	}
	return nil
}

func sameJSON(a, b any) bool {
	x, errX := json.Marshal(a, json.Deterministic(true))
	y, errY := json.Marshal(b, json.Deterministic(true))
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

// firstDifference returns the earliest entry whose capability differs between two folds, or else the true fold's source.
func firstDifference(stored, folded *capability.State) int64 {
	var seqs []int64
	for _, state := range []*capability.State{stored, folded} {
		for name, c := range state.Capabilities {
			if !sameJSON(stored.Capabilities[name], folded.Capabilities[name]) {
				seqs = append(seqs, c.Seq)
			}
		}
	}
	if len(seqs) == 0 {
		return folded.Source.Since()
	}
	return slices.Min(seqs)
}
