package store

import (
	"fmt"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// A Hold keeps a feed from being published after a recovery, while what has
// been read of it may be older than what our log has already said.
type Hold struct {
	// Seq is the entry that the cursor must reach: feed.MaxSeq if the feed is known to end.
	Seq int64 `json:"seq"`
	// Source is an entry that our log's record rests on, which the feed must still have.
	Source feed.Position `json:"source,omitzero"`
	// Empty says that the fold must first pass a state with no capabilities.
	Empty bool `json:"empty,omitzero"`
	// FreshAfter, if set, asks for a head that is polled, or signed after this time.
	FreshAfter time.Time `json:"fresh_after,omitzero"`
}

func (h *Hold) trouble() feedhttp.Trouble {
	until := fmt.Sprintf("entry %d has been read", h.Seq)
	switch {
	case h.Seq == feed.MaxSeq:
		until = "its key rotation has been read, and its successor takes over"
	case h.Empty:
		until = "the withdrawal of its last capability has been read"
	case !h.FreshAfter.IsZero():
		until = "its URL has been polled, or a newly signed head has been pushed"
	}
	return feedhttp.Trouble{Code: "recovering", Message: "The registry has been restored, and publishes nothing for this feed until " + until + "."}
}

// ClearLog deletes our log and all that is derived from it, but for the records,
// and makes every index again. See [Tx.SetFirstKey].
func (tx *Tx) ClearLog() error {
	return tx.execEach(nil, `REINDEX`, `DELETE FROM log`, `DELETE FROM keys`, `INSERT INTO keys VALUES (0, '', NULL)`,
		`DELETE FROM agents`, `DELETE FROM offers`, `DELETE FROM terms`, `DELETE FROM wanted`, `DELETE FROM superseded`,
		`DELETE FROM snapshots`, `DELETE FROM snapshot_parts`,
		`UPDATE totals SET agents = 0, checkpoint = -1,
			entries_verified = max(entries_verified, (SELECT coalesce(sum(last_seq - first_seq + 1), 0) FROM runs))`)
}

// EndLogAt drops the records and moves back the webhooks that are past the end of our log.
func (tx *Tx) EndLogAt(seq int64) error {
	return tx.execEach(args{seq}, `DELETE FROM records WHERE seq > ?`, `UPDATE webhooks SET seq = ?1 WHERE seq > ?1`)
}

// DeleteRecord deletes the record that is filed under a seq.
func (tx *Tx) DeleteRecord(seq int64) error { return tx.exec(`DELETE FROM records WHERE seq = ?`, seq) }

// DeleteEvidence deletes the proofs of a feed's fork at a seq.
func (tx *Tx) DeleteEvidence(feedID string, seq int64) error {
	return tx.exec(`DELETE FROM evidence WHERE feed_id = ? AND seq = ?`, feedID, seq)
}

// WantAgain makes every want one that has had no try.
func (tx *Tx) WantAgain() error { return tx.exec(`UPDATE wanted SET tries = 0, due_at = 0`) }
