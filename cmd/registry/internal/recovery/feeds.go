package recovery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// rowsAtOnce is how many feeds or agents are read at a time.
const rowsAtOnce = 1000

// events are the reasons for which the tail, the log after the backup, has deregistered an agent.
type events struct{ unsubscribed, blocked, forked bool }

func (r *recovery) note(e *feed.Entry) {
	if change, _ := registry.ReadChange(e); change != nil {
		was := r.tail[change.AgentID]
		r.tail[change.AgentID] = events{
			was.unsubscribed || change.Reason == registry.Unsubscribed,
			was.blocked || change.Reason == registry.Blocked,
			was.forked || change.Reason == registry.Equivocation,
		}
	}
}

// erase repeats the erasures of the tail's blocks.
func (r *recovery) erase(tx *store.Tx) error {
	for id, seen := range r.tail {
		if seen.blocked {
			if err := tx.Erase(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// applyTail brings the backup's subscriptions up to what the log has said since.
func (r *recovery) applyTail(tx *store.Tx) error {
	for _, id := range slices.Sorted(maps.Keys(r.tail)) {
		if err := cmp.Or(r.ctx.Err(), r.applyTo(tx, id)); err != nil {
			return err
		}
	}
	// A record that is lost is made again from its feed.
	err := r.eachWant(tx, func(tx *store.Tx, a *store.Agent) error {
		f, err := tx.Feed(a.ID)
		if f != nil && f.Hold == nil {
			f.Hold, f.DueAt = r.freshHold(f.Cursor.At.Since()), r.now
			err = tx.SaveFeed(f)
		}
		return cmp.Or(err, tx.Unwant(a))
	})
	if err != nil {
		return err
	}
	return eachFeed(&tx.View, func(f *store.Feed) error { return r.checkBlocked(tx, f) })
}

// checkBlocked squares a blocked feed with the file of blocks, which has the last word unless it is lost.
func (r *recovery) checkBlocked(tx *store.Tx, f *store.Feed) error {
	switch {
	case f.State != store.Blocked || r.blocks.Match(f.BlockedBy) != "":
	case !r.blocks.Absent:
		return tx.DeleteBlocked(f.BlockedBy)
	case !slices.Contains(r.reblock, f.BlockedBy):
		r.reblock = append(r.reblock, f.BlockedBy)
	}
	return nil
}

// freshHold awaits a fresh head, at a seq or past it.
func (r *recovery) freshHold(seq int64) *store.Hold {
	return &store.Hold{Seq: seq, FreshAfter: r.now.Truncate(time.Millisecond)}
}

// applyTo takes the tail's last word on one agent.
func (r *recovery) applyTo(tx *store.Tx, id string) error {
	agent, err := tx.Agent(id)
	if err != nil {
		return err
	}
	f, err := tx.Feed(id)
	if err != nil {
		return err
	}
	f = cmp.Or(f, store.NewFeed(id))
	if agent.Reason == registry.Unsubscribed {
		if err := tx.SaveFeed(f); err != nil { // so that one the backup never knew also counts as removed
			return err
		}
		return tx.DeleteFeed(f.N)
	}
	target := cmp.Or(r.blocks.Match(id, f.URL, f.Located, agent.Endpoint), id)
	// An agent that came back after one of these was read afresh, perhaps on another branch.
	if seen := r.tail[id]; seen != (events{}) || f.State == store.Forked || f.State == store.Blocked {
		pullOnly := f.PullOnly || seen.forked || f.State == store.Forked
		if err := r.forget(tx, f); err != nil {
			return err
		}
		f.PullOnly = pullOnly
	}
	f.Hold, f.DueAt, f.Validator = r.freshHold(f.Cursor.At.Since()+1), r.now, ""
	switch agent.Reason {
	case registry.Blocked:
		*f = store.Feed{N: f.N, ID: id, Cursor: f.Cursor, State: store.Blocked, BlockedBy: target}
	case registry.Equivocation:
		f.State, f.Problem = store.Forked, feedhttp.Trouble{Code: "equivocation", Message: "The key has signed two histories. " +
			"The proof was lost when the registry was restored. The agent should start again with a new key."}
	case registry.KeyRotation:
		f.Hold, f.Alias = &store.Hold{Seq: feed.MaxSeq}, ""
	case registry.NoCapabilities:
		fold, _ := tx.Fold(f.N) // one that is damaged is read afresh
		f.Hold.Empty = len(fold.Capabilities) > 0
	default:
		if err := r.applyRecord(tx, f, agent); err != nil {
			return err
		}
	}
	if f.State == store.Paused && f.Hold.Source.Since() > f.Cursor.At.Since() {
		f.State = store.Following // it has been read since
	}
	return tx.SaveFeed(f)
}

func (r *recovery) forget(tx *store.Tx, f *store.Feed) error {
	f.Forget(r.now)
	return tx.ClearFeed(f.N)
}

// applyRecord takes from a listed agent's record how far its feed had come, where it is, and its settings.
func (r *recovery) applyRecord(tx *store.Tx, f *store.Feed, agent *store.Agent) error {
	if f.Endpoint != "" {
		f.Endpoint = agent.Endpoint
	}
	record, _, err := currentRecord(&tx.View, agent)
	if record == nil {
		return err
	}
	basis := &record.Metadata.Basis
	f.Hold = &store.Hold{Seq: basis.Source.Since(), Source: basis.Source}
	if f.Cursor.At.Hash == "" && f.URL == "" {
		f.URL = basis.FeedURL
	}
	holder, err := tx.FeedByAlias(basis.Alias)
	if f.Alias = basis.Alias; holder != nil && holder.N != f.N {
		holder.Alias = ""
		return tx.SaveFeed(holder)
	}
	return err
}

func eachFeed(v *store.View, visit func(*store.Feed) error) error {
	for after := int64(0); ; {
		feeds, err := v.Feeds("", after, rowsAtOnce)
		if err != nil || len(feeds) == 0 {
			return err
		}
		for i := range feeds {
			if after, err = feeds[i].N, visit(&feeds[i]); err != nil {
				return err
			}
		}
	}
}
