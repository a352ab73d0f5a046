// Package audit verifies everything in a registry's or a mirror's database, and
// derives again all that was derived.
//
// It only reads, in short transactions, so a server beside it can still empty
// its write-ahead log. Each comparison is made within one transaction, after the
// chain that it rests on has been followed to that transaction's end.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
)

// Options says what to audit.
type Options struct {
	Data  string
	State string // the state directory, whose mark is checked if it can be read
	// Progress, if set, hears how many entries have been verified, from any goroutine.
	Progress func(done, total int64)
}

const (
	maxFaults = 1000
	// rowsAtOnce is how many agents, feeds or proofs one transaction reads.
	rowsAtOnce = 256
)

type auditor struct {
	Options
	ctx    context.Context
	db     *store.DB
	signer bool // the database is a registry's own, not a mirror's

	done, total            atomic.Int64
	feeds, held, documents atomic.Int64

	mu     sync.Mutex
	report Report
}

// Run audits a data directory. The error says that it could not: what is wrong
// with the data is in the report.
func Run(ctx context.Context, o Options) (*Report, error) {
	a := &auditor{Options: o, ctx: ctx}
	// The mark is read first, so that a sound database is never behind it.
	mark := a.readMark()
	var err error
	if a.db, err = store.OpenReadOnly(o.Data); err != nil {
		return nil, err
	}
	defer a.db.Close()
	a.view(func(v *store.View) error {
		total, err := v.CountEntries()
		a.total.Store(total)
		copying, copyErr := v.Copying()
		a.signer = copying == nil
		return errors.Join(err, copyErr)
	})
	log := newLogAudit(a, a.markedHead(mark))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0) + 1)
	start := func(job func()) { workers.Go(func() error { job(); return nil }) }
	start(log.run)
	start(a.checkTables)
	start(a.checkEvidence)
	start(a.checkPeers)
	eachRow(a, (*store.View).FeedRows, func(n int64) int64 {
		start(func() { a.checkFeed(n) })
		return n
	})
	_ = workers.Wait() // jobs report faults, not errors
	a.checkVerified()

	r := &a.report
	r.OK, r.Feeds, r.FeedEntries, r.Documents = len(r.Faults) == 0, a.feeds.Load(), a.held.Load(), a.documents.Load()
	slices.SortStableFunc(r.Faults, func(x, y Fault) int {
		last := new(int64(feed.MaxSeq))
		return cmp.Or(cmp.Compare(x.FeedID, y.FeedID), cmp.Compare(*cmp.Or(x.Seq, last), *cmp.Or(y.Seq, last)))
	})
	return r, ctx.Err()
}

// readMark returns nil for a backup, which is behind the mark by its nature.
func (a *auditor) readMark() *statedir.Mark {
	if data, err := os.Stat(a.Data); err != nil || !data.IsDir() {
		return nil
	}
	if _, err := os.ReadDir(a.State); err != nil {
		return nil
	}
	return statedir.ReadMark(a.State)
}

// markedHead returns the head that the database must hold. A mirror answers to no mark.
func (a *auditor) markedHead(mark *statedir.Mark) *feed.Head {
	if mark == nil || !a.signer {
		return nil
	}
	a.report.MarkChecked = true
	head, err := mark.Head()
	if err != nil {
		a.fault(Mark, "", feed.NoSeq, "%v", err)
	}
	return head
}

func (a *auditor) fault(part Part, feedID string, seq int64, format string, args ...any) {
	f := Fault{Part: part, FeedID: feedID, Message: fmt.Sprintf(format, args...)}
	if seq != feed.NoSeq {
		f.Seq = &seq
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.report.Faults) == maxFaults {
		a.report.Unlisted++
		return
	}
	a.report.Faults = append(a.report.Faults, f)
}

func (a *auditor) advance(entries int) {
	if done := a.done.Add(int64(entries)); a.Progress != nil {
		a.Progress(done, max(done, a.total.Load()))
	}
}

// view runs one transaction, and reports whether it could. What cannot be read is a fault.
func (a *auditor) view(read func(*store.View) error) bool {
	if a.ctx.Err() != nil {
		return false
	}
	err := a.db.View(a.ctx, read)
	if err != nil {
		a.fault(Database, "", feed.NoSeq, "%v", err)
	}
	return err == nil
}

// eachRow reads a table a few rows to a transaction, and visits each between
// transactions. visit returns the row's number.
func eachRow[T any](a *auditor, read func(v *store.View, after int64, limit int) ([]T, error), visit func(T) int64) {
	var (
		rows  []T
		after int64
	)
	for a.view(func(v *store.View) (err error) { rows, err = read(v, after, rowsAtOnce); return err }) && len(rows) > 0 {
		for _, row := range rows {
			after = visit(row)
		}
	}
}

// checkTables finds damage to what no hash covers, such as an index.
func (a *auditor) checkTables() {
	var tables []string
	a.view(func(v *store.View) (err error) { tables, err = v.Tables(); return err })
	for _, table := range tables {
		a.view(func(v *store.View) error { return v.CheckTable(table) })
	}
}

func (a *auditor) checkEvidence() {
	all := func(v *store.View, after int64, limit int) ([]store.Evidence, error) {
		return v.Evidence("", after, limit)
	}
	eachRow(a, all, func(e store.Evidence) int64 {
		a.report.Evidence++
		switch v := feed.Check(e.Proof, feed.Expected{FeedID: e.FeedID}); {
		case !v.OK:
			a.fault(Evidence, e.FeedID, e.Seq, "%s", v.Message)
		case v.Kind != feed.KindEvidence || *v.Seq != e.Seq:
			a.fault(Evidence, e.FeedID, e.Seq, "it does not prove a fork at this seq")
		}
		return e.N
	})
}

// checkVerified can only bound the counter, which also counts entries since deleted.
func (a *auditor) checkVerified() {
	a.view(func(v *store.View) error {
		totals, err := v.Totals()
		if held := a.held.Load(); err == nil && totals.EntriesVerified < held {
			a.fault(Totals, "", feed.NoSeq, "entries_verified is %d, and %d entries are held", totals.EntriesVerified, held)
		}
		return err
	})
}
