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
	messages := make(chan jetstream.Msg, batchRuns)
	var waiting sync.Map // the places of the messages that have been received and not applied
	go b.receiveRuns(ctx, messages, &waiting)
	for {
		select {
		case <-ctx.Done():
			return nil
		case m := <-messages:
			batch := []jetstream.Msg{m}
			for size := len(m.Data()); len(messages) > 0 && size < batchSize && len(batch) < batchRuns; size += len(m.Data()) {
				m = <-messages
				batch = append(batch, m)
			}
			if err := b.applyBatch(batch, apply); err != nil {
				return err
			}
			for _, m := range batch {
				waiting.Delete(placeOf(m))
			}
		}
	}
}

// receiveRuns subscribes again whenever NATS ends the subscription, until ctx ends.
func (b *Bus) receiveRuns(ctx context.Context, messages chan<- jetstream.Msg, waiting *sync.Map) {
	for ok := true; ok; ok = sleep(ctx, retryPause) {
		consuming, err := b.runs.Consume(func(m jetstream.Msg) {
			// While the disk is full, the whole stream is delivered again and again.
			if _, repeated := waiting.LoadOrStore(placeOf(m), nil); repeated {
				return
			}
			select {
			case messages <- m:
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

func (b *Bus) applyBatch(batch []jetstream.Msg, apply func([]*Run) error) error {
	runs, read := make([]*Run, 0, len(batch)), make([]jetstream.Msg, 0, len(batch))
	for _, m := range batch {
		if run, err := decodeRun(m.Data()); err != nil {
			b.discard(m, err)
		} else {
			runs, read = append(runs, run), append(read, m)
		}
	}
	if len(runs) == 0 {
		return nil
	}
	if err := apply(runs); err != nil {
		return err
	}
	for _, m := range read {
		_ = m.Ack() // if it is lost, the run is repeated
	}
	return nil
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
