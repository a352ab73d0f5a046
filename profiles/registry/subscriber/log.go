package subscriber

import (
	"context"
	"fmt"
	"io"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
	"verifeed/profiles/registry"
)

// maxSnapshotSize is room for some 20 million agents.
const maxSnapshotSize = 4 << 30

// A step is a run of the log, with the directory at its first entry if that was adopted.
type step struct {
	feedhttp.Run
	snapshot registry.Directory
}

// follow is [feedhttp.Follower.Follow] for a registry's log.
func follow(ctx context.Context, log feedhttp.Follower, from feedhttp.Place, handle func(step) error) error {
	return log.Follow(ctx, from, func(run feedhttp.Run) (err error) {
		next := step{Run: run}
		if run.Adopted {
			if next.snapshot, err = Snapshot(ctx, log, &run.Entries[0]); err != nil {
				return err
			}
		}
		return handle(next)
	})
}

// Snapshot returns the directory at a log's checkpoint. A live follower
// waits out transient failures.
func Snapshot(ctx context.Context, log feedhttp.Follower, e *feed.Entry) (directory registry.Directory, err error) {
	checkpoint, err := e.Checkpoint()
	if err != nil {
		return nil, err
	}
	for failures := 1; ; failures++ {
		err = log.ReadDocument(ctx, e.FeedID, checkpoint.StateDigest, maxSnapshotSize, func(r io.Reader) (err error) {
			directory, err = registry.ReadSnapshot(r, checkpoint.StateDigest)
			return err
		})
		if err == nil {
			return directory, nil
		}
		err = fmt.Errorf("the snapshot of checkpoint %d: %w", e.Seq, err)
		if log.Once || !feedhttp.Transient(err) {
			return nil, err
		}
		notef(log, "%v; trying again", err)
		if err := clock.Sleep(ctx, log.Backoff(err, failures)); err != nil {
			return nil, err
		}
	}
}

// CheckRecord reads a record, and checks that it says what the listing says.
// The caller has checked its digest, as [feedhttp.Follower.Document] does.
func CheckRecord(data []byte, agentID string, listing registry.Listing) (*registry.Record, error) {
	record, err := registry.ParseRecord(data)
	switch {
	case err != nil:
		return nil, err
	case record.ID != agentID:
		return nil, fmt.Errorf("the record is that of %.80q", record.ID)
	case record.Endpoint() != listing.Endpoint:
		return nil, fmt.Errorf("the log gives the endpoint %.200q, and the record %.200q", listing.Endpoint, record.Endpoint())
	}
	return record, nil
}

func notef(log feedhttp.Follower, format string, args ...any) {
	if log.Notef != nil {
		log.Notef(format, args...)
	}
}
