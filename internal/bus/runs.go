package bus

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go/jetstream"

	"verifeed/feed"
)

const (
	// Limits on what the writer is given for one transaction.
	batchRuns, batchSize = 2048, 4 << 20
	// runSilence is how long a run may wait for its commit before it is delivered again.
	runSilence = 30 * time.Second
)

// SendRun queues a run for the writer.
func (b *Bus) SendRun(ctx context.Context, run *Run) error {
	data, err := cbor.Marshal(run)
	if err != nil {
		return err
	}
	return b.send(ctx, runsQueue, data)
}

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
			batch, runs := []arrival{a}, []*Run{a.run}
			for size := len(a.Data()); len(arrivals) > 0 && size < batchSize && len(batch) < batchRuns; size += len(a.Data()) {
				a = <-arrivals
				batch, runs = append(batch, a), append(runs, a.run)
			}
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

// An arrival is a message that waits for the writer.
type arrival struct {
	jetstream.Msg
	place place
	run   *Run
}

// receiveRuns subscribes again whenever NATS ends the subscription, until ctx ends.
func (b *Bus) receiveRuns(ctx context.Context, arrivals chan<- arrival, waiting *sync.Map) {
	for ok := true; ok; ok = sleep(ctx, retryPause) {
		consuming, err := b.runs.Consume(func(m jetstream.Msg) {
			run, err := decodeRun(m.Data())
			if err != nil {
				b.discard(m, err)
				return
			}
			if run.Working != 0 && b.Working != nil {
				b.Working(run.Working)
				_ = m.Ack() // if it is lost, the job gets a little more time
				return
			}
			// While the disk is full, the whole stream is delivered again and again.
			a := arrival{m, placeOf(m), run}
			if _, repeated := waiting.LoadOrStore(a.place, nil); repeated {
				return
			}
			if run.Ticket != 0 && b.Arrived != nil {
				b.Arrived(run.Ticket)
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

// decodeRun checks a run's shape. Its content is a worker's word, which is trusted.
func decodeRun(data []byte) (*Run, error) {
	run := new(Run)
	if err := decoding.Unmarshal(data, run); err != nil {
		return nil, err
	}
	malformed := func(s feed.Signed) bool { return (s.Entry == nil) == (s.Head == nil) }
	if run.FeedID == "" || run.Conflict != nil && slices.ContainsFunc(run.Conflict.Objects, malformed) {
		return nil, errors.New("it is not a whole run")
	}
	return run, nil
}
