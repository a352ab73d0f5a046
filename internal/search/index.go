package search

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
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
)

// An Index is the search index of a log's directory.
type Index struct {
	db     *store.DB
	log    *changelog.Log
	logger *slog.Logger
	built  chan struct{}
	seq    atomic.Int64 // everything up to it is searchable

	mu       sync.RWMutex
	postings *postings

	// The rest belongs to Run.
	missing map[int64]bool // rows of listed agents whose record is not in hand
	unsaved map[int64]store.Terms
	scratch []term
	reader  *reader // its own, since the pool forgets
}

// New returns an index that is empty until it is run.
func New(db *store.DB, log *changelog.Log, logger *slog.Logger) *Index {
	x := &Index{
		db: db, log: log, logger: logger, built: make(chan struct{}),
		postings: newPostings(), reader: newReader(), missing: map[int64]bool{}, unsaved: map[int64]store.Terms{},
	}
	x.seq.Store(feed.NoSeq)
	return x
}

// Seq returns the seq of the log up to which every change is searchable.
func (x *Index) Seq() int64 { return x.seq.Load() }

// Backlog returns how many released entries of the log are not yet searchable.
func (x *Index) Backlog() int64 { return max(0, x.log.Seq()-x.seq.Load()) }

// Await returns once the index is built, or a 503 problem if that takes long.
func (x *Index) Await(ctx context.Context) error {
	select {
	case <-x.built:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(buildWait):
		return feedhttp.NewProblem(http.StatusServiceUnavailable, "unavailable", "The search index is being built; try again in a few seconds.")
	}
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
	for built := false; ; {
		changed := x.log.Changed()
		if built = built || try(x.build); built {
			try(x.follow)
		}
		time.Sleep(pause)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-tick.C:
			x.save()
			try(x.findMissing)
		}
	}
}

// build loads the saved terms, and reads the records of the other agents.
func (x *Index) build(ctx context.Context) error {
	var (
		seq    int64
		unread []int64
		loaded = newPostings()
	)
	err := x.log.View(ctx, func(v *store.View) (err error) {
		if seq, err = v.LastSeq(); err != nil {
			return err
		}
		return v.EachTerms(func(row int64, saved []byte) bool {
			if x.scratch = decode(x.scratch[:0], saved); len(x.scratch) == 0 {
				unread = append(unread, row)
			}
			loaded.put(row, x.scratch)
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
	close(x.built)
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

// read indexes agents as they are now.
func (x *Index) read(ctx context.Context, rows []int64) error {
	for rows := range slices.Chunk(rows, batch) {
		err := x.log.View(ctx, func(v *store.View) error {
			for _, row := range rows {
				hit, err := current(v, row)
				if err != nil {
					return err
				}
				x.put(row, hit)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if len(x.unsaved) >= batch {
			x.save()
		}
	}
	return nil
}

func (x *Index) put(row int64, hit Hit) {
	x.scratch = x.scratch[:0]
	delete(x.missing, row)
	if hit.Record != nil {
		x.scratch = x.reader.analyze(x.scratch, hit.Record)
		x.unsaved[row] = store.Terms{Agent: row, Seq: hit.Agent.Seq, Body: encode(x.scratch)}
	} else if hit.Agent != nil {
		x.missing[row] = true
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.postings.put(row, x.scratch)
}

// save stores terms. Those that it loses are made again at the next start.
func (x *Index) save() {
	if len(x.unsaved) == 0 {
		return
	}
	terms := slices.SortedFunc(maps.Values(x.unsaved), func(a, b store.Terms) int { return int(a.Agent - b.Agent) })
	clear(x.unsaved)
	if err := x.db.Update(func(tx *store.Tx) error { return tx.PutTerms(terms) }); err != nil {
		x.logger.Warn("search cannot save its index, so the next start will be slower", "error", err)
	}
}
