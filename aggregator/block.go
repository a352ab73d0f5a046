package aggregator

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"verifeed/feed/feedhttp"
	"verifeed/internal/statedir"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// Block bars a DID or a domain, and erases every agent that it matches. It
// returns the target as it is kept, and how many feeds were erased.
func (w *Writer) Block(target string) (kept string, erased int, err error) {
	if kept, err = blockTarget(target); err != nil {
		return "", 0, err
	}
	// The state directory comes first: a crash after it is made good by the next start.
	if err := w.Blocks.Set(kept, true); err != nil {
		return "", 0, err
	}
	erased, err = w.enforce(kept)
	return kept, erased, err
}

// Unblock lifts a block. The feeds that it erased can then be added again.
func (w *Writer) Unblock(target string) error {
	kept, err := blockTarget(target)
	if err != nil {
		return err
	}
	if !slices.Contains(w.Blocks.List(), kept) {
		return feedhttp.NewProblem(http.StatusNotFound, "not_blocked", "There is no block of %s; `registry feeds blocks` lists them.", kept)
	}
	if err := w.request(func(t *transaction) error { return t.tx.DeleteBlocked(kept) }); err != nil {
		return err
	}
	return w.Blocks.Set(kept, false)
}

// Blocked returns the blocked DIDs and domains.
func (w *Writer) Blocked() []string { return w.Blocks.List() }

func blockTarget(target string) (string, error) {
	kept, err := statedir.BlockTarget(store.FullName(target))
	if err != nil {
		return "", feedhttp.NewProblem(http.StatusBadRequest, "bad_target", "%.80q cannot be blocked: %v.", target, err)
	}
	return kept, nil
}

// EnforceBlocks erases whatever a block matches by DID, feed URL or endpoint.
// Run at each start, it keeps a restored database from lifting a block.
func (w *Writer) EnforceBlocks() error {
	_, err := w.enforce(w.Blocks.List()...)
	return err
}

func (w *Writer) enforce(targets ...string) (erased int, err error) {
	if len(targets) == 0 {
		return 0, nil
	}
	err = w.request(func(t *transaction) error {
		matches, err := t.blockedAgents(targets)
		for _, m := range matches {
			err = cmp.Or(err, t.with(m.id, func(s *subscription) error {
				if s == nil {
					return t.eraseRemoved(m.id)
				}
				if s.State == store.Blocked {
					return nil
				}
				erased++
				return s.block(m.target)
			}))
		}
		return err
	})
	return erased, err
}

// eraseRemoved erases what remains of a feed that has been removed: records, and
// evidence, which there may be even if its agent was never listed.
func (t *transaction) eraseRemoved(id string) error {
	agent, err := t.tx.Agent(id)
	known := agent != nil
	if err == nil && !known {
		known, err = t.tx.Removed(id)
	}
	if err != nil || !known {
		return err
	}
	return t.tx.Erase(id)
}

type match struct{ id, target string }

// blockedAgents reads every feed and agent only if a target is a domain.
func (t *transaction) blockedAgents(targets []string) (matches []match, err error) {
	note := func(id string, urls ...string) {
		if target := t.Blocks.Match(id, urls...); target != "" {
			matches = append(matches, match{id, target})
		}
	}
	domains := false
	for _, target := range targets {
		if strings.HasPrefix(target, "did:") {
			note(target)
		} else {
			domains = true
		}
	}
	if domains {
		err = t.tx.EachURL(note)
	}
	return matches, err
}

// block erases the feed and its agent. Only the DID and past endpoints stay, in the log.
func (s *subscription) block(target string) error {
	s.URL, s.Trusted, s.Domain, s.Endpoint, s.Alias = "", false, "", "", ""
	if err := s.forget(); err != nil {
		return err
	}
	s.BlockedBy = target
	if err := s.end(store.Blocked, registry.Blocked); err != nil {
		return err
	}
	return s.tx.Erase(s.ID)
}
