package feedhttp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"verifeed/feed"
)

// DefaultInterval is a [Follower]'s interval, unless it has its own.
const DefaultInterval = 5 * time.Second

const defaultPatience = 5 * time.Minute

var (
	// ErrPruned says that the entries after the cursor are gone, and that the
	// feed resumes at a later checkpoint.
	ErrPruned = errors.New("the feed has been pruned")
	// ErrWithheld says that a signed head is ahead of all that the server offers.
	ErrWithheld = errors.New("the server withholds entries")
	// ErrNoQuorum says that too few witnesses have vouched for the next entries.
	ErrNoQuorum = errors.New("the witnesses have not reached their quorum")
)

// A Place is all that a follower keeps between runs. The zero value is the
// start of whichever feed answers first. It can be stored as JSON.
type Place struct {
	feed.Cursor
	// Rotation has been read, and is not yet in effect.
	Rotation *feed.Rotation `json:"rotation,omitzero"`
	// Predecessors are the DIDs that the feed has rotated away from, oldest first.
	Predecessors []string `json:"predecessors,omitempty"`
}

// Start returns the place before the first entry of a feed.
func Start(feedID string) Place { return Place{Cursor: feed.Cursor{FeedID: feedID}} }

// Of reports whether the place is in this feed, or in a successor of it.
func (p Place) Of(feedID string) bool {
	return p.FeedID == feedID || slices.Contains(p.Predecessors, feedID)
}

// A Run is verified entries of one key that directly follow those of the run before.
type Run struct {
	// Entries is empty only in a first run that found nothing new, or with [Follower.Heartbeat].
	Entries []feed.Entry
	// Head is the signed head that came with them, or nil if the feed is empty.
	Head *feed.Head
	// Adopted says that entries were passed over: the first is a checkpoint.
	Adopted bool
	// Withheld says that a witness has long held a later head than the server shows.
	Withheld bool
	// Place is where to resume once the entries have been dealt with.
	Place Place
}

// A Follower reads a feed in order and verifies all of it, whatever serves it:
// a registry, an agent, a cache or a static file.
type Follower struct {
	Client Client
	URL    string
	// Once stops at the head, and fails where a live follower would wait.
	Once bool
	// FromCheckpoint starts at the latest checkpoint if no entry is held. It implies AdoptPruned.
	FromCheckpoint bool
	// AdoptPruned goes on from the checkpoint at which a pruned feed begins,
	// instead of failing with [ErrPruned].
	AdoptPruned bool
	// Interval is the least time between pulls that find nothing new.
	Interval time.Duration
	// Heartbeat also hands on the pulls that find nothing new, as empty runs,
	// and asks a server to hold a pull for no longer than Interval.
	Heartbeat bool
	// Patience is how long a server may show an older head than one seen
	// before, as a lagging replica does, until that fails as a rewind.
	// The default is five minutes.
	Patience time.Duration
	// Witnesses are asked about what the server shows: at each Interval, or with
	// Once at the end. A fork that one of them reveals fails as any other does.
	// A later head than the server will show is [ErrWithheld].
	Witnesses []Witness
	// Quorum holds each run back until so many witnesses have cosigned its last
	// entry. With Once, a wait of two Intervals fails with [ErrNoQuorum].
	Quorum int
	// Notef, if set, hears what a person should know. Its arguments may hold a
	// server's text, and it is called from other goroutines.
	Notef func(format string, args ...any)
	// Progress, if set, hears the last seq and the head's of each run that has been handled.
	Progress func(seq, head int64)
}

// Follow calls handle with each run after a place, until ctx ends, handle
// fails, a rule fails, or with Once the head is reached. While handle works on
// one page, the next is verified and the one after it fetched. A failed rule
// is a [*feed.Error], which holds the evidence of a fork.
func (f Follower) Follow(ctx context.Context, from Place, handle func(Run) error) error {
	if _, err := ParseURL(f.URL); err != nil {
		return err
	}
	if err := CheckWitnesses(f.Witnesses, f.Quorum); err != nil {
		return err
	}
	f.Interval, f.Patience = cmp.Or(f.Interval, DefaultInterval), cmp.Or(f.Patience, defaultPatience)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		runs    = make(chan Run)
		walkErr error
	)
	go func() {
		defer close(runs)
		w := walk{Follower: f, place: from, url: f.URL, jury: newJury(f)}
		walkErr = w.jury.sit(ctx, func(ctx context.Context) error { return w.run(ctx, runs) })
	}()
	var err error
	for run := range runs {
		if err == nil {
			if err = handle(run); err != nil {
				stop()
			} else if f.Progress != nil && run.Head != nil {
				f.Progress(run.Place.At.Seq, run.Head.Seq)
			}
		}
	}
	return cmp.Or(err, walkErr)
}

func (f Follower) notef(format string, args ...any) {
	if f.Notef != nil {
		f.Notef(format, args...)
	}
}
