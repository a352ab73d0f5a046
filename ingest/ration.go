package ingest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBody is read straight into memory. A larger one waits on disk until
	// it is whole, so that a slow sender holds no memory that others need.
	smallBody = 32 << 10
	// Bodies up to largeBody share sharedMemory. Larger ones take turns.
	largeBody    = 8 << 20
	sharedMemory = 12 << 20
	// heldMemory bounds the runs that wait for their documents.
	heldMemory = 32 << 20
	maxSpooled = 4 << 30
)

var errSpoolFull = errors.New("the registry is already receiving as much as it can hold")

// noRoom reports whether a read failed for want of our own disk.
func noRoom(err error) bool {
	_, local := errors.AsType[*os.PathError](err)
	return local || errors.Is(err, errSpoolFull)
}

// A ration bounds the bytes in flight.
type ration struct {
	spoolDir            string
	spooled             atomic.Int64
	shared, large, held *semaphore.Weighted
}

func newRation(spoolDir string) *ration {
	return &ration{
		spoolDir: spoolDir,
		shared:   semaphore.NewWeighted(sharedMemory), large: semaphore.NewWeighted(1), held: semaphore.NewWeighted(heldMemory),
	}
}

var starts = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read passes a whole body, which limits its own size, to use, once there is
// memory for it. The bytes are valid for that call.
func (r *ration) read(ctx context.Context, body io.Reader, use func([]byte) error) error {
	start := starts.Get().(*bytes.Buffer)
	defer starts.Put(start)
	start.Reset()
	if n, err := start.ReadFrom(io.LimitReader(body, smallBody)); err != nil {
		return err
	} else if n < smallBody {
		return use(start.Bytes())
	}
	file, err := os.CreateTemp(r.spoolDir, "spool")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	spool := &spool{file: file, total: &r.spooled}
	defer func() { r.spooled.Add(-spool.size) }()
	if _, err := io.Copy(spool, io.MultiReader(start, body)); err != nil {
		return err
	}
	// More bodies at once than keep the cores busy would only make all other work wait its turn behind them.
	gate, weight := r.shared, max(spool.size, sharedMemory/int64(runtime.GOMAXPROCS(0)+1))
	if spool.size > largeBody {
		gate, weight = r.large, 1
	}
	if err := gate.Acquire(ctx, weight); err != nil {
		return err
	}
	defer gate.Release(weight)
	data := make([]byte, spool.size)
	if _, err := file.ReadAt(data, 0); err != nil {
		return err
	}
	return use(data)
}

// A spool is a file that counts towards a total.
type spool struct {
	file  *os.File
	size  int64
	total *atomic.Int64
}

func (s *spool) Write(p []byte) (int, error) {
	if s.size += int64(len(p)); s.total.Add(int64(len(p))) > maxSpooled {
		return 0, errSpoolFull
	}
	return s.file.Write(p)
}
