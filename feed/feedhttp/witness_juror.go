package feedhttp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"verifeed/feed"
)

// A view is what a follower has been shown of one key's feed. It is never changed.
type view struct {
	feedID string
	url    string
	at     feed.Position
	place  Place // after the run
	head   *feed.Head
	run    feed.Page // the last entries
	before *view     // the last of the key before
}

// signed returns the objects in hand that speak of a seq, or of where the view ends.
func (v *view) signed(seq int64) []feed.Signed {
	objects := v.place.Pins()
	if v.head != nil {
		objects = append(objects, feed.Signed{Head: v.head})
	}
	for _, n := range []int64{v.at.Seq, seq, seq + 1} {
		if e := v.run.Entry(n); e != nil {
			objects = append(objects, feed.Signed{Entry: e})
		}
	}
	return objects
}

// An opinion is what one witness makes of a view.
type opinion struct {
	voucher string     // the key that has cosigned the view's last entry, or ""
	ahead   *feed.Head // the feed's own, past the view
}

// A juror is a witness during one call of [Follower.Follow].
type juror struct {
	Witness
	mu       sync.Mutex
	compared feed.Position // its last head that has been set against the server's history
	trouble  string        // as last noted
}

// ask puts a view to the witness. A fork is a [*feed.Error] with its evidence.
func (j *juror) ask(ctx context.Context, source Follower, v *view) (o opinion, err error) {
	a, err := j.Client.Attestation(ctx, j.URL, v.feedID, v.at.Since())
	switch {
	case absent(err) && v.before != nil:
		// It may not have read the rotation yet, or may have been shown none.
		_, err = j.ask(ctx, source, v.before)
		return o, err
	case absent(err):
		return o, fmt.Errorf("it has verified nothing of %s; its operator can add that as a peer or a feed", v.feedID)
	case err != nil:
		return o, err
	}
	if fork := j.findFork(ctx, source, v, a); fork != nil {
		return o, &feed.Error{
			Reason: feed.HeadConflict, Seq: fork.Seq, Fork: fork,
			Message: fmt.Sprintf("the witness %s has seen another history, which differs at entry %d", j.ID, fork.Seq),
		}
	}
	// A later head is the feed's own word, whoever brings it.
	if h := a.Head; h != nil && h.FeedID == v.feedID && h.Seq > v.at.Since() && h.Verify() == nil {
		o.ahead = h
	}
	switch vouched, err := a.Vouched(j.ID, v.feedID); {
	case err != nil:
		return o, err
	case v.place.Of(j.ID) || v.place.Of(a.Cosignature.WitnessID):
		return o, errors.New("a feed cannot be its own witness")
	case vouched == v.at:
		o.voucher = a.Cosignature.WitnessID
	case vouched.Seq == v.at.Since():
		return o, fmt.Errorf("it vouches for another entry %d, and shows no proof", vouched.Seq)
	}
	return o, nil
}

func (j *juror) findFork(ctx context.Context, source Follower, v *view, a *Attestation) *feed.Fork {
	if a.Evidence != nil && v.place.Of(a.Evidence.FeedID) && a.Evidence.Verify() == nil {
		return a.Evidence
	}
	if a.Head == nil || a.Head.FeedID != v.feedID {
		return nil
	}
	objects := append(v.signed(a.Head.Seq), feed.Signed{Head: a.Head})
	if a.At != nil && a.At.FeedID() == v.feedID {
		objects = append(objects, *a.At)
	}
	// The witness is behind all that is in hand, so the server is asked again for its entry there.
	j.mu.Lock()
	compared := j.compared == a.Head.Position()
	j.mu.Unlock()
	if seq := a.Head.Seq; seq < v.at.Since() && v.run.Entry(seq+1) == nil && !compared {
		if page, _, err := source.fetch(ctx, v.url, Query{Since: seq, Limit: 1}); err == nil {
			if e := page.Entry(seq + 1); e != nil && e.FeedID == v.feedID {
				objects = append(objects, feed.Signed{Entry: e})
			}
			j.mu.Lock()
			j.compared = a.Head.Position()
			j.mu.Unlock()
		}
	}
	return feed.FindFork(objects)
}

// report notes a witness's trouble when it begins, changes or ends.
func (j *juror) report(source Follower, err error) {
	trouble := ""
	if err != nil {
		trouble = err.Error()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case trouble == j.trouble:
	case err != nil:
		source.notef("the witness %s does not count: %v", j.ID, err)
	default:
		source.notef("the witness %s counts again", j.ID)
	}
	j.trouble = trouble
}
