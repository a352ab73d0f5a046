// Package recovery rebuilds a registry's database from a backup and from any
// copies of its log, none of which is trusted.
//
// All the work is done on a copy, which is audited and then put in use by one
// rename. Until then neither the database nor the key nor the mark is touched.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
)

// Options says what to recover, and from what.
type Options struct {
	Data, State string
	Backup      string   // "" for the database in Data, if there is one
	URLs, Files []string // copies of the log: served, or saved by follow
	ID          string   // one of the log's DIDs, if nothing else gives it
	NewKey      bool     // allows a new log, if the old one cannot be continued
	Relist      bool     // lists agents in a new log before their feeds confirm it

	Client   feedhttp.Client
	OpenFile func(path string) (io.ReadCloser, error)
	Notef    func(format string, args ...any)
	Progress func(done, total int64)
}

// A Result is what a recovery did.
type Result struct {
	FeedID        string   `json:"feed_id"`
	NewKeyBecause string   `json:"new_key_because,omitzero"` // set if the log starts again
	Entries       int64    `json:"entries"`                  // of the old log
	Tail          int64    `json:"tail"`                     // those of them after the backup
	Agents        int64    `json:"agents"`                   // listed now
	Held          int64    `json:"held"`                     // feeds that must be read before they are published
	NoURL         []string `json:"no_url"`                   // those of them that cannot be polled
	Replaced      string   `json:"replaced,omitzero"`        // where the old database is kept
}

type recovery struct {
	Options
	Result
	ctx    context.Context
	now    time.Time
	state  *statedir.Dir
	blocks *statedir.Blocks

	databases []*store.DB // that hold some of the log, the backup first
	backupEnd int64       // the seq of our log at which the backup's feeds stand
	signer    string      // of the next entry
	tip       feed.Position
	sighted   []feed.Signed     // in the copies, whether or not they could be joined to the log
	tail      map[string]events // by agent
	reblock   []string          // what a lost file of blocks must have held
	opened    []*store.DB
	closers   []func() error
}

// Run recovers a stopped registry. If it fails, the registry is as it was.
func Run(ctx context.Context, o Options) (_ *Result, err error) {
	r := &recovery{Options: o, ctx: ctx, now: time.Now(), backupEnd: feed.NoSeq, tail: map[string]events{}}
	defer func() {
		r.closeDatabases()
		for _, release := range slices.Backward(r.closers) {
			err = errors.Join(err, release())
		}
	}()
	if err := r.lock(); err != nil {
		return nil, err
	}
	db, err := r.openCopies()
	if err != nil {
		return nil, err
	}
	var whole bool
	if err := db.Update(func(tx *store.Tx) (err error) { whole, err = r.rebuild(tx); return err }); err != nil {
		return nil, err
	}
	if err := r.heal(db, rebuilt); err != nil {
		return nil, err
	}
	if r.NewKeyBecause != "" {
		return &r.Result, r.startAgain(db, whole || r.Relist)
	}
	if err := r.finish(db); err != nil {
		return nil, err
	}
	r.Replaced, err = store.Replace(r.Data, r.work(rebuilt), r.now)
	return &r.Result, err
}

// rebuild makes the log again, decides whether it can go on, and brings the
// feeds up to it. It reports whether the log is known to be whole.
func (r *recovery) rebuild(tx *store.Tx) (whole bool, err error) {
	if err := r.gather(tx); err != nil {
		return false, err
	}
	keys, err := tx.Keys()
	if err != nil {
		return false, err
	}
	if err := r.checkIdentity(keys); err != nil {
		return false, err
	}
	r.FeedID, r.Entries, r.Tail = keys[len(keys)-1].FeedID, r.tip.Since()+1, max(0, r.tip.Since()-r.backupEnd)
	gap, err := r.lacking(tx, keys)
	if err != nil {
		return false, err
	}
	gap = cmp.Or(r.gap(), gap)
	headless, err := r.findHeads(tx, keys)
	if err != nil {
		return false, err
	}
	if r.NewKeyBecause = cmp.Or(gap, headless); r.NewKeyBecause == "" {
		if _, err := r.state.KeyFor(r.FeedID); err != nil {
			r.NewKeyBecause = fmt.Sprintf("%s does not hold the key of %s", r.State, r.FeedID)
		}
	}
	if r.NewKeyBecause != "" && !r.NewKey {
		return false, fmt.Errorf("the log cannot be continued, because %s. Nothing has been changed. Name the right --state-dir, or "+
			"a longer copy of the log with --from; or add --new-key, which starts the log again from seq 0 under a new DID", r.NewKeyBecause)
	}
	for _, step := range []func(*store.Tx) error{r.erase, r.findRecords, r.applyTail} {
		if err := step(tx); err != nil {
			return false, err
		}
	}
	return gap == "", nil
}

// finish counts what the operator is told, makes good lost blocks, and closes the database that is about to be used.
func (r *recovery) finish(db *store.DB) error {
	err := db.View(r.ctx, func(v *store.View) error {
		totals, err := v.Totals()
		r.Agents = totals.Agents
		return cmp.Or(err, eachFeed(v, func(f *store.Feed) error {
			if f.Hold != nil && (f.Active() || f.State == store.Paused) {
				if r.Held++; f.URL == "" && f.Located == "" {
					r.NoURL = append(r.NoURL, f.ID)
				}
			}
			return nil
		}))
	})
	if err := cmp.Or(err, r.ctx.Err()); err != nil {
		return err
	}
	for _, target := range r.reblock {
		if err := r.blocks.Set(target, true); err != nil {
			return err
		}
	}
	r.opened = slices.DeleteFunc(r.opened, func(other *store.DB) bool { return other == db })
	r.closeDatabases()
	return db.Close()
}
