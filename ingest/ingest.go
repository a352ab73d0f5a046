// Package ingest brings verified entries to the bus.
//
// The [Scheduler] decides which feed is due, and issues a job from its committed
// cursor. A [Worker], which holds no state, pulls and verifies pages and sends
// them on as runs. The [Intake] does the same for pages that are pushed.
package ingest

import (
	"context"
	"math/rand/v2"

	"verifeed/internal/bus"
)

// A Bus carries jobs and runs. It may lose, repeat and reorder them.
type Bus interface {
	SendJobs(ctx context.Context, jobs []bus.Job) error
	// Jobs calls do for each job, many at once.
	Jobs(ctx context.Context, do func(*bus.Job)) error
	SendRun(ctx context.Context, run *bus.Run) error
}

// newTicket is random, so that a message left from before a restart ends no new job.
func newTicket() uint64 { return rand.Uint64() | 1 }
