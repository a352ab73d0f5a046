package node_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mattn/go-sqlite3"

	"verifeed/cmd/registry/internal/node"
	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/internal/bus"
	"verifeed/internal/durable"
)

// A writeFault is one way in which a write fails.
type writeFault struct {
	what   durable.Write
	stored bool
	err    error
	// fatal is whether the process must stop, or has. It writes nothing more.
	fatal bool
}

var writeFaults = map[string]writeFault{
	"commit refused":             {durable.Commit, false, sqlite3.Error{Code: sqlite3.ErrFull}, false},
	"commit lost":                {durable.Commit, false, sqlite3.Error{Code: sqlite3.ErrIoErr}, true},
	"commit stored":              {durable.Commit, true, sqlite3.Error{Code: sqlite3.ErrIoErr}, true},
	"mark lost":                  {durable.Mark, false, syscall.EIO, false},
	"mark stored":                {durable.Mark, true, syscall.EIO, false},
	"death before the mark":      {durable.Mark, false, syscall.EIO, true},
	"death right after the mark": {durable.Mark, true, syscall.EIO, true},
}

// A disk makes the writes that strike picks fail.
type disk struct {
	strike  func(durable.Write) (writeFault, bool)
	crashed atomic.Bool
	unknown atomic.Bool // a commit's outcome is, so the registry has to stop itself
	writing sync.Mutex
}

func (d *disk) wrapWrite(what durable.Write, write func() error) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.crashed.Load() {
		return sqlite3.Error{Code: sqlite3.ErrIoErr}
	}
	fault, struck := d.strike(what)
	if !struck {
		return write()
	}
	if fault.stored {
		if err := write(); err != nil {
			return err
		}
	}
	d.unknown.Store(fault.fatal && what == durable.Commit)
	d.crashed.Store(fault.fatal)
	return fault.err
}

// stop ends a registry, or sees it end, and gives the next one a disk that works.
func (d *disk) stop(t *testing.T, r *nodetest.Registry) {
	if d.unknown.Swap(false) {
		select {
		case <-r.Site.Closing:
		case <-time.After(nodetest.Patience):
			t.Error("the registry goes on after a commit whose outcome is unknown")
		}
	}
	r.Stop()
	d.unknown.Store(false)
	d.crashed.Store(false)
}

// weather is the seeded faults of a simulation's bus and disk.
type weather struct {
	disk
	stormy atomic.Bool
	// curt loses all that follows a job's entries.
	curt atomic.Bool
	// struck counts the write faults, which come in turn so that none is left out.
	struck atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
	counts map[string]int
	old    []*bus.Run // sent at some time, perhaps before a restart
}

func newWeather(seed uint64) *weather {
	w := &weather{random: rand.New(rand.NewPCG(seed, 1)), counts: map[string]int{}}
	names := slices.Sorted(maps.Keys(writeFaults))
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	w.strike = func(what durable.Write) (writeFault, bool) {
		name := names[int(w.struck.Load())%len(names)]
		if writeFaults[name].what != what || !w.happens(name, 15) {
			return writeFault{}, false
		}
		w.struck.Add(1)
		return writeFaults[name], true
	}
	return w
}

// happens is true once in so many times, while the storm lasts.
func (w *weather) happens(name string, odds int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stormy.Load() || w.random.IntN(odds) > 0 {
		return false
	}
	w.counts[name]++
	return true
}

func (w *weather) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint(w.counts)
}

// calm ends the storm, once any write that it has struck is over.
func (w *weather) calm() {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.stormy.Store(false)
}

// whileCalm brings up a process on a disk that works.
func (w *weather) whileCalm(start func()) {
	w.happens("restart", 1)
	defer w.stormy.Store(w.stormy.Swap(false))
	start()
}

func (w *weather) wrapBus(b node.Bus) node.Bus { return stormyBus{b, w} }

type stormyBus struct {
	node.Bus
	*weather
}

// deliver drops a message, or sends it once or twice, now or later.
func (b stormyBus) deliver(ctx context.Context, what string, send func(context.Context) error) error {
	late := func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		// If the bus has closed by then, the message is lost.
		time.AfterFunc(time.Duration(b.random.IntN(150))*time.Millisecond, func() { _ = send(context.WithoutCancel(ctx)) })
	}
	switch {
	case b.happens(what+" dropped", 30):
		return nil
	case b.happens(what+" delayed", 6):
		late()
		return nil
	case b.happens(what+" repeated", 8):
		late()
	}
	return send(ctx)
}

func (b stormyBus) SendJobs(ctx context.Context, jobs []bus.Job) error {
	for _, job := range jobs {
		if err := b.deliver(ctx, "job", func(ctx context.Context) error { return b.Bus.SendJobs(ctx, []bus.Job{job}) }); err != nil {
			return err
		}
	}
	return nil
}

func (b stormyBus) SendRun(ctx context.Context, run *bus.Run) error {
	runs := []*bus.Run{run}
	if b.curt.Load() {
		runs = cutRun(run)[:1]
	} else if b.happens("run cut", 2) {
		runs = cutRun(run)
	}
	replays := b.happens("old run replayed", 8)
	b.mu.Lock()
	if b.old = append(b.old, run); replays {
		runs = append(runs, b.old[b.random.IntN(len(b.old))])
	}
	b.mu.Unlock()
	for _, run := range runs {
		if err := b.deliver(ctx, "run", func(ctx context.Context) error { return b.Bus.SendRun(ctx, run) }); err != nil {
			return err
		}
	}
	return nil
}

// cutRun parts a job's entries from its documents and its end, as a worker does when documents are slow or large.
func cutRun(run *bus.Run) []*bus.Run {
	if len(run.Entries) == 0 || run.Outcome == nil {
		return []*bus.Run{run}
	}
	entries, rest := *run, *run
	entries.Documents, entries.Outcome, entries.Ticket = nil, nil, 0
	rest.Entries, rest.Head = nil, nil
	return []*bus.Run{&entries, &rest}
}
