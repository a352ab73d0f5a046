package audit

import (
	"bytes"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// A logAudit follows our log, and holds its fold: the one part of an audit
// whose memory grows, with the number of agents.
type logAudit struct {
	chain
	marked     *feed.Head
	keys       []store.Key
	listed     registry.Directory
	agents     map[string]lastWord
	checkpoint int64
	// unseeded says that a mirror began at a checkpoint whose snapshot it has
	// since dropped, so the fold lacks the agents that no later entry names.
	unseeded bool
}

// A lastWord is what the log last said of an agent, beside its listing.
type lastWord struct {
	seq              int64
	endpoint, reason string // of one that is deregistered
	compared         bool
}

// A logBatch is entries of one key, with what is filed under them.
type logBatch struct {
	batch
	feedID string
	filed  []filing
}

type filing struct{ agentID, recordHash, recordDigest string }

func newLogAudit(a *auditor, marked *feed.Head) *logAudit {
	return &logAudit{chain: newChain(a, "", 0), marked: marked, listed: registry.Directory{}, agents: map[string]lastWord{}, checkpoint: feed.NoSeq}
}

func (l *logAudit) run() {
	if !l.view(l.begin) {
		return
	}
	// The next batch is read while this one is verified.
	batches, since := make(chan *logBatch), l.at.Seq
	go func() {
		defer close(batches)
		var b *logBatch
		for l.view(func(v *store.View) (err error) { b, err = readLog(v, since); return err }) && len(b.seqs) > 0 {
			batches <- b
			if since = b.seqs[len(b.seqs)-1]; !b.full() {
				return
			}
		}
	}()
	for b := range batches {
		l.takeBatch(b)
	}
	l.current(l.checkEnd)
	l.compareAgents()
	l.checkSnapshots()
	l.report.FeedID = l.keys[len(l.keys)-1].FeedID
}

// seeded is the seq of an agent that came in a snapshot.
const seeded = -2

// begin starts the fold where the database's copy of the log does.
func (l *logAudit) begin(v *store.View) (err error) {
	if l.keys, err = v.Keys(); err != nil || l.signer || l.keys[0].FirstSeq == 0 {
		return err
	}
	first := l.keys[0].FirstSeq
	l.at.Seq, l.unseeded = first-1, true
	kept, err := v.SnapshotDigests()
	if err != nil || kept[first] == "" {
		return err
	}
	var snapshot bytes.Buffer
	if _, err := copySnapshot(&snapshot, v, first); err != nil {
		return err
	}
	if listed, err := registry.ReadSnapshot(&snapshot, kept[first]); err == nil { // else it is named with the snapshots
		l.listed, l.unseeded = listed, false
		for id, listing := range listed {
			l.agents[id] = lastWord{seq: seeded, endpoint: listing.Endpoint}
		}
	}
	return nil
}

// readLog reads the keys with the entries, since a rotation may have added one.
func readLog(v *store.View, since int64) (*logBatch, error) {
	keys, err := v.Keys()
	if err != nil {
		return nil, err
	}
	b := new(logBatch)
	return b, v.EachLogRow(since, func(row *store.LogRow) bool {
		for len(keys) > 1 && keys[1].FirstSeq <= row.Seq {
			if len(b.seqs) > 0 {
				return false
			}
			keys = keys[1:]
		}
		b.feedID = keys[0].FeedID
		f := filing{agentID: row.AgentID, recordHash: row.RecordHash}
		if row.Record != nil {
			f.recordDigest = feed.Digest(row.Record)
		}
		b.add(row.Seq, row.Entry)
		b.filed, b.size = append(b.filed, f), b.size+len(row.Record)/16 // a record is hashed, not held
		return !b.full()
	})
}

// current runs compare in a transaction to whose end the log has been followed.
func (l *logAudit) current(compare func(*store.View) error) bool {
	return l.view(func(v *store.View) error {
		keys, err := v.Keys()
		if err != nil {
			return err
		}
		for l.keys = keys; ; {
			b, err := readLog(v, l.at.Seq)
			if err != nil {
				return err
			}
			if len(b.seqs) == 0 {
				return compare(v)
			}
			l.takeBatch(b)
		}
	})
}

func (l *logAudit) takeBatch(b *logBatch) {
	l.report.LogEntries += int64(len(b.seqs))
	l.take(b.feedID, &b.batch, func(i int, e *feed.Entry) {
		change, err := l.listed.Apply(e)
		if err != nil && !l.damaged && l.signer {
			l.fault(Entry, "", e.Seq, "%v", err)
		}
		if e.Type == feed.CheckpointType {
			l.checkCheckpoint(e)
		}
		l.checkFiling(e.Seq, change, b.filed[i])
	})
}

func (l *logAudit) checkCheckpoint(e *feed.Entry) {
	l.checkpoint = e.Seq
	l.report.Checkpoints++
	if checkpoint, err := e.Checkpoint(); err != nil {
		l.fault(Checkpoint, "", e.Seq, "%v", err)
	} else if !l.damaged && !l.unseeded && checkpoint.StateDigest != l.listed.Digest() {
		l.fault(Checkpoint, "", e.Seq, "its state_digest is not that of the log's fold")
	}
}

// checkFiling notes an entry's change, and checks the agent and the record that are filed under it.
func (l *logAudit) checkFiling(seq int64, change *registry.Change, f filing) {
	if change == nil {
		change = new(registry.Change)
	} else {
		word := lastWord{seq, change.Endpoint, change.Reason, l.agents[change.AgentID].compared}
		if change.Type == registry.TypeDeregistered {
			word.endpoint = l.agents[change.AgentID].endpoint
		}
		l.agents[change.AgentID] = word
	}
	if f.agentID != change.AgentID {
		l.fault(Directory, "", seq, "the entry is about %q, and is filed under %q", change.AgentID, f.agentID)
	}
	if f.recordDigest != "" {
		l.report.Records++
	}
	if f.recordHash != "" && f.recordHash != change.FactsHash || f.recordDigest != "" && f.recordDigest != change.FactsHash {
		l.fault(Record, "", seq, "the record of %s is not the one that the entry commits to", change.AgentID)
	}
}

// checkEnd checks the keys, the mark and the totals.
func (l *logAudit) checkEnd(v *store.View) error {
	for i, key := range l.keys {
		last := l.at.Seq
		if i+1 < len(l.keys) {
			last = l.keys[i+1].FirstSeq - 1
			l.checkRotation(v, l.keys[i+1])
		}
		if key.Head != nil {
			l.checkHead(key.FeedID, key.Head, v.LogEntry)
		}
		// A mirror may hold entries past the last head that it has reached.
		if signed := key.Tip().Since(); signed > last {
			l.fault(Entry, "", last+1, "entries %d to %d are missing, up to the head of %s", last+1, signed, key.FeedID)
			l.damaged = true
		} else if signed < last && l.signer {
			l.fault(Head, "", signed+1, "no head of %s covers entries %d to %d", key.FeedID, signed+1, last)
		}
	}
	if l.marked != nil {
		if e, _ := v.LogEntry(l.marked.Seq); l.marked.Seq > l.at.Seq {
			l.fault(Mark, "", l.at.Seq+1, "entries up to %d have been released, and the database ends before this one", l.marked.Seq)
		} else if e != nil && e.Hash != l.marked.Hash && !l.damaged {
			l.fault(Mark, "", l.marked.Seq, "the entry is not the one that has been released")
		}
	}
	totals, err := v.Totals()
	if l.report.Agents = totals.Agents; err != nil || l.damaged {
		return err
	}
	if totals.Agents != int64(len(l.listed)) && !l.unseeded {
		l.fault(Totals, "", feed.NoSeq, "%d agents are counted, and the log lists %d", totals.Agents, len(l.listed))
	}
	if totals.Checkpoint != l.checkpoint {
		l.fault(Totals, "", feed.NoSeq, "the latest checkpoint is given as %d, and is %d", totals.Checkpoint, l.checkpoint)
	}
	return nil
}

func (l *logAudit) checkRotation(v *store.View, successor store.Key) {
	e, _ := v.LogEntry(successor.FirstSeq - 1)
	if e == nil || l.damaged {
		return // the chain has named it
	}
	if r, err := e.Rotation(); err != nil || r.SuccessorFeedID != successor.FeedID || r.EffectiveFromSeq != successor.FirstSeq {
		l.fault(Entry, "", successor.FirstSeq, "%s signs from here on, and the entry before is no rotation to it", successor.FeedID)
	}
}
