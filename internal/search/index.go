package search

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/clock"
	"verifeed/internal/store"
)

const (
	// batch is how many agents are read in one view, or saved in one transaction.
	batch = 1000
	// pause lets changes gather, so that a busy agent is read once for many.
	pause = 20 * time.Millisecond
	// upkeep is how often terms are saved, and missing records looked for.
	upkeep = time.Second
	// buildWait is how long a search waits for the index to be built.
	buildWait = 10 * time.Second
	// nearHead is by how many entries the index may trail the log before a search waits for it too.
	nearHead = 2000
)

// An Index is the search index of a log's directory.
type Index struct {
	db     *store.DB
	log    *changelog.Log
	logger *slog.Logger
	built  atomic.Bool
	seq    atomic.Int64 // everything up to it is searchable

	mu       sync.RWMutex
	postings *postings

	reader atomic.Pointer[reader] // its own, since the pool forgets; nil while it is in use

	// The rest belongs to Run, whose goroutines hold noting while they read.
	noting  sync.Mutex
	missing map[int64]bool // rows of listed agents whose record is not in hand
	unsaved map[int64]store.Terms
}

// New returns an index that is empty until it is run.
func New(db *store.DB, log *changelog.Log, logger *slog.Logger) *Index {
	x := &Index{
		db: db, log: log, logger: logger,
		postings: newPostings(), missing: map[int64]bool{}, unsaved: map[int64]store.Terms{},
	}
	x.seq.Store(feed.NoSeq)
	x.reader.Store(newReader())
	return x
}

// Seq returns the seq of the log up to which every change is searchable.
func (x *Index) Seq() int64 { return x.seq.Load() }

// Backlog returns how many released entries of the log are not yet searchable.
func (x *Index) Backlog() int64 { return max(0, x.log.Seq()-x.seq.Load()) }

// Await returns once the index is built and near the log's head, which a new
// mirror's is not. If that takes long, an index that is not built is a 503 problem.
func (x *Index) Await(ctx context.Context) error {
	if !x.built.Load() {
		// Nothing is built from a log that refuses to be read, as during a mirror's first copy.
		if err := x.log.View(ctx, func(*store.View) error { return nil }); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(buildWait)
	for (!x.built.Load() || x.Backlog() > nearHead) && time.Now().Before(deadline) {
		if err := clock.Sleep(ctx, pause/4); err != nil {
			return err
		}
	}
	if !x.built.Load() {
		return feedhttp.NewProblem(http.StatusServiceUnavailable, "unavailable", "The search index is being built; try again in a few seconds.")
	}
	return nil
}

// Run builds the index and keeps it up with the log, until the context ends.
// A failure to read is logged and tried again.
func (x *Index) Run(ctx context.Context) error {
	tick := time.NewTicker(upkeep)
	defer tick.Stop()
	try := func(step func(context.Context) error) bool {
		err := step(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, x.log.Copying) {
			x.logger.Error("search cannot read the directory, and will try again", "error", err)
		}
		return err == nil
	}
	for {
		changed := x.log.Changed()
		if x.built.Load() || try(x.build) {
			try(x.follow)
		}
		time.Sleep(pause)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-tick.C:
			x.save(1)
			try(x.findMissing)
		}
	}
}

// build loads the saved terms, and reads the records of the other agents.
func (x *Index) build(ctx context.Context) error {
	var (
		seq    int64
		unread []int64
		terms  []term
		loaded = newPostings()
	)
	err := x.log.View(ctx, func(v *store.View) (err error) {
		if seq, err = v.LastSeq(); err != nil {
			return err
		}
		return v.EachTerms(func(row int64, saved []byte) bool {
			if terms = decode(terms[:0], saved); len(terms) == 0 {
				unread = append(unread, row)
			}
			loaded.put(row, terms)
			return true
		})
	})
	if err != nil {
		return err
	}
	x.postings = loaded // nothing reads it until it is built
	if err := x.read(ctx, unread); err != nil {
		return err
	}
	x.seq.Store(seq)
	x.built.Store(true)
	return nil
}

// follow reads the agents that the log has named since the last time.
func (x *Index) follow(ctx context.Context) error {
	seq := x.log.Seq()
	if seq == x.seq.Load() {
		return nil
	}
	err := x.readChosen(ctx, func(v *store.View) ([]int64, error) { return v.ChangedAgents(x.seq.Load(), seq) })
	if err == nil {
		x.seq.Store(seq)
	}
	return err
}

// findMissing reads the records that have come after their entries, as a mirror's may.
func (x *Index) findMissing(ctx context.Context) error {
	if len(x.missing) == 0 {
		return nil
	}
	return x.readChosen(ctx, func(v *store.View) ([]int64, error) { return v.WithRecords(slices.Collect(maps.Keys(x.missing))) })
}

func (x *Index) readChosen(ctx context.Context, choose func(*store.View) ([]int64, error)) error {
	rows, err := changelog.Read(ctx, x.log, choose)
	if err != nil {
		return err
	}
	return x.read(ctx, rows)
}

// read indexes agents as they are now, on all cores if they are many.
func (x *Index) read(ctx context.Context, rows []int64) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for rows := range slices.Chunk(rows, batch) {
		group.Go(func() error {
			defer x.save(batch)
			return x.log.View(ctx, func(v *store.View) error { return x.readBatch(v, rows) })
		})
	}
	return group.Wait()
}

func (x *Index) readBatch(v *store.View, rows []int64) error {
	r := x.reader.Swap(nil)
	if r != nil {
		defer x.reader.Store(r)
	} else {
		r = readers.Get().(*reader)
		defer readers.Put(r)
	}
	var terms []term
	for _, row := range rows {
		hit, err := current(v, row)
		if err != nil {
			return err
		}
		if terms = terms[:0]; hit.Record != nil {
			terms = r.analyze(terms, hit.Record)
		}
		x.put(row, hit, terms)
	}
	return nil
}

func (x *Index) put(row int64, hit Hit, terms []term) {
	x.noting.Lock()
	delete(x.missing, row)
	if hit.Record != nil {
		x.unsaved[row] = store.Terms{Agent: row, Seq: hit.Agent.Seq, Body: encode(terms)}
	} else if hit.Agent != nil {
		x.missing[row] = true
	}
	x.noting.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.postings.put(row, terms)
}

// save stores terms, if at least so many agents have them unsaved. Those that it loses are made again at the next start.
func (x *Index) save(least int) {
	var terms []store.Terms
	x.noting.Lock()
	if len(x.unsaved) >= least {
		terms = slices.SortedFunc(maps.Values(x.unsaved), func(a, b store.Terms) int { return int(a.Agent - b.Agent) })
		clear(x.unsaved)
	}
	x.noting.Unlock()
	if terms == nil {
		return
	}
	if err := x.db.Update(func(tx *store.Tx) error { return tx.PutTerms(terms) }); err != nil {
		x.logger.Warn("search cannot save its index, so the next start will be slower", "error", err)
	}
}
