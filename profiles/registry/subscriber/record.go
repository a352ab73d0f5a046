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

// CheckRecord reads a record that has the listing's digest, and checks that it
// says what the listing says.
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
