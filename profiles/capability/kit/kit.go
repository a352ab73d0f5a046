// Package kit is an agent's side of the capability profile: it announces and
// withdraws capabilities on a feed that package issuer keeps and publishes.
// It signs nothing that a fold would skip, and nothing that changes nothing.
package kit

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"verifeed/feed"
	"verifeed/feed/issuer"
	"verifeed/profiles/capability"
)

// An Agent is the one writer of an agent's directory. It is safe for concurrent use.
type Agent struct {
	mu   sync.Mutex
	dir  string
	feed *issuer.Feed
	fold fold
}

// Create starts a feed under a new key. Its first entry consents to being
// listed, and says where the feed will be: "" if it only pushes.
func Create(dir, feedURL string) (*Agent, error) {
	located, err := capability.Locate(feedURL)
	if err != nil {
		return nil, err
	}
	f, err := issuer.Create(dir, located)
	if err != nil {
		return nil, err
	}
	return load(dir, f)
}

// Open locks an agent's directory. A nil key stands for the directory's own.
func Open(dir string, key *feed.Signer) (*Agent, error) {
	f, err := issuer.Open(dir, key)
	if err != nil {
		return nil, err
	}
	return load(dir, f)
}

func load(dir string, f *issuer.Feed) (*Agent, error) {
	a := &Agent{dir: dir, feed: f, fold: savedFold(dir, f.Log())}
	if err := a.catchUp(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return a, nil
}

func (a *Agent) catchUp() error {
	log := a.feed.Log()
	if a.fold.At == log.Tip() {
		return nil
	}
	if err := a.fold.advance(log); err != nil {
		return err
	}
	a.fold.save(a.dir)
	return nil
}

// Export writes the feed in a directory for a static host, with the documents
// that a subscriber needs, and returns the log that it wrote. It needs no key
// and takes no lock.
func Export(dir, out string) (*issuer.Log, error) {
	log, err := issuer.Read(dir)
	if err != nil {
		return nil, err
	}
	folded := savedFold(dir, log)
	if err := folded.advance(log); err != nil {
		return nil, err
	}
	return log, log.Export(out, folded.documents())
}

// Close unlocks the directory.
func (a *Agent) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.feed.Close()
}

// Log returns the feed as it stands, to push.
func (a *Agent) Log() *issuer.Log {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.feed.Log()
}

// Capabilities returns the live capabilities.
func (a *Agent) Capabilities() capability.Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.fold.State.Snapshot()
}

// write runs a change of the feed under the lock, and folds what it appended.
func (a *Agent) write(change func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.catchUp(); err != nil { // the last attempt may have failed
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return a.catchUp()
}

// Locate says where the feed is from now on: "" if it only pushes.
func (a *Agent) Locate(feedURL string) error {
	located, err := capability.Locate(feedURL)
	if err != nil {
		return err
	}
	return a.write(func() error { return a.feed.Append(located) })
}

// Checkpoint appends a checkpoint of the live capabilities. With prune, the feed
// is served from there on, and the documents that it no longer needs are deleted.
func (a *Agent) Checkpoint(prune bool) error {
	return a.write(func() error {
		snapshot, located, err := a.summary()
		if err != nil {
			return err
		}
		if !prune {
			return a.feed.Checkpoint(snapshot, false)
		}
		if err := a.feed.Checkpoint(snapshot, true, located...); err != nil {
			return err
		}
		named := a.fold.State.Documents()
		return a.feed.Retain(append(named, feed.Digest(snapshot)))
	})
}

// Rotate hands the feed, with its capabilities and location, to a new key.
func (a *Agent) Rotate() error {
	return a.write(func() error {
		snapshot, located, err := a.summary()
		if err != nil {
			return err
		}
		return a.feed.Rotate(snapshot, located...)
	})
}

// summary returns all that a subscriber needs who starts here. A snapshot has
// no place for the location, so that is said again.
func (a *Agent) summary() (snapshot []byte, located []any, err error) {
	if state := a.fold.State; state.Located {
		located = append(located, capability.Located{Type: capability.TypeLocated, URL: &state.FeedURL})
	}
	snapshot, err = feed.Marshal(a.fold.State.Snapshot())
	return snapshot, located, err
}

func (a *Agent) names() []string { return slices.Sorted(maps.Keys(a.fold.State.Capabilities)) }
