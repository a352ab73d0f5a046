package aggregator

import (
	"net/http"
	"regexp"
	"strings"

	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// operate changes the subscription that has a DID, short name or alias.
func (w *Writer) operate(name string, change func(*subscription) error) error {
	return w.request(func(t *transaction) error {
		f, err := t.tx.Subscribed(name)
		if err != nil {
			return err
		}
		if f.State == store.Blocked {
			return conflict("blocked", "The feed is blocked; run `registry feeds unblock %s` first.", f.BlockedBy)
		}
		return t.open(f, change)
	})
}

// Remove unsubscribes from a feed, and deregisters its agent.
func (w *Writer) Remove(name string) error {
	return w.operate(name, func(s *subscription) error {
		s.removed = true
		return s.delist(registry.Unsubscribed)
	})
}

// Pause stops reading a feed. Its agent stays listed.
func (w *Writer) Pause(name string) error {
	return w.operate(name, func(s *subscription) error {
		if !s.Active() && s.State != store.Paused {
			return conflict(s.State, "The feed is %s, so it is not being read.", s.State)
		}
		s.State = store.Paused
		s.NextGeneration()
		return nil
	})
}

// Resume reads a paused feed again.
func (w *Writer) Resume(name string) error {
	return w.operate(name, func(s *subscription) error {
		switch {
		case s.Active():
			return nil
		case s.State != store.Paused:
			return conflict(s.State, "The feed is %s, not paused; `registry feeds reset` reads it afresh.", s.State)
		}
		if s.State = store.Following; s.Cursor.At.Hash == "" {
			s.State = store.New
		}
		s.Problem, s.Failures, s.DueAt = feedhttp.Trouble{}, 0, s.now
		return nil
	})
}

// Reset forgets a feed's history and reads it afresh. From then on only its URL
// advances or forks it, since the abandoned branch stays validly signed.
func (w *Writer) Reset(name string) error {
	return w.operate(name, func(s *subscription) error {
		if s.URL == "" {
			return conflict("push_only", "A feed that is only pushed cannot be reset, since anyone could replay its old branch; its agent needs a new key.")
		}
		if err := s.forget(); err != nil {
			return err
		}
		s.PullOnly = true
		return s.delist(registry.Unsubscribed)
	})
}

var aliasForm = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// SetAlias gives an agent a second name, or with "" takes it away.
func (w *Writer) SetAlias(name, alias string) error {
	// Short names start with z6Mk, and /agents/search is a route.
	if alias = strings.ToLower(alias); alias != "" && (!aliasForm.MatchString(alias) || strings.HasPrefix(alias, "z6mk") || alias == "search") {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_alias",
			`An alias is up to 63 letters, digits, dots, hyphens and underscores; it starts with a letter or digit, not with "z6Mk", and is not "search".`)
	}
	return w.operate(name, func(s *subscription) error {
		holder, err := s.tx.FeedByAlias(alias)
		if err != nil {
			return err
		}
		if holder != nil && holder.N != s.N {
			return conflict("alias_taken", "%s has that alias; take it away there first.", holder.ID)
		}
		s.Alias = alias
		return s.reconsider()
	})
}

// reconsider makes the record again after a change of settings, if there can be one.
func (s *subscription) reconsider() error {
	if s.Cursor.At.Hash == "" {
		return nil
	}
	return s.loadFold()
}
