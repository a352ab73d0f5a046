package audit

import (
	"cmp"
	"fmt"
)

// A Report is what an audit found.
type Report struct {
	OK          bool    `json:"ok"`
	FeedID      string  `json:"feed_id"`
	LogEntries  int64   `json:"log_entries"`
	Agents      int64   `json:"agents"`
	Records     int64   `json:"records"`
	Checkpoints int64   `json:"checkpoints"`
	Feeds       int64   `json:"feeds"`
	FeedEntries int64   `json:"feed_entries"`
	Documents   int64   `json:"documents"`
	Evidence    int64   `json:"evidence"`
	MarkChecked bool    `json:"mark_checked"`
	Faults      []Fault `json:"faults"`
	// Unlisted counts the faults past the first maxFaults.
	Unlisted int64 `json:"unlisted_faults,omitzero"`
}

// A Fault is one thing that is wrong.
type Fault struct {
	Part Part `json:"part"`
	// FeedID is the agent's feed or the peer's log that Seq belongs to, or "" for our log.
	FeedID  string `json:"feed_id,omitzero"`
	Seq     *int64 `json:"seq"` // the first that is bad, if the fault has a place
	Message string `json:"message"`
}

func (f Fault) String() string {
	place := cmp.Or(f.FeedID, "the log")
	if f.Seq != nil {
		place += fmt.Sprintf(", seq %d", *f.Seq)
	} else if f.FeedID == "" {
		return fmt.Sprintf("%s: %s", f.Part, f.Message)
	}
	return fmt.Sprintf("%s: %s: %s", f.Part, place, f.Message)
}

// A Part is the kind of thing that is at fault.
type Part string

// The parts.
const (
	Entry      Part = "entry"
	Head       Part = "head"
	Mark       Part = "mark"
	Checkpoint Part = "checkpoint"
	Snapshot   Part = "snapshot"
	Directory  Part = "directory"
	Record     Part = "record"
	Feed       Part = "feed"
	Fold       Part = "fold"
	Document   Part = "document"
	Evidence   Part = "evidence"
	Totals     Part = "totals"
	Database   Part = "database"
)
