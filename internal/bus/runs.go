package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"verifeed/internal/clock"
)

const (
	// Limits on what the writer is given for one transaction.
	batchRuns, batchSize = 2048, 4 << 20
	// While runs that nobody waits for keep coming, each within lull of the last, they gather
	// for up to gatherTime. A commit rewrites a page of each index, however few rows it adds.
	lull, gatherTime = 5 * time.Millisecond, 100 * time.Millisecond
	// runSilence is how long a run may wait for its commit before it is delivered again.
	runSilence = 30 * time.Second
)

// Runs calls apply with all the runs that are waiting, up to a limit, and
// acknowledges them once it has returned. It goes on until ctx ends or apply fails.
func (b *Bus) Runs(ctx context.Context, apply func([]*Run) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	arrivals := make(chan arrival, batchRuns)
	var waiting sync.Map // the places of the messages that have been received and not applied
	go b.receiveRuns(ctx, arrivals, &waiting)
	for {
		select {
		case <-ctx.Done():
			return nil
		case a := <-arrivals:
			batch, runs := gather(a, arrivals)
			if err := apply(runs); err != nil {
				return err
			}
			for _, a := range batch {
				_ = a.Ack() // if it is lost, the run is repeated
				waiting.Delete(a.place)
			}
		}
	}
}

// gather returns the arrivals that share a transaction with the first.
func gather(a arrival, arrivals <-chan arrival) (batch []arrival, runs []*Run) {
	for size, deadline := 0, time.Now().Add(gatherTime); ; {
		batch, runs = append(batch, a), append(runs, a.runs...)
		if size += len(a.Data()); size >= batchSize || len(runs) >= batchRuns {
			return batch, runs
		}
		if a.runs[0].awaited() {
			deadline = time.Time{}
		}
		if len(arrivals) > 0 {
			a = <-arrivals
			continue
		}
		select {
		case a = <-arrivals:
		case <-time.After(min(lull, time.Until(deadline))):
			return batch, runs
		}
	}
}

// An arrival is a message that waits for the writer.
type arrival struct {
	jetstream.Msg
	place place
	runs  []*Run
}

// receiveRuns subscribes again whenever NATS ends the subscription, until ctx ends.
func (b *Bus) receiveRuns(ctx context.Context, arrivals chan<- arrival, waiting *sync.Map) {
	for ok := true; ok; ok = clock.Sleep(ctx, retryPause) == nil {
		consuming, err := b.runs.Consume(func(m jetstream.Msg) {
			runs, err := decodeRuns(m.Data())
			if err != nil {
				b.discard(m, err)
				return
			}
			if runs[0].Working != 0 && b.Working != nil {
				b.Working(runs[0].Working)
				_ = m.Ack() // if it is lost, the job gets a little more time
				return
			}
			// While the disk is full, the whole stream is delivered again and again.
			a := arrival{m, placeOf(m), runs}
			if _, repeated := waiting.LoadOrStore(a.place, nil); repeated {
				return
			}
			for _, run := range runs {
				if run.Ticket != 0 && b.Arrived != nil {
					b.Arrived(run.Ticket)
				}
			}
			select {
			case arrivals <- a:
			case <-ctx.Done():
			}
		}, jetstream.PullMaxMessages(batchRuns), jetstream.PullHeartbeat(lookEvery))
		if err == nil {
			select {
			case <-consuming.Closed():
			case <-ctx.Done():
				consuming.Stop()
			}
		}
	}
}

// A place names a stored message. The time tells apart streams that were lost and made again.
type place struct {
	seq    uint64
	stored int64
}

func placeOf(m jetstream.Msg) place {
	meta, err := m.Metadata()
	if err != nil {
		return place{}
	}
	return place{meta.Sequence.Stream, meta.Timestamp.UnixNano()}
}
