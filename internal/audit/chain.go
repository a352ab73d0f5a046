package audit

import (
	"bytes"

	"verifeed/feed"
)

// A batch is as many stored entries as are verified at a time.
type batch struct {
	seqs   []int64 // under which they are stored
	values [][]byte
	size   int // of all that was read for them
}

// A batch is full at batchSize. One under smallBatch is verified within its transaction.
const batchSize, smallBatch = 2 << 20, 64 << 10

func (b *batch) add(seq int64, entry []byte) {
	b.seqs, b.values, b.size = append(b.seqs, seq), append(b.values, bytes.Clone(entry)), b.size+len(entry)
}

func (b *batch) full() bool { return b.size >= batchSize }

// A chain follows stored entries, past any damage.
type chain struct {
	*auditor
	name string // in faults
	// at is the last entry taken. It has no hash before the first, nor after a
	// damaged one, and the next entry's prev_hash is then taken at its word.
	at      feed.Position
	damaged bool // what is folded from the chain can no longer be judged
	broken  bool // the last entry was bad
}

func newChain(a *auditor, name string, firstSeq int64) chain {
	return chain{auditor: a, name: name, at: feed.Position{Seq: firstSeq - 1}}
}

// take verifies one key's entries, and passes each sound one to apply, with its index.
func (c *chain) take(feedID string, b *batch, apply func(int, *feed.Entry)) {
	c.takeRange(feedID, b, 0, len(b.values), apply)
	c.advance(len(b.values))
}

// takeRange halves a range that fails until the entry at fault stands alone.
func (c *chain) takeRange(feedID string, b *batch, from, to int, apply func(int, *feed.Entry)) {
	if from == to {
		return
	}
	if next := c.at.Seq + 1; b.seqs[from] > next {
		c.fail(next, b.seqs[from]-1, "entries %d to %d are missing", next, b.seqs[from]-1)
	}
	entries, err := feed.ParseEntries(b.values[from:to])
	if err == nil {
		if c.at.Hash == "" && c.at.Seq != feed.NoSeq {
			c.at.Hash = entries[0].PrevHash
		}
		err = feed.VerifyEntries(feedID, c.at, entries)
	}
	switch {
	case err == nil && stored(entries, b, from):
		for i := range entries {
			apply(from+i, &entries[i])
		}
		c.at, c.broken = entries[len(entries)-1].Position(), false
	case to-from > 1:
		c.takeRange(feedID, b, from, (from+to)/2, apply)
		c.takeRange(feedID, b, (from+to)/2, to, apply)
	case err != nil:
		c.fail(b.seqs[from], b.seqs[from], "%v", err)
	default:
		c.fail(b.seqs[from], b.seqs[from], "entry %d is not stored under its seq, in canonical form", entries[0].Seq)
	}
}

// stored reports whether entries are kept as they must be served.
func stored(entries []feed.Entry, b *batch, from int) bool {
	var canonical []byte
	for i := range entries {
		if canonical = entries[i].AppendJSON(canonical[:0]); entries[i].Seq != b.seqs[from+i] || !bytes.Equal(canonical, b.values[from+i]) {
			return false
		}
	}
	return true
}

// fail passes over bad entries. Those in a row are one fault, named by the first.
func (c *chain) fail(first, last int64, format string, args ...any) {
	if !c.broken {
		c.fault(Entry, c.name, first, format, args...)
	}
	c.at, c.damaged, c.broken = feed.Position{Seq: last}, true, true
}

// checkHead checks a stored head. read returns the entry held at a seq, or nil.
func (c *chain) checkHead(feedID string, head *feed.Head, read func(int64) (*feed.Entry, error)) {
	if err := head.Verify(); err != nil {
		c.fault(Head, c.name, head.Seq, "%v", err)
	} else if head.FeedID != feedID {
		c.fault(Head, c.name, head.Seq, "the head is %s's, not %s's", head.FeedID, feedID)
	} else if e, _ := read(head.Seq); e != nil && e.Hash != head.Hash && !c.damaged { // an unreadable entry has been named
		c.fault(Head, c.name, head.Seq, "the head names another entry than the one held")
	}
}
