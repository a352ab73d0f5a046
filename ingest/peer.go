package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

var (
	errNotAdopted = errors.New("the feed is not one to adopt")
	errNotTaken   = errors.New("the relay's entries do not continue those held")
)

// Accuse shows the writer evidence that came from anyone. It counts as a push would.
func (in *Intake) Accuse(ctx context.Context, f *store.Feed, fork *feed.Fork) error {
	return in.testify(ctx, f, conflictError{conflict: &bus.Conflict{Objects: []feed.Signed{fork.A, fork.B}}})
}

// CatchUp takes a turn at a peer's relay of a feed, and commits its entries and
// documents as a push. Unless owner is "", a feed that has no subscription is given one,
// once its first page has verified. It returns the subscription as it then
// stands, or nil, and whether the relay has more entries.
func (in *Intake) CatchUp(ctx context.Context, peerURL, id, owner string) (f *store.Feed, more bool, err error) {
	if f, err = in.feed(ctx, id); err != nil || f == nil && owner == "" || f != nil && closed(f) != nil {
		return nil, false, err
	}
	k := &walk{Worker: in.Worker, url: feedhttp.RelayURL(peerURL, id), cursor: feed.Cursor{FeedID: id}}
	if f != nil {
		if err := in.checkAllowance(f); err != nil {
			return f, false, err
		}
		// An agent must not shut the relay out by showing us a head that nobody can reach.
		k.cursor.At, k.cursor.Reached = f.Cursor.At, f.Cursor.Reached
	}
	var out *outbox
	open := func() {
		if out == nil {
			out = newOutbox(ctx, in.Worker, bus.Run{FeedID: id, Generation: f.Generation, Pushed: true})
		}
	}
	k.take = func(page *feed.Page, pruned bool) (err error) {
		if f == nil {
			if f, err = in.adopt(ctx, k, page, owner); err != nil {
				return err
			}
		}
		if pin := f.Cursor.Newest(); pin != nil && page.Head != nil && pin.Seq > page.Head.Seq {
			page = feed.NewPage(id, page.Since, page.Entries, pin)
		}
		open()
		return out.addPage(page, pruned && f.URL == "", k.done())
	}
	atPeer := egress.Trust(ctx, peerURL)
	walkErr := k.turn(atPeer)
	if errors.Is(walkErr, errNotAdopted) {
		return nil, false, nil
	}
	if f == nil {
		return nil, false, walkErr
	}
	open()
	missing, err := store.Read(ctx, in.DB, func(v *store.View) ([]string, error) { return v.MissingDocuments(f) })
	if walkErr == nil && k.done() {
		// A walk that brings entries must not keep them waiting long for documents.
		kind := bus.Poll
		if k.cursor.At == f.Cursor.At {
			kind = bus.Fetch
		}
		in.Worker.fetch(atPeer, k.url, k.documents(missing), out, kind)
	}
	out.flush()
	if err := cmp.Or(err, out.err, in.testify(ctx, f, walkErr)); err != nil {
		return f, false, err
	}
	// An empty run is answered once those before it have been committed.
	if _, err := in.commit(ctx, new(out.blank)); err != nil {
		return f, false, err
	}
	switch f, err = in.feed(ctx, id); {
	case err != nil || f == nil || closed(f) != nil:
		return nil, false, err
	case feed.ReasonOf(walkErr) == feed.HeadRewind: // the feed's own URL has overtaken the relay
		return f, false, nil
	case walkErr == nil && f.Cursor.At.Since() < k.cursor.At.Since():
		return f, false, errNotTaken
	}
	return f, walkErr == nil && !k.done(), walkErr
}

// adopt subscribes to the feed whose first page a walk has verified, unless it offers nothing.
func (in *Intake) adopt(ctx context.Context, k *walk, page *feed.Page, owner string) (*store.Feed, error) {
	if k.fold.EndedAt(k.cursor.At.Seq) || k.done() && len(k.fold.Capabilities) == 0 && k.snapshot == "" {
		return nil, errNotAdopted
	}
	predecessors, err := store.Read(ctx, in.DB, func(v *store.View) ([]store.Feed, error) { return v.Predecessors(page.FeedID) })
	switch i := slices.IndexFunc(predecessors, func(f store.Feed) bool { return continues(page, f.Cursor.At) }); {
	case err != nil:
	case i < 0:
		err = in.Enroller.Adopt(page.FeedID, owner)
	case !predecessors[i].PullOnly:
		err = in.succeed(&predecessors[i])
	}
	if err != nil {
		return nil, err
	}
	f, err := in.feed(ctx, page.FeedID)
	if err == nil && (f == nil || closed(f) != nil) {
		return nil, errNotAdopted
	}
	return f, err
}
