package aggregator

import (
	"cmp"
	"fmt"
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/egress"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
)

// Subscribe adds the operator's feeds, all or none, and returns how many are
// new. For one that is there, a URL or endpoint that is given replaces the old.
// They are read afterwards.
func (w *Writer) Subscribe(wanted []resource.Subscription) (added int, err error) {
	for i := range wanted {
		if err := checkSubscription(wanted[i]); err != nil {
			if len(wanted) > 1 {
				err.Detail = fmt.Sprintf("Feed %d of %d: %s", i+1, len(wanted), err.Detail)
			}
			return 0, err
		}
	}
	err = w.request(func(t *transaction) error {
		for _, want := range wanted {
			f, err := t.tx.Feed(want.FeedID)
			if err == nil {
				err = t.admit(want.FeedID, want.URL, f)
			}
			if err == nil && f == nil {
				added++
				f, err = t.newFeed(want.FeedID)
			}
			if err == nil {
				err = t.open(f, func(s *subscription) error { return s.configure(want) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return added, err
}

func checkSubscription(want resource.Subscription) *feedhttp.Problem {
	if _, err := feed.PublicKey(want.FeedID); err != nil {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_feed_id", "feed_id must be an Ed25519 did:key: %v.", err)
	}
	if _, err := feedhttp.ParseURL(want.URL); want.URL != "" && err != nil {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_url", "The feed's URL is refused: %v.", err)
	}
	if want.Endpoint != "" && !capability.IsEndpoint(want.Endpoint) {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_endpoint", "An endpoint is an http or https URL of at most 2,048 bytes, with no user name.")
	}
	return nil
}

func (s *subscription) configure(want resource.Subscription) error {
	s.Owner, s.Domain = "", ""
	if want.URL != "" && (want.URL != s.URL || !s.Trusted) {
		s.URL, s.Trusted, s.Validator, s.Failures, s.DueAt, s.DocumentsDueAt = want.URL, true, "", 0, s.now, s.now
		s.NextGeneration()
	}
	if want.Endpoint == "" || want.Endpoint == s.Endpoint {
		return nil
	}
	s.Endpoint = want.Endpoint
	return s.reconsider()
}

// admit refuses a feed that is blocked, or is our own log. f is its subscription, or nil.
func (t *transaction) admit(id, url string, f *store.Feed) error {
	switch {
	case t.Blocks.Match(id, url) != "" || f != nil && f.State == store.Blocked:
		return feedhttp.NewProblem(http.StatusForbidden, "blocked", "The operator has blocked %s, or its domain.", id)
	case t.Publisher.Signed(id):
		return conflict("own_feed", "That is this registry's own log, not an agent's feed.")
	}
	return nil
}

// newFeed returns a subscription that is not stored yet. A key that has forked
// is read from its URL alone, since anyone can replay its other branch.
func (t *transaction) newFeed(id string) (*store.Feed, error) {
	forks, err := t.tx.CountEvidence(id)
	f := store.NewFeed(id)
	f.PullOnly, f.DueAt = forks > 0, t.now
	return f, err
}

// Enrol adds a feed that a stranger at an address has submitted or pushed, and
// whose consent the caller has seen. url is one at which it has verified, or "".
// A feed that is there stays as it is.
func (w *Writer) Enrol(id, url, address string) error {
	return w.request(func(t *transaction) error {
		f, err := t.tx.Feed(id)
		if err == nil {
			err = t.admit(id, url, f)
		}
		if err != nil || f != nil {
			return err
		}
		if f, err = t.newFeed(id); err != nil {
			return err
		}
		if f.PullOnly {
			return feedhttp.NewProblem(http.StatusForbidden, "forked", "This key has signed two histories; start again with a new key.")
		}
		// Without a URL to ask, an old page would list again what has been withdrawn since.
		if removed, err := t.tx.Removed(id); err != nil {
			return err
		} else if removed && url == "" {
			return feedhttp.NewProblem(http.StatusForbidden, "removed", "The operator has removed this feed. Submit its URL to /v1/feeds, or ask the operator to add it.")
		}
		if err := t.checkQuota(address, t.Limits.PerAddress, t.tx.CountOwned); err != nil {
			return err
		}
		if f.URL, f.Owner = url, address; url != "" {
			f.Domain = egress.Domain(url)
			if err := t.checkDomainQuota(f.Domain); err != nil {
				return err
			}
		}
		return t.open(f, func(*subscription) error { return nil })
	})
}

// Adopt adds a feed that has verified at a peer's relay, with a stranger's
// allowance. It adds none that is there, or has been removed or blocked, or has forked.
func (w *Writer) Adopt(id, owner string) error {
	return w.request(func(t *transaction) error {
		f, err := t.tx.Feed(id)
		if err != nil || f != nil || t.admit(id, "", nil) != nil {
			return err
		}
		if removed, err := t.tx.Removed(id); err != nil || removed {
			return err
		}
		if f, err = t.newFeed(id); err != nil || f.PullOnly {
			return err
		}
		f.Owner = owner
		return t.open(f, func(*subscription) error { return nil })
	})
}

func (t *transaction) checkDomainQuota(domain string) error {
	return t.checkQuota(domain, t.Limits.PerDomain, t.tx.CountInDomain)
}

func (t *transaction) checkQuota(party string, quota int64, count func(string) (int64, error)) error {
	if raised, ok := t.Limits.Hubs[party]; ok {
		quota = raised
	}
	if n, err := count(party); err != nil || n < quota {
		return err
	}
	return feedhttp.NewProblem(http.StatusForbidden, "quota_exceeded",
		"%s already has its quota of %d feeds; the operator can raise it with --hub.", party, quota)
}

// rotationCost is taken from a feed's allowance at each rotation, since keys cost nothing.
const rotationCost = 1 << 20

// Succeed subscribes to the successor of a rotated feed, once a pushed page has continued its chain.
func (w *Writer) Succeed(predecessorID string) error {
	return w.request(func(t *transaction) error {
		return t.with(predecessorID, func(s *subscription) error {
			if s == nil || !s.SeeksSuccessor() {
				return nil
			}
			return s.succeed(bus.Successor{URL: s.URL, Continues: true})
		})
	})
}

// succeed subscribes to a rotated feed's successor. It never changes a
// subscription that is there, or lifts a block.
func (s *subscription) succeed(found bus.Successor) error {
	s.Succeeded, s.Problem = true, feedhttp.Trouble{}
	existing, err := s.tx.Feed(s.Successor)
	if err != nil {
		return err
	}
	if open, err := s.maySucceed(existing); !open || s.admit(s.Successor, found.URL, nil) != nil || s.Owner != "" && !found.Continues && !found.Located {
		return err
	}
	next, err := s.newFeed(s.Successor)
	if err != nil || next.PullOnly {
		return err
	}
	if existing != nil {
		next.N, next.Hold, next.Alias = existing.N, existing.Hold, existing.Alias
	}
	s.charge(rotationCost)
	next.URL, next.Trusted, next.Owner, next.Domain, next.ReadyAt = found.URL, s.Trusted, s.Owner, s.Domain, s.ReadyAt
	if found.Continues {
		if err := s.bequeath(next); err != nil {
			return err
		}
	}
	return s.open(next, func(*subscription) error { return nil })
}

// bequeath starts a successor where this feed ends, with its capabilities as a
// snapshot and with the operator's settings.
func (s *subscription) bequeath(next *store.Feed) error {
	next.Cursor.At, next.FirstSeq = s.Cursor.At, s.Cursor.At.Seq+1
	next.Endpoint, next.Alias, s.Alias = s.Endpoint, cmp.Or(next.Alias, s.Alias), ""
	if s.Restoring {
		return s.tx.SaveFeed(s.Feed) // they were never known, so the successor's checkpoint must say
	}
	if err := s.loadFold(); err != nil {
		return err
	}
	snapshot, err := feed.Marshal(s.fold.Snapshot())
	if err != nil {
		return err
	}
	next.Snapshot, next.Restoring = feed.Digest(snapshot), true
	for _, f := range []*store.Feed{s.Feed, next} {
		if err := s.tx.SaveFeed(f); err != nil {
			return err
		}
	}
	return s.tx.PutDocument(next.N, next.Snapshot, snapshot)
}
