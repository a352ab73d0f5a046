package feed

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

// RotationType is the payload type of a key rotation.
const RotationType = "feed/key-rotation"

// A Rotation is the payload by which a key names its successor (Appendix A.1).
type Rotation struct {
	Type             string `json:"type"`
	SuccessorFeedID  string `json:"successor_feed_id"`
	EffectiveFromSeq int64  `json:"effective_from_seq"`
}

// NewRotation returns the payload for the entry directly after tip, which is
// then the last that the old key signs.
func NewRotation(tip Position, successorFeedID string) Rotation {
	return Rotation{RotationType, successorFeedID, tip.Since() + 2}
}

// Rotation returns the entry's payload if it is a usable rotation. Its
// EffectiveFromSeq is raised, if need be, to the seq after the entry.
func (e *Entry) Rotation() (Rotation, error) {
	var r struct {
		SuccessorFeedID  string `json:"successor_feed_id"`
		EffectiveFromSeq *int64 `json:"effective_from_seq"`
	}
	if e.Type != RotationType || json.Unmarshal(e.Payload, &r) != nil || r.EffectiveFromSeq == nil || *r.EffectiveFromSeq < 0 || *r.EffectiveFromSeq > MaxSeq {
		return Rotation{}, errors.New("a rotation needs a string successor_feed_id and a non-negative integer effective_from_seq")
	}
	if _, err := PublicKey(r.SuccessorFeedID); err != nil {
		return Rotation{}, fmt.Errorf("successor_feed_id: %w", err)
	}
	if r.SuccessorFeedID == e.FeedID {
		return Rotation{}, errors.New("a key cannot succeed itself")
	}
	return Rotation{RotationType, r.SuccessorFeedID, max(*r.EffectiveFromSeq, e.Seq+1)}, nil
}
