package feedhttp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/internal/clock"
)

// witnessTimeout bounds one question to a witness.
const witnessTimeout = 10 * time.Second

// A jury is the witnesses of one walk. With none, its methods do nothing.
type jury struct {
	source Follower
	jurors []*juror
	view   atomic.Pointer[view]
	// lead is the oldest head that a witness has shown and the server has not.
	lead  atomic.Pointer[lead]
	heard bool // with Once: the witnesses have been asked at a head
}

type lead struct {
	head    *feed.Head
	witness string
	since   time.Time
	noted   bool // it belongs to the walk
}

func newJury(f Follower) *jury {
	j := &jury{source: f}
	for _, w := range f.Witnesses {
		j.jurors = append(j.jurors, &juror{Witness: w})
	}
	return j
}

// sit runs a walk. Meanwhile the witnesses are asked at each interval, and a fork ends it.
func (j *jury) sit(ctx context.Context, walk func(context.Context) error) error {
	if len(j.jurors) == 0 || j.source.Once {
		return walk(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	var (
		sitting sync.WaitGroup
		fork    error
	)
	sitting.Go(func() {
		defer stop()
		for fork == nil && clock.Sleep(ctx, j.source.Interval) == nil {
			_, fork = j.poll(ctx, len(j.jurors))
		}
	})
	err := walk(ctx)
	stop()
	if sitting.Wait(); fork != nil {
		return fork
	}
	return err
}

// poll asks every witness about the view, until enough have vouched for it. Its only error is a fork.
func (j *jury) poll(ctx context.Context, enough int) (vouched int, fork error) {
	v := j.view.Load()
	if v == nil {
		return 0, nil
	}
	asking, stop := context.WithTimeout(ctx, witnessTimeout)
	defer stop()
	var (
		asked    sync.WaitGroup
		mu       sync.Mutex
		vouchers = map[string]bool{} // by key, since two DIDs may be one witness before and after a rotation
	)
	for _, juror := range j.jurors {
		asked.Go(func() {
			o, err := juror.ask(asking, j.source, v)
			if o.ahead != nil {
				j.lead.CompareAndSwap(nil, &lead{head: o.ahead, witness: juror.ID, since: time.Now()})
			}
			mu.Lock()
			defer mu.Unlock()
			if feed.ForkOf(err) != nil {
				fork = err
			} else if !errors.Is(asking.Err(), context.Canceled) {
				juror.report(j.source, err)
			}
			if o.voucher != "" {
				vouchers[o.voucher] = true
			}
			if fork != nil || len(vouchers) >= enough {
				stop()
			}
		})
	}
	asked.Wait()
	if fork != nil {
		j.spread(ctx, feed.ForkOf(fork))
	}
	return len(vouchers), fork
}

// spread hands the witnesses a proof, so that their other followers hear of it.
func (j *jury) spread(ctx context.Context, fork *feed.Fork) {
	ctx, stop := context.WithTimeout(ctx, witnessTimeout)
	defer stop()
	var told sync.WaitGroup
	for _, w := range j.jurors {
		told.Go(func() { _, _ = w.Client.Gossip(ctx, w.URL, &Gossip{Evidence: []feed.Fork{*fork}}) }) // the caller has the proof anyway
	}
	told.Wait()
}

// admit takes a run that has verified, and returns once it may be handed on.
// known is the lead as it stood before the run was pulled.
func (j *jury) admit(ctx context.Context, run *Run, url string, known *lead) error {
	if len(j.jurors) == 0 {
		return nil
	}
	j.look(run, url)
	if err := j.checkLead(run, known); err != nil || len(run.Entries) == 0 || j.source.Quorum == 0 {
		return err
	}
	began, noted := time.Now(), false
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, j.source.Interval) {
		vouched, err := j.poll(ctx, j.source.Quorum)
		if err != nil || vouched >= j.source.Quorum {
			return err
		}
		if !noted && time.Since(began) > 2*j.source.Interval {
			err := fmt.Errorf("%w: %d of the %d needed vouch for entry %d", ErrNoQuorum, vouched, j.source.Quorum, run.Place.At.Seq)
			if noted = true; j.source.Once {
				return err
			}
			j.source.notef("%v; it is held back until they do", err)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// look makes a run the view that witnesses are asked about.
func (j *jury) look(run *Run, url string) {
	last := j.view.Load()
	if last != nil && len(run.Entries) == 0 {
		return
	}
	v := &view{feedID: run.Place.FeedID, url: url, at: run.Place.At, place: run.Place, head: run.Head, run: feed.Page{Entries: run.Entries}}
	if len(run.Entries) > 0 {
		v.feedID = run.Entries[0].FeedID
	}
	if last != nil {
		if v.before = last.before; last.feedID != v.feedID {
			v.before = last
		}
	}
	j.view.Store(v)
}

// checkLead fails a pull that found nothing, though a witness had seen further before it began.
func (j *jury) checkLead(run *Run, known *lead) error {
	if known == nil {
		return nil
	}
	shown := run.Place.At.Since()
	if head := run.Place.Newest(); head != nil {
		shown = max(shown, head.Seq)
	}
	if shown >= known.head.Seq || run.Place.FeedID != known.head.FeedID {
		j.lead.Store(nil)
		return nil
	}
	err := fmt.Errorf("%w: it shows nothing after entry %d, and the witness %s holds its signed head %d", ErrWithheld, shown, known.witness, known.head.Seq)
	if len(run.Entries) == 0 {
		return err
	}
	// A server can also withhold by keeping a follower always behind.
	if run.Withheld = time.Since(known.since) > j.source.Interval; run.Withheld && !known.noted {
		known.noted = true
		j.source.notef("%v", err)
	}
	return nil
}

// conclude reports whether a walk with Once may end at the head that it has
// reached. If a witness has seen further, the server gets one chance to show as much.
func (j *jury) conclude(ctx context.Context) (done bool, err error) {
	if j.heard && j.lead.Load() != nil {
		return false, nil
	}
	_, err = j.poll(ctx, len(j.jurors))
	done, j.heard = j.heard || j.lead.Load() == nil, true
	return done, err
}
