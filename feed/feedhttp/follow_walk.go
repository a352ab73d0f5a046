package feedhttp

import (
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/internal/clock"
)

// A walk is the state of one call of [Follower.Follow].
type walk struct {
	Follower
	jury  *jury
	place Place
	held  *feed.Page // the last page with entries: the history to show against a fork

	url       string  // where the current key was last found
	next      *ticket // the pull that is already under way
	validator string  // of the last pull, if it found nothing new
	quiet     int     // pulls in a row that found nothing new

	answered bool // a page has verified
	first    bool // the last pull was the first, which does not wait
	retried  bool // the one immediate retry has been spent
}

// run is the follower's loop: it decides what to do after each step.
func (w *walk) run(ctx context.Context, runs chan<- Run) error {
	var (
		failures     int
		failingSince time.Time
	)
	for {
		began, lead, retried := time.Now(), w.jury.lead.Load(), w.retried
		run, err := w.step(ctx)
		if err == nil {
			if err = w.jury.admit(ctx, &run, w.url, lead); err != nil {
				w.retried = retried
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var pause time.Duration
		if err != nil {
			if failures++; failures == 1 || !lagging(err) {
				failingSince = time.Now()
			}
			var again bool
			if pause, again = w.afterFailure(err, failures, time.Since(failingSince)); !again {
				return err
			}
		} else {
			if failures > 1 {
				w.notef("the feed answers properly again")
			}
			if len(run.Entries) > 0 || !w.answered || w.Heartbeat {
				runs <- run
			}
			failures, w.answered = 0, true
			if w.Once && w.place.Complete() && !w.justRotated() {
				if done, err := w.jury.conclude(ctx); done || err != nil {
					return err
				}
			} else if len(run.Entries) == 0 && !w.first {
				pause = w.Interval - time.Since(began)
			}
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// afterFailure says whether to pull again, and after how long.
func (w *walk) afterFailure(err error, failures int, lagged time.Duration) (pause time.Duration, again bool) {
	// A publisher that appends while it builds a page can mislabel it, and a
	// file can be read while it is written.
	racy := slices.Contains([]feed.Reason{feed.UndeclaredPartialPage, feed.HeadBehindEntries, feed.HeadMissing, feed.MalformedJSON}, feed.ReasonOf(err))
	behind := errors.Is(err, ErrWithheld) || lagging(err) && lagged < w.Patience
	if (racy || behind) && !w.retried && feed.ForkOf(err) == nil {
		w.retried = true
		return 0, true
	}
	// A static site answers 404 while it is being replaced.
	missing := w.answered && absent(err) || errors.Is(err, errNoSuccessor)
	if w.Once || !behind && !missing && !Transient(err) {
		return 0, false
	}
	pause = w.Backoff(err, failures)
	w.notef("%v; trying again in %v", err, pause.Round(time.Millisecond))
	return pause, true
}

func lagging(err error) bool {
	reason := feed.ReasonOf(err)
	return (reason == feed.HeadRewind || reason == feed.HeadAbsentAfterPinned) && feed.ForkOf(err) == nil
}

// step pulls and verifies one page, and moves the place past it.
func (w *walk) step(ctx context.Context) (Run, error) {
	w.first = !w.answered
	page, validator, err := w.pull(ctx)
	if errors.Is(err, ErrNotModified) {
		w.quiet++
		w.retried = false
		return Run{Place: w.place}, nil
	}
	w.validator = ""
	if err != nil {
		return Run{}, err
	}
	run, err := w.verify(page)
	if err != nil {
		return Run{}, err
	}
	if w.place.FeedID == "" {
		w.notef("following %s, the first DID seen at this URL", page.FeedID)
	}
	if run.Adopted {
		w.notef("starting at checkpoint %d: the entries before it are not read", run.Entries[0].Seq)
	}
	if len(run.Entries) == 0 {
		w.validator = validator
		w.quiet++
	} else {
		w.held = &feed.Page{Entries: run.Entries}
		w.rotate(&run)
	}
	w.place, w.retried = run.Place, false
	return run, nil
}
