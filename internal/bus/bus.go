// Package bus carries jobs to workers and runs to the writer, on NATS
// JetStream, and holds all use of NATS.
//
// The bus may lose, repeat and reorder: an agent's feed is the durable queue,
// and the only cursor is the one in SQLite. So its streams live in memory,
// where they are fast, bounded, and cannot be left damaged or unerased on a
// disk. No message has a Nats-Msg-Id, which would hide forks and resends.
package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"verifeed/feed"
)

const (
	maxMessage = 1000 << 10
	// streamSize bounds each stream. A full one makes senders wait.
	streamSize = 16 << 20
	// Limits on what the writer is given for one transaction.
	batchRuns, batchSize = 2048, 4 << 20
	jobsPerMessage       = 16
)

var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// A Bus is one registry's two work queues.
type Bus struct {
	conn       *nats.Conn
	js         jetstream.JetStream
	jobs, runs queue
	stop       func() // of the embedded server
}

type queue struct {
	subject  string
	stream   jetstream.Stream
	consumer jetstream.Consumer
}

func open(ctx context.Context, conn *nats.Conn, feedID string) (b *Bus, err error) {
	b = &Bus{conn: conn}
	if b.js, err = jetstream.New(conn); err != nil {
		return nil, err
	}
	if b.jobs, err = b.declare(ctx, feedID, "jobs"); err != nil {
		return nil, err
	}
	b.runs, err = b.declare(ctx, feedID, "runs")
	return b, err
}

func (b *Bus) declare(ctx context.Context, feedID, name string) (q queue, err error) {
	q.subject = "verifeed." + feed.ShortName(feedID) + "." + name
	q.stream, err = b.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:      "verifeed-" + feed.ShortName(feedID) + "-" + name,
		Subjects:  []string{q.subject},
		Retention: jetstream.WorkQueuePolicy,
		Storage:   jetstream.MemoryStorage,
		MaxBytes:  streamSize,
		Discard:   jetstream.DiscardNew,
	})
	if err == nil {
		q.consumer, err = q.stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: name, MaxAckPending: 4 * batchRuns})
	}
	if err != nil {
		return q, fmt.Errorf("declaring the %s stream: %w", name, err)
	}
	return q, nil
}

// Close disconnects, and stops the embedded server.
func (b *Bus) Close() {
	b.conn.Close()
	b.stop()
}

// send waits for as long as the stream is full or out of reach.
func (b *Bus) send(ctx context.Context, q queue, data []byte) error {
	if len(data) > maxMessage {
		return fmt.Errorf("a message of %d bytes does not fit the bus", len(data))
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		_, err := b.js.Publish(attempt, q.subject, data)
		cancel()
		if err == nil || errors.Is(err, nats.ErrConnectionClosed) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SendJobs queues jobs, a few to a message.
func (b *Bus) SendJobs(ctx context.Context, jobs []Job) error {
	for len(jobs) > 0 {
		n := min(len(jobs), jobsPerMessage)
		data, err := cbor.Marshal(jobs[:n])
		if len(data) > maxMessage {
			n = 1
			data, err = cbor.Marshal(jobs[:n])
		}
		if err == nil {
			err = b.send(ctx, b.jobs, data)
		}
		if err != nil {
			return err
		}
		jobs = jobs[n:]
	}
	return nil
}

// SendRun queues a run for the writer.
func (b *Bus) SendRun(ctx context.Context, run *Run) error {
	data, err := cbor.Marshal(run)
	if err != nil {
		return err
	}
	return b.send(ctx, b.runs, data)
}

// receive passes a queue's messages to the returned channel until ctx ends.
func receive(ctx context.Context, q queue, buffer int) (<-chan jetstream.Msg, error) {
	messages := make(chan jetstream.Msg, buffer)
	consuming, err := q.consumer.Consume(func(m jetstream.Msg) {
		select {
		case messages <- m:
		case <-ctx.Done():
		}
	}, jetstream.PullMaxMessages(buffer))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, consuming.Stop)
	return messages, nil
}

// Jobs calls start for each job, until ctx ends. A job is acknowledged as it is
// taken: the scheduler issues it again if it never ends.
func (b *Bus) Jobs(ctx context.Context, start func(*Job)) error {
	messages, err := receive(ctx, b.jobs, 64)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case m := <-messages:
			_ = m.Ack() // if it is lost, the jobs are repeated
			var jobs []Job
			if err = decoding.Unmarshal(m.Data(), &jobs); err == nil {
				for i := range jobs {
					start(&jobs[i])
				}
			}
		}
	}
	return fmt.Errorf("reading jobs from the bus: %w", err)
}

// Runs calls apply with all the runs that are waiting, up to a limit, and
// acknowledges them once it has returned. It goes on until ctx ends or apply fails.
func (b *Bus) Runs(ctx context.Context, apply func([]*Run) error) error {
	messages, err := receive(ctx, b.runs, batchRuns)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case m := <-messages:
			batch := []jetstream.Msg{m}
			for size := len(m.Data()); len(messages) > 0 && size < batchSize && len(batch) < batchRuns; size += len(m.Data()) {
				m = <-messages
				batch = append(batch, m)
			}
			err = applyBatch(batch, apply)
		}
	}
	return err
}

func applyBatch(batch []jetstream.Msg, apply func([]*Run) error) error {
	runs := make([]*Run, len(batch))
	for i, m := range batch {
		if err := decoding.Unmarshal(m.Data(), &runs[i]); err != nil {
			return fmt.Errorf("reading a run from the bus: %w", err)
		}
	}
	if err := apply(runs); err != nil {
		return err
	}
	for _, m := range batch {
		_ = m.Ack() // if it is lost, the run is repeated
	}
	return nil
}

// Backlog returns how many messages wait for workers, and for the writer.
func (b *Bus) Backlog(ctx context.Context) (jobs, runs uint64, err error) {
	var waiting [2]uint64
	for i, q := range []queue{b.jobs, b.runs} {
		// A stream's handle caches its state without a lock, so each call gets its own.
		stream, err := b.js.Stream(ctx, q.stream.CachedInfo().Config.Name)
		if err != nil {
			return 0, 0, err
		}
		waiting[i] = stream.CachedInfo().State.Msgs
	}
	return waiting[0], waiting[1], nil
}
