package feed

import (
	"slices"

	"github.com/go-json-experiment/json"
)

// CheckpointType is the payload type of a checkpoint.
const CheckpointType = "feed/state-checkpoint"

// A Checkpoint is the payload of an entry at which a late subscriber may
// start, taking the issuer's word for all before it (§6).
type Checkpoint struct {
	Type             string `json:"type"`
	CoversThroughSeq int64  `json:"covers_through_seq"`
	ChainTip         string `json:"chain_tip"`
	StateDigest      string `json:"state_digest"`
}

// NewCheckpoint returns the payload for the entry directly after tip.
func NewCheckpoint(tip Position, stateDigest string) Checkpoint {
	return Checkpoint{CheckpointType, tip.Seq, tip.Hash, stateDigest}
}

// Checkpoint returns the entry's payload if it is a checkpoint of the entry
// before it. It does not verify the entry.
func (e *Entry) Checkpoint() (Checkpoint, error) {
	var payload struct {
		CoversThroughSeq *int64  `json:"covers_through_seq"`
		ChainTip         *string `json:"chain_tip"`
		StateDigest      *string `json:"state_digest"`
	}
	if e.Type != CheckpointType {
		return Checkpoint{}, refuse(NotACheckpoint, e.Seq, "entry %d has type %.40q, not %s", e.Seq, e.Type, CheckpointType)
	}
	if json.Unmarshal(e.Payload, &payload) != nil || payload.CoversThroughSeq == nil || payload.ChainTip == nil || payload.StateDigest == nil {
		return Checkpoint{}, refuse(NotACheckpoint, e.Seq, "checkpoint %d needs covers_through_seq, chain_tip and state_digest", e.Seq)
	}
	if e.Seq == 0 || e.PrevHash == "" || *payload.ChainTip != e.PrevHash || *payload.CoversThroughSeq != e.Seq-1 {
		return Checkpoint{}, refuse(ChainTipMismatch, e.Seq, "checkpoint %d does not cover the entry directly before it", e.Seq)
	}
	return NewCheckpoint(Position{e.Seq - 1, e.PrevHash}, *payload.StateDigest), nil
}

// Adopt returns the cursor moved to just before a checkpoint, so that a page
// which begins with that checkpoint verifies. It gives up completeness for the
// entries passed over, and never moves back. The checkpoint is verified with
// its page, not here.
func (c Cursor) Adopt(checkpoint *Entry) (Cursor, error) {
	payload, err := checkpoint.Checkpoint()
	if err != nil {
		return c, err
	}
	tip := Position{payload.CoversThroughSeq, payload.ChainTip}
	if tip.Seq <= c.At.Since() && tip != c.At {
		return c, refuse(ChainBreak, checkpoint.Seq, "checkpoint %d does not follow entry %d, which is held", checkpoint.Seq, c.At.Seq)
	}
	for _, pin := range c.Ahead {
		if pin.Seq == tip.Seq && pin.Hash != tip.Hash {
			return c, refuse(HeadConflict, pin.Seq, "checkpoint %d covers another entry than a head seen before names", checkpoint.Seq)
		}
	}
	c.At = tip
	c.Ahead = slices.DeleteFunc(slices.Clone(c.Ahead), func(pin Head) bool { return pin.Seq <= c.At.Seq })
	return c, nil
}

// Pruned reports whether the page offers nothing directly after the cursor
// and begins at a checkpoint, as a feed does that has dropped its early entries.
func (c Cursor) Pruned(p *Page) bool {
	return len(p.Entries) > 0 && p.Entries[0].Seq > c.At.Since()+1 && p.Entries[0].Type == CheckpointType
}
