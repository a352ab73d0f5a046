package bus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
)

const (
	// declareTime is how long a signer that starts waits for a cluster to elect its leaders.
	declareTime = 30 * time.Second
	// lookEvery is the time between looks at the streams, and between NATS's signs that a pull still stands.
	lookEvery = time.Second
	// jobLife drops the jobs that no worker has taken, which have been issued again since.
	jobLife = 5 * time.Minute
)

// Declare makes the streams of the log whose first key is feedID.
func (b *Bus) Declare(ctx context.Context, feedID string) (err error) {
	b.Name = feed.ShortName(feedID)
	for start := time.Now(); ; {
		if b.jobs, b.runs, err = b.declare(ctx); err == nil {
			return nil
		}
		refusal, _ := errors.AsType[*jetstream.APIError](err)
		final := refusal != nil && refusal.Code != http.StatusServiceUnavailable && refusal.ErrorCode != noPeers
		if final || time.Since(start) > declareTime || clock.Sleep(ctx, retryPause) != nil {
			return fmt.Errorf("%w; check that the NATS account has JetStream, %d MiB of memory for each replica, "+
				"the permissions in docs/scaling.md, and as many servers as --nats-replicas", err, 2*streamSize>>20)
		}
	}
}

// noPeers is the answer of a cluster whose servers have not all joined.
const noPeers jetstream.ErrorCode = 10005

func (b *Bus) declare(ctx context.Context) (jobs, runs jetstream.Consumer, err error) {
	if jobs, err = b.declareQueue(ctx, jobsQueue, jobLife, jobSilence); err == nil {
		runs, err = b.declareQueue(ctx, runsQueue, 0, runSilence)
	}
	return jobs, runs, err
}

func (b *Bus) declareQueue(ctx context.Context, queue string, maxAge, ackWait time.Duration) (consumer jetstream.Consumer, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	stream, err := b.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:      b.stream(queue),
		Subjects:  []string{b.subject(queue)},
		Retention: jetstream.WorkQueuePolicy,
		Storage:   jetstream.MemoryStorage,
		Replicas:  b.Replicas,
		MaxBytes:  streamSize,
		MaxAge:    maxAge,
		Discard:   jetstream.DiscardNew,
	})
	if err == nil {
		consumer, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: queue, AckWait: ackWait, MaxAckPending: 4 * batchRuns})
	}
	if err != nil {
		return nil, fmt.Errorf("declaring the %s stream on NATS: %w", queue, err)
	}
	return consumer, nil
}

// Keep declares the streams again whenever NATS has lost them, as it does when
// it restarts, until ctx ends. Once the bus works after any break, it calls lost.
func (b *Bus) Keep(ctx context.Context, lost func()) error {
	for reconnects := uint64(0); clock.Sleep(ctx, lookEvery) == nil; {
		seen := b.conn.Stats().Reconnects
		_, _, err := b.Backlog(ctx)
		missing := errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound)
		if missing {
			// A consumer is known by its name, so the old handles serve the new ones.
			_, _, err = b.declare(ctx)
		}
		if ctx.Err() != nil {
			break
		}
		switch was := b.broken.Swap(err != nil); {
		case err != nil && !was:
			b.logger.Error("ingest waits for NATS; reads are still served", "error", err)
		case err == nil && (was || missing || seen != reconnects):
			b.logger.Info("the bus works again")
			reconnects = seen
			lost()
		}
	}
	return nil
}

// Err returns a [*feedhttp.Problem] while [Bus.Keep] cannot reach the streams.
func (b *Bus) Err() error {
	if b.broken.Load() {
		return feedhttp.NewProblem(http.StatusServiceUnavailable, "bus_unavailable", "The registry cannot reach NATS, so it takes no changes; try again later.")
	}
	return nil
}

// Backlog returns how many messages wait for workers, and for the writer.
func (b *Bus) Backlog(ctx context.Context) (jobs, runs uint64, err error) {
	if !b.conn.IsConnected() {
		return 0, 0, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	var states [2]*jetstream.ConsumerInfo
	for i, queue := range []string{jobsQueue, runsQueue} {
		consumer, err := b.js.Consumer(ctx, b.stream(queue), queue)
		if err != nil {
			return 0, 0, err
		}
		states[i] = consumer.CachedInfo()
	}
	return states[0].NumPending, states[1].NumPending + uint64(states[1].NumAckPending), nil
}

// Join waits until a signer has declared its streams. name is the DID or short
// name of its log's first key, or "" for the only registry in the NATS account.
func (b *Bus) Join(ctx context.Context, name string) error {
	for waited := false; ; waited = true {
		names, err := []string{feed.ShortName(name)}, error(nil)
		if name == "" {
			names, err = b.registries(ctx)
		}
		if len(names) > 1 {
			return fmt.Errorf("the NATS account has several registries; choose one with --id: %s", strings.Join(names, ", "))
		}
		if len(names) == 1 {
			b.Name = names[0]
			if b.jobs, err = b.js.Consumer(ctx, b.stream(jobsQueue), jobsQueue); err == nil {
				return nil
			}
		}
		if !waited && ctx.Err() == nil {
			b.logger.Warn("waiting for `registry serve --nats` to declare its streams in this NATS account", "id", name, "error", err)
		}
		if clock.Sleep(ctx, retryPause) != nil {
			return ctx.Err()
		}
	}
}

func (b *Bus) registries(ctx context.Context) (names []string, err error) {
	streams := b.js.StreamNames(ctx, jetstream.WithStreamListSubject(prefix+".*."+jobsQueue))
	for stream := range streams.Name() {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(stream, prefix+"-"), "-"+jobsQueue))
	}
	return names, streams.Err()
}
