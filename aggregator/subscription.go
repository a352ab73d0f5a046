package aggregator

import (
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// A subscription is one feed, open within a transaction.
type subscription struct {
	*transaction
	*store.Feed
	was store.Feed

	fold    *capability.State // nil until needed; once it is, the record is made again
	offered map[string][]byte // documents that came with the runs, by digest
	removed bool
}

// with opens the subscription to a DID, passes it or nil to change, and settles it.
func (t *transaction) with(id string, change func(*subscription) error) error {
	f, err := t.tx.Feed(id)
	if err != nil {
		return err
	}
	if f == nil {
		return change(nil)
	}
	return t.open(f, change)
}

func (t *transaction) open(f *store.Feed, change func(*subscription) error) error {
	f.Rebase(t.now)
	s := &subscription{transaction: t, Feed: f, was: *f}
	if err := change(s); err != nil {
		return err
	}
	return s.settle()
}

// loadFold reads the fold, which makes settling look at the record again.
func (s *subscription) loadFold() (err error) {
	switch {
	case s.fold != nil:
	case s.was.Cursor.At.Hash == "":
		s.fold = new(capability.State)
	default:
		s.fold, err = s.tx.Fold(s.N)
	}
	return err
}

// settle brings the directory and the stored feed up to what has been applied.
func (s *subscription) settle() error {
	if s.removed {
		return s.tx.DeleteFeed(s.N)
	}
	var record *registry.Record
	if s.fold != nil {
		var err error
		if record, err = s.makeRecord(); err != nil {
			return err
		}
	}
	listed, err := s.list(record)
	if err == nil && s.fold != nil {
		err = s.tx.SaveFold(s.N, s.fold, listed)
	}
	if err != nil {
		return err
	}
	if s.Missing == 0 {
		s.DocumentsDueAt, s.DocumentFailures = time.Time{}, 0
	} else if s.DocumentsDueAt.IsZero() && s.Cursor.Complete() {
		// The rest of the job may never come, or may have come first.
		s.DocumentsDueAt = s.now.Add(uploadTime)
	}
	s.feeds = append(s.feeds, s.Feed)
	if s.Problem.Code != s.was.Problem.Code && s.Problem.Code != "" {
		s.notices = append(s.notices, func() {
			s.Logger.Warn("a feed has a problem", "feed", s.ID, "state", s.State, "code", s.Problem.Code)
		})
	}
	if s.isNews() {
		if err := s.tx.AddNews(s.N, s.now); err != nil {
			return err
		}
	}
	return s.tx.SaveChanges(s.Feed, s.was)
}

// isNews reports whether peers should hear of the feed again: it has a later head, a
// document or a fork to show them, or was deaf to theirs while it was paused.
func (s *subscription) isNews() bool {
	changed := s.State != s.was.State && (s.State == store.Forked || s.was.State == store.Paused)
	return s.Cursor.Reached != nil && (s.Cursor.Reached != s.was.Cursor.Reached || s.Missing < s.was.Missing || s.Restoring != s.was.Restoring) || changed
}

// makeRecord stores the documents that the fold names, and returns the record that they make.
func (s *subscription) makeRecord() (*registry.Record, error) {
	shelf, err := s.openShelf()
	if err == nil && s.Restoring {
		err = s.restore(shelf)
	}
	if err != nil {
		return nil, err
	}
	record := registry.NewRecord(s.ID, s.fold, shelf.facts, registry.Settings{Endpoint: s.Endpoint, Alias: s.Alias})
	if err := shelf.close(); err != nil {
		return nil, err
	}
	if s.fold.Located && s.fold.FeedURL != s.Located {
		if s.Located = s.fold.FeedURL; s.Located != "" && s.Located != s.URL {
			s.DueAt = s.now
		}
	}
	if s.State == store.Failing && !s.Polled() {
		s.follow(feedhttp.Trouble{}) // no poll will come to say that it has recovered
	}
	return record, nil
}

// list publishes a record, unless it is nil, or the agent must not be listed.
// It returns the digest of one that the log now commits to, and otherwise "".
func (s *subscription) list(record *registry.Record) (digest string, err error) {
	if s.State != store.Blocked && (record != nil || s.URL != s.was.URL) {
		urls := []string{s.URL, s.Located}
		if record != nil {
			urls = append(urls, record.Endpoint())
		}
		if target := s.Blocks.Match(s.ID, urls...); target != "" {
			return "", s.block(target)
		}
	}
	if record == nil || !s.Active() && s.State != store.Paused {
		return "", nil
	}
	if err := s.lift(record); err != nil || s.Hold != nil {
		return "", err
	}
	if len(record.Skills) == 0 {
		return "", s.delist(registry.NoCapabilities)
	}
	// An agent is registered at a signed head, so that a backlog never lists what was withdrawn long ago.
	if !s.Cursor.Complete() && s.Cursor.Reached == s.was.Cursor.Reached {
		if agent, err := s.tx.Agent(s.ID); err != nil || agent == nil || !agent.Listed {
			return "", err
		}
	}
	body, err := feed.Marshal(record)
	if err != nil {
		return "", err
	}
	appended, err := s.publish(store.Update{AgentID: s.ID, Record: record, Body: body})
	if appended {
		s.charge(len(body))
	}
	return feed.Digest(body), err
}

func (s *subscription) delist(reason string) error {
	_, err := s.publish(store.Update{AgentID: s.ID, Reason: reason})
	return err
}

// end stops the feed in a state that takes no more entries, and deregisters its agent.
func (s *subscription) end(state, reason string) error {
	s.State, s.Failures = state, 0
	s.NextGeneration()
	return s.delist(reason)
}

// forget drops all that has been read from the feed, and keeps the settings.
func (s *subscription) forget() error {
	s.Forget(s.now)
	s.fold = nil
	return s.tx.ClearFeed(s.N)
}

const (
	day           = 24 * time.Hour
	strangerShare = 16
)

// charge takes stored bytes from the feed's allowance, of which a day's can be used at once.
func (s *subscription) charge(size int) {
	allowance := s.Limits.DailyBytes
	if s.Owner != "" {
		allowance /= strangerShare
	}
	s.ReadyAt = store.Charge(s.ReadyAt, s.now, size, allowance)
}
