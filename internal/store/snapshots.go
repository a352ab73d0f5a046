package store

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"

	"verifeed/feed"
	"verifeed/profiles/registry"
)

const (
	keptSnapshots = 2
	partSize      = 256 << 10
)

// A Snapshot is the stored directory of one of our checkpoints.
type Snapshot struct {
	Seq  int64
	Size int64
}

// SaveSnapshot stores the directory for the checkpoint that will have this
// seq, drops all but the last snapshots, and returns its digest.
func (tx *Tx) SaveSnapshot(seq int64) (digest string, err error) {
	parts, hash := &partWriter{tx: tx, seq: seq}, sha256.New()
	w := bufio.NewWriterSize(io.MultiWriter(parts, hash), partSize)
	var readErr error
	err = registry.WriteSnapshot(w, func(yield func(string, registry.Listing) bool) {
		readErr = tx.eachAgent(func(a *Agent) bool { return !a.Listed || yield(a.ID, a.Listing) })
	})
	if err := errors.Join(readErr, err, w.Flush()); err != nil {
		return "", err
	}
	digest = feed.FormatDigest(hash.Sum(nil))
	if err := tx.exec(`INSERT INTO snapshots VALUES (?, ?, ?)`, seq, sum(digest), parts.size); err != nil {
		return "", err
	}
	const older = `seq <= (SELECT seq FROM snapshots ORDER BY seq DESC LIMIT 1 OFFSET ?)`
	return digest, tx.execEach(args{keptSnapshots}, `DELETE FROM snapshot_parts WHERE `+older, `DELETE FROM snapshots WHERE `+older)
}

type partWriter struct {
	tx              *Tx
	seq, next, size int64
}

func (w *partWriter) Write(part []byte) (int, error) {
	if err := w.tx.exec(`INSERT INTO snapshot_parts VALUES (?, ?, ?)`, w.seq, w.next, part); err != nil {
		return 0, err
	}
	w.next++
	w.size += int64(len(part))
	return len(part), nil
}

// Snapshot returns the kept snapshot with a digest, or nil.
func (v *View) Snapshot(digest string) (*Snapshot, error) {
	return first(v.conn, `SELECT seq, size FROM snapshots WHERE hash = ? ORDER BY seq DESC`, args{sum(digest)},
		func(s *Snapshot) []any { return []any{&s.Seq, &s.Size} })
}

// SnapshotPart returns part i of a snapshot, or nil after the last.
func (v *View) SnapshotPart(seq int64, i int) (part []byte, err error) {
	_, err = v.row(`SELECT body FROM snapshot_parts WHERE seq = ? AND part = ?`, args{seq, i}, &part)
	return part, err
}
