package publish

import (
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// checkpointEvery is the fewest entries between checkpoints. There are also at
// least as many as agents, so snapshots cost each entry a constant amount.
const checkpointEvery = 1000

// A tip is the end of the log.
type tip struct {
	keys   []store.Key
	signer *feed.Signer
	stamp  string // of the last entry
}

func (t *tip) key() *store.Key { return &t.keys[len(t.keys)-1] }

// An appender extends a copy of the tip, within one transaction.
type appender struct {
	tip
	tx  *store.Tx
	at  feed.Position
	now time.Time
}

func newAppender(t tip, now time.Time) *appender {
	t.keys, t.stamp = slices.Clone(t.keys), feed.Timestamp(now, t.stamp)
	return &appender{tip: t, at: t.key().Tip(), now: now}
}

// publish appends the difference between an update and what the log last said of its agent.
func (a *appender) publish(u store.Update) (appended bool, err error) {
	was, err := a.tx.Agent(u.AgentID)
	if err != nil {
		return false, err
	}
	listed := was != nil && was.Listed
	change := registry.Change{Type: registry.TypeRegistered, AgentID: u.AgentID}
	if u.Record != nil {
		change.Listing = registry.Listing{Endpoint: u.Record.Endpoint(), FactsHash: feed.Digest(u.Body)}
	}
	switch {
	case u.Record == nil && !listed, listed && was.Listing == change.Listing:
		return false, nil
	case u.Record == nil:
		change.Type, change.Reason = registry.TypeDeregistered, u.Reason
	case listed:
		change.Type = registry.TypeUpdated
	}
	agent, err := a.append(change.Payload(), &change)
	if err == nil && u.Record != nil {
		err = a.tx.PutRecord(agent, u.Record, u.Body)
	}
	return true, err
}

func (a *appender) append(payload any, change *registry.Change) (*store.Agent, error) {
	e, err := a.signer.Entry(a.at, a.stamp, payload)
	if err != nil {
		return nil, err
	}
	a.at = e.Position()
	return a.tx.AppendLog(&e, change, a.now)
}

func (a *appender) checkpoint() error {
	digest, err := a.tx.SaveSnapshot(a.at.Seq + 1)
	if err == nil {
		_, err = a.append(feed.NewCheckpoint(a.at, digest), nil)
	}
	return err
}

// rotate ends the key's feed, and starts the successor's with a checkpoint.
func (a *appender) rotate(successor *feed.Signer) error {
	if _, err := a.append(feed.NewRotation(a.at, successor.ID()), nil); err != nil {
		return err
	}
	if err := a.signHead(); err != nil {
		return err
	}
	a.signer, a.keys = successor, append(a.keys, store.Key{FirstSeq: a.at.Seq + 1, FeedID: successor.ID()})
	if err := a.tx.AddKey(successor.ID(), a.at.Seq+1); err != nil {
		return err
	}
	return a.checkpoint()
}

// finish ends a transaction that has appended with a head, and a checkpoint if one is due.
func (a *appender) finish() error {
	if a.at == a.key().Tip() {
		return nil
	}
	totals, err := a.tx.Totals()
	if err == nil && a.at.Seq-totals.Checkpoint >= max(checkpointEvery, totals.Agents) {
		err = a.checkpoint()
	}
	if err != nil {
		return err
	}
	return a.signHead()
}

func (a *appender) signHead() error {
	head := a.signer.Head(a.at, a.stamp)
	// A fault of memory or processor must not reach the log.
	if err := head.Verify(); err != nil {
		return err
	}
	a.key().Head = head
	return a.tx.SetHead(head)
}
