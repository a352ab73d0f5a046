package bus

import (
	"context"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"verifeed/internal/clock"
)

const (
	// MinSlots is the most jobs that one message holds.
	MinSlots = 16
	// jobSilence is how long a worker may say nothing of its jobs before another gets them.
	jobSilence = 5 * time.Second
)

// SendJobs queues jobs, a few to a message.
func (b *Bus) SendJobs(ctx context.Context, jobs []Job) error {
	for len(jobs) > 0 {
		n := min(len(jobs), MinSlots)
		data, err := cbor.Marshal(jobs[:n])
		if len(data) > maxMessage {
			n = 1
			data, err = cbor.Marshal(jobs[:n])
		}
		if err == nil {
			err = b.send(ctx, jobsQueue, data)
		}
		if err != nil {
			return err
		}
		jobs = jobs[n:]
	}
	return nil
}

// Jobs calls do for each job, on a goroutine of its own, until ctx ends and all
// have returned. It asks NATS only for the messages that its free slots can
// hold, so the rest are left to other workers.
func (b *Bus) Jobs(ctx context.Context, do func(*Job)) error {
	if b.Slots == 0 {
		return nil
	}
	var working sync.WaitGroup
	defer working.Wait()
	slots := semaphore.NewWeighted(int64(b.Slots))
	for slots.Acquire(ctx, MinSlots) == nil {
		room := 1
		for slots.TryAcquire(MinSlots) {
			room++
		}
		batch, err := b.jobs.Fetch(room, jetstream.FetchContext(ctx), jetstream.FetchHeartbeat(lookEvery))
		if err == nil {
			for m := range batch.Messages() {
				room--
				working.Go(func() { b.work(ctx, m, slots, do) })
			}
			err = batch.Error()
		}
		if err != nil {
			_ = clock.Sleep(ctx, retryPause) // the streams are out of reach, until the signer or NATS is back
		}
		slots.Release(int64(room * MinSlots))
	}
	return nil
}

// work does a message's jobs, for which MinSlots are held. It acknowledges the
// message once all have ended, so that those of a worker that goes are handed on.
func (b *Bus) work(ctx context.Context, m jetstream.Msg, slots *semaphore.Weighted, do func(*Job)) {
	var jobs []Job
	if err := decoding.Unmarshal(m.Data(), &jobs); err != nil {
		slots.Release(MinSlots)
		b.discard(m, err)
		return
	}
	jobs = jobs[:min(len(jobs), MinSlots)]
	slots.Release(int64(MinSlots - len(jobs)))
	ended := make(chan struct{}, len(jobs))
	for i := range jobs {
		b.crew.Go(func() {
			do(&jobs[i])
			slots.Release(1)
			ended <- struct{}{}
		})
	}
	// If any of these answers is lost, the jobs are repeated.
	for left, ticks := len(jobs), time.Tick(jobSilence/4); left > 0; {
		select {
		case <-ended:
			left--
		case <-ticks:
			_ = m.InProgress()
		}
	}
	if ctx.Err() != nil {
		_ = m.Nak()
	} else {
		_ = m.Ack()
	}
}
