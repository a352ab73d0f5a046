package kit

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/issuer"
	"verifeed/profiles/capability"
)

// foldFile saves folding the whole log on each run. It may be lost, torn or stale.
const foldFile = "fold.json"

// A fold is the state after an entry.
type fold struct {
	At       feed.Position    `json:"at"`
	State    capability.State `json:"state"`
	Snapshot string           `json:"snapshot"` // the digest in the latest checkpoint
}

// savedFold returns an empty fold unless the saved one is of this log.
func savedFold(dir string, log *issuer.Log) fold {
	var f fold
	saved, err := os.ReadFile(filepath.Join(dir, foldFile))
	if err != nil || json.Unmarshal(saved, &f) != nil || log.Check(f.At) != nil {
		return fold{}
	}
	return f
}

func (f *fold) save(dir string) {
	if data, err := json.Marshal(f); err == nil {
		_ = os.WriteFile(filepath.Join(dir, foldFile), data, 0o600) // without it, the next run folds again
	}
}

// advance folds what a new subscriber to the current key would read.
func (f *fold) advance(log *issuer.Log) error {
	if f.At.Since() < log.From() {
		*f = fold{}
	}
	return log.Walk(f.At.Since(), func(e *feed.Entry) error { return f.apply(e, log.Document) })
}

// apply takes the state from a snapshot if the entry is the first, and a checkpoint.
func (f *fold) apply(e *feed.Entry, document func(digest string) ([]byte, error)) error {
	checkpoint, err := e.Checkpoint()
	if err == nil {
		f.Snapshot = checkpoint.StateDigest
	}
	if f.At.Hash == "" && e.Seq > 0 {
		var snapshot []byte
		if err == nil {
			snapshot, err = document(f.Snapshot)
		}
		if err != nil {
			return fmt.Errorf("the feed begins at entry %d, so its capabilities are not known without a snapshot there: %w", e.Seq, err)
		}
		f.State = capability.Restore(e.Position(), snapshot)
	}
	_ = f.State.Apply(e) // another program's entry may be skipped, here as in a registry
	f.At = e.Position()
	return nil
}

// documents returns the digests of the live capabilities' documents and of the latest snapshot.
func (f *fold) documents() []string {
	named := f.State.Documents()
	if f.Snapshot != "" {
		named = append(named, f.Snapshot)
	}
	return named
}
