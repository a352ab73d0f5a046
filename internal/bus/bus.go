// Package bus carries jobs to workers and runs to the writer, on NATS
// JetStream, and holds all use of NATS. An embedded server and an operator's
// cluster differ only in how they are connected to.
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
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"verifeed/internal/clock"
	"verifeed/internal/crew"
)

const (
	maxMessage = 1000 << 10
	// streamSize bounds each stream. A full one makes senders wait.
	streamSize = 16 << 20
	// requestTime is allowed for one request to NATS, and retryPause passes before the next.
	requestTime, retryPause = 5 * time.Second, 200 * time.Millisecond
)

var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// A Bus is one registry's two work queues. The signer calls [Bus.Declare] on a
// new one, and a worker [Bus.Join].
type Bus struct {
	// Name is in every stream's name and subject: the short name of the log's first key.
	Name string
	// Slots is how many jobs [Bus.Jobs] runs at once: [MinSlots] at least, or 0 for none.
	Slots int
	// Replicas is how many copies [Bus.Declare] asks for.
	Replicas int
	// Arrived, if set, is told each run's ticket as [Bus.Runs] receives it, before it waits for the writer.
	Arrived func(ticket uint64)
	// Working, if set, is told of each job that its worker is still at.
	Working func(ticket uint64)

	conn       *nats.Conn
	js         jetstream.JetStream
	logger     *slog.Logger
	jobs, runs jetstream.Consumer
	crew       crew.Crew // does jobs
	packer     packer
	broken     atomic.Bool // the streams were not found at the last look
	stop       func()      // of the embedded server
}

// The last words of a registry's subjects. The queues' also name their streams and consumers.
const jobsQueue, runsQueue, logSubject = "jobs", "runs", "log"

const prefix = "verifeed"

func (b *Bus) subject(word string) string { return prefix + "." + b.Name + "." + word }
func (b *Bus) stream(queue string) string { return prefix + "-" + b.Name + "-" + queue }

func connect(url string, logger *slog.Logger, options ...nats.Option) (b *Bus, err error) {
	b = &Bus{Slots: MinSlots, logger: logger, Replicas: 1, crew: crew.New(), stop: func() {}}
	options = append(options, nats.Name(prefix), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(retryPause),
		nats.ReconnectBufSize(-1), // senders try again themselves
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Error("NATS refused something", "error", err)
		}))
	if b.conn, err = nats.Connect(url, options...); err != nil {
		return nil, err
	}
	if b.js, err = jetstream.New(b.conn); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close disconnects, and stops the embedded server.
func (b *Bus) Close() {
	b.conn.Close()
	b.stop()
}

// send waits for as long as the stream is full or out of reach.
func (b *Bus) send(ctx context.Context, queue string, data []byte) error {
	if len(data) > maxMessage {
		return fmt.Errorf("a message of %d bytes does not fit the bus", len(data))
	}
	for pause := time.Millisecond; ; pause = min(2*pause, retryPause) {
		attempt, cancel := context.WithTimeout(ctx, requestTime)
		_, err := b.js.Publish(attempt, b.subject(queue), data)
		cancel()
		if err == nil || errors.Is(err, nats.ErrConnectionClosed) {
			return err
		}
		if clock.Sleep(ctx, pause) != nil {
			return ctx.Err()
		}
	}
}

// discard drops a message that cannot be read. What it stood for is fetched again.
func (b *Bus) discard(m jetstream.Msg, cause error) {
	b.logger.Error("a message on the bus cannot be read, and is dropped; check that the signer and its workers are the same release",
		"subject", m.Subject(), "error", cause)
	_ = m.Ack() // if it is lost, the message is dropped again
}
