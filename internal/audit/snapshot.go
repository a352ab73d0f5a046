package audit

import (
	"crypto/sha256"
	"io"

	"verifeed/feed"
	"verifeed/internal/store"
)

func copySnapshot(w io.Writer, v *store.View, seq int64) (size int64, err error) {
	for i := 0; ; i++ {
		part, err := v.SnapshotPart(seq, i)
		if part == nil {
			return size, err
		}
		if _, err := w.Write(part); err != nil {
			return size, err
		}
		size += int64(len(part))
	}
}

func (l *logAudit) checkSnapshots() {
	var kept map[int64]string
	l.current(func(v *store.View) (err error) {
		if kept, err = v.SnapshotDigests(); err == nil && l.signer && l.checkpoint != feed.NoSeq && kept[l.checkpoint] == "" {
			l.fault(Snapshot, "", l.checkpoint, "the latest checkpoint's snapshot is missing")
		}
		return err
	})
	for seq, digest := range kept {
		l.view(func(v *store.View) error { return l.checkSnapshot(v, seq, digest) })
	}
}

func (l *logAudit) checkSnapshot(v *store.View, seq int64, digest string) error {
	kept, err := v.Snapshot(digest)
	if kept == nil || kept.Seq != seq {
		return err // a later one has replaced it
	}
	hash := sha256.New()
	size, err := copySnapshot(hash, v, seq)
	if err != nil {
		return err
	}
	var checkpoint feed.Checkpoint
	if e, _ := v.LogEntry(seq); e != nil {
		checkpoint, _ = e.Checkpoint()
	}
	if feed.FormatDigest(hash.Sum(nil)) != digest || size != kept.Size || checkpoint.StateDigest != digest && !l.damaged {
		l.fault(Snapshot, "", seq, "the snapshot is not the one that the checkpoint commits to")
	}
	return nil
}
