package bus

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"verifeed/feed"
)

// parcelSize is the size at which a parcel takes no more runs, and the largest run that it takes.
const parcelSize = 64 << 10

// A parcel is one message: runs, one after another.
type parcel struct {
	runs [][]byte
	size int
	sent chan struct{}
	err  error
}

// A packer gathers the ends of jobs into a parcel while the one before is on its way.
type packer struct {
	sending sync.Mutex
	mu      sync.Mutex
	open    *parcel
}

// SendRun queues a run for the writer. Small runs that end jobs share their
// messages, and so the context of the first: a worker's jobs all have the same.
func (b *Bus) SendRun(ctx context.Context, run *Run) error {
	data, err := cbor.Marshal(run)
	if err != nil {
		return err
	}
	if run.Outcome == nil || len(data) > parcelSize {
		return b.send(ctx, runsQueue, data)
	}
	p, first := b.packer.add(data)
	if first {
		b.packer.sending.Lock()
		p.err = b.send(ctx, runsQueue, b.packer.seal(p))
		b.packer.sending.Unlock()
		close(p.sent)
	}
	<-p.sent
	return p.err
}

// add puts a run in the open parcel, and reports whether it opened that.
func (k *packer) add(data []byte) (_ *parcel, first bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if first = k.open == nil || k.open.size >= parcelSize; first {
		k.open = &parcel{sent: make(chan struct{})}
	}
	k.open.runs, k.open.size = append(k.open.runs, data), k.open.size+len(data)
	return k.open, first
}

func (k *packer) seal(p *parcel) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.open == p {
		k.open = nil
	}
	return bytes.Join(p.runs, nil)
}

// decodeRuns reads a parcel, and checks its runs' shape. Their content is a worker's word, which is trusted.
func decodeRuns(data []byte) (runs []*Run, err error) {
	malformed := func(s feed.Signed) bool { return (s.Entry == nil) == (s.Head == nil) }
	for len(data) > 0 || runs == nil {
		run := new(Run)
		if data, err = decoding.UnmarshalFirst(data, run); err != nil {
			return nil, err
		}
		if run.FeedID == "" || run.Conflict != nil && slices.ContainsFunc(run.Conflict.Objects, malformed) {
			return nil, errors.New("it is not a whole run")
		}
		runs = append(runs, run)
	}
	return runs, nil
}
