package issuer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// Sources are all the places where a feed has been published.
type Sources struct {
	Client feedhttp.Client
	URL    string   // the feed's own, or "" if it only pushes
	Relays []string // the base URLs of registries that follow it
}

// A Gather is a profile's part in [Restore]. It is given the current key's
// entries, and calls fetch for each document to keep; fetch may be called
// concurrently, and its error is [os.ErrNotExist] if no source has the
// document. An error from a Gather leaves the directory without a log.
type Gather func(entries []feed.Entry, fetch func(digest string) ([]byte, error)) error

// A published is what one source serves.
type published struct {
	name     string
	follower feedhttp.Follower
	earlier  []feed.Entry // of the keys before ours
	own      []feed.Entry // never empty, and with no gap
	heads    map[string]*feed.Head
}

func (p *published) tip() feed.Position { return p.own[len(p.own)-1].Position() }

// Restore fills a directory that has no log with the longest verified one among
// the sources. It fails unless every source answers and they agree, since the
// one that does not may hold the latest entry. A nil key stands for the
// directory's own; a key that is given is not written to disk.
func Restore(ctx context.Context, dir string, key *feed.Signer, from Sources, gather Gather) (*Feed, error) {
	f, err := lock(dir)
	if err != nil {
		return nil, err
	}
	return f.settle(f.restore(ctx, key, from, gather))
}

func (f *Feed) restore(ctx context.Context, key *feed.Signer, from Sources, gather Gather) (err error) {
	if f.dir.has(headsFile) || f.dir.has(logFile) {
		return fmt.Errorf("%s already holds a log, which may have entries that are published nowhere; restore into an empty directory", f.dir)
	}
	if f.key, err = f.dir.keyOrOwn(key); err != nil {
		return err
	}
	copies, err := from.read(ctx, f.key.ID())
	if err != nil {
		return err
	}
	longest, err := longestOf(copies)
	if err != nil {
		return err
	}
	if err := from.checkRelays(ctx, f.key.ID(), longest.tip()); err != nil {
		return err
	}
	if err := f.dir.prepare(); err != nil {
		return err
	}
	if err := gather(longest.own, func(digest string) ([]byte, error) { return f.fetch(ctx, copies, f.key.ID(), digest) }); err != nil {
		return err
	}
	// A relay serves one key, so the earlier keys come from the feed's own URL,
	// each with the snapshot at which it begins.
	earlier := copies[0].earlier
	for i := range earlier {
		checkpoint, err := earlier[i].Checkpoint()
		if err != nil || i > 0 && earlier[i-1].FeedID == earlier[i].FeedID {
			continue
		}
		if _, err := f.fetch(ctx, copies[:1], earlier[i].FeedID, checkpoint.StateDigest); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return f.write(extend(nil, slices.Concat(earlier, longest.own), func(last *feed.Entry) feed.Head {
		if last.FeedID == f.key.ID() {
			return *longest.heads[last.FeedID]
		}
		return *copies[0].heads[last.FeedID]
	}))
}

func (s Sources) read(ctx context.Context, feedID string) ([]*published, error) {
	var copies []*published
	add := func(name, feedURL string) {
		follower := feedhttp.Follower{Client: s.Client, URL: feedURL, Once: true, AdoptPruned: true}
		copies = append(copies, &published{name: name, follower: follower, heads: map[string]*feed.Head{}})
	}
	if s.URL != "" {
		add("the feed's own URL", s.URL)
	}
	for _, relay := range s.Relays {
		u, err := feedhttp.ParseURL(relay)
		if err != nil {
			return nil, err
		}
		add("the relay at "+u.Host, feedhttp.RelayURL(relay, feedID))
	}
	if len(copies) == 0 {
		return nil, errors.New("there is nowhere to restore from")
	}
	for _, p := range copies {
		if err := p.read(ctx, feedID); err != nil {
			return nil, fmt.Errorf("nothing is restored, since %s may hold entries that no other source has: %w", p.name, err)
		}
	}
	return copies, nil
}

func (p *published) read(ctx context.Context, feedID string) error {
	var place feedhttp.Place
	err := p.follower.Follow(ctx, place, func(run feedhttp.Run) error {
		if place = run.Place; len(run.Entries) == 0 {
			return nil
		}
		if slices.Contains(place.Predecessors, feedID) {
			return retired(feedID, place.FeedID)
		}
		id, into := run.Head.FeedID, &p.earlier
		if id == feedID {
			into = &p.own
		}
		if run.Adopted {
			*into = slices.DeleteFunc(*into, func(e feed.Entry) bool { return e.FeedID == id })
		}
		*into, p.heads[id] = append(*into, run.Entries...), run.Head
		return nil
	})
	if err != nil {
		return err
	}
	if len(p.own) == 0 {
		return fmt.Errorf("it serves no entry of %s", feedID)
	}
	for i, e := range p.earlier {
		if last := i+1 == len(p.earlier) || p.earlier[i+1].FeedID != e.FeedID; last && p.heads[e.FeedID].Seq != e.Seq {
			return fmt.Errorf("%s has signed entries after its rotation", e.FeedID)
		}
	}
	return nil
}

func longestOf(copies []*published) (*published, error) {
	longest := slices.MaxFunc(copies, func(a, b *published) int { return cmp.Compare(a.tip().Seq, b.tip().Seq) })
	held := feed.Page{Entries: longest.own}
	for _, p := range copies {
		tip := p.tip()
		if at, next := held.Entry(tip.Seq), held.Entry(tip.Seq+1); at != nil && at.Hash != tip.Hash || next != nil && next.PrevHash != tip.Hash {
			return nil, fmt.Errorf("%s and %s hold different entries at %d: the feed has forked, so start a new one under a new key", longest.name, p.name, tip.Seq)
		}
	}
	return longest, nil
}

// checkRelays is for a registry that has seen a head beyond what it relays, as
// after a push that broke off.
func (s Sources) checkRelays(ctx context.Context, feedID string, tip feed.Position) error {
	for _, relay := range s.Relays {
		status, err := Registry{Client: s.Client, URL: relay}.Status(ctx, feedID)
		if err != nil {
			return fmt.Errorf("asking a relay for its newest head: %w", err)
		}
		if status != nil && status.HeadSeq != nil && *status.HeadSeq > tip.Seq {
			return fmt.Errorf("a relay has seen head %d, and no source serves more than %d; publish from the directory that signed it, "+
				"or if that is lost start a new feed under a new key", *status.HeadSeq, tip.Seq)
		}
	}
	return nil
}

func (f *Feed) fetch(ctx context.Context, copies []*published, feedID, digest string) ([]byte, error) {
	failure := os.ErrNotExist
	if !feed.IsDigest(digest) {
		return nil, failure
	}
	for _, p := range copies {
		document, err := p.follower.Document(ctx, feedID, digest, feedhttp.MaxDocumentSize)
		if err == nil {
			return document, f.Store(document)
		}
		if status := feedhttp.StatusOf(err); status != http.StatusNotFound && status != http.StatusGone {
			failure = fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil, fmt.Errorf("fetching the document %s: %w", digest, failure)
}
