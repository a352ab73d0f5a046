package store

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"verifeed/feed/feedhttp"
)

// Refusal returns the [*feedhttp.Problem] that tells anyone why a write could
// not be made, with no path or detail of ours. Other errors pass unchanged.
func Refusal(err error) error {
	switch {
	case errors.Is(err, ErrHalted):
		return feedhttp.NewProblem(http.StatusServiceUnavailable, "signing_refused",
			"The registry serves reads only, because signing could fork its log. Its operator must run `registry recover`.")
	case errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome):
		problem := feedhttp.NewProblem(http.StatusServiceUnavailable, "unavailable", "The registry cannot write to its disk; try again later.")
		problem.RetryAfter = 5 * time.Second
		return problem
	}
	return err
}

// Subscribed is [View.Feed] for a caller who named the feed: one that is not
// there is a 404 [*feedhttp.Problem]. name is a DID, short name or alias.
func (v *View) Subscribed(name string) (*Feed, error) {
	f, err := v.Feed(FullName(name))
	if f == nil && err == nil {
		f, err = v.FeedByAlias(strings.ToLower(name))
	}
	if f == nil && err == nil {
		err = feedhttp.NewProblem(http.StatusNotFound, "unknown_feed", "This registry does not subscribe to %.80q.", name)
	}
	return f, err
}

// Relayed is [View.Subscribed] for a caller who wants the feed's entries, which not every feed shows.
func (v *View) Relayed(name string) (*Feed, error) {
	f, err := v.Subscribed(name)
	switch {
	case err != nil:
		return nil, err
	case f.State == Blocked:
		return nil, feedhttp.NewProblem(http.StatusGone, "blocked", "The operator has blocked this feed, and it has been erased.")
	case f.Foreign:
		return nil, feedhttp.NewProblem(http.StatusForbidden, "not_relayed",
			"The feed has entries that are neither agent/* nor feed/*, so it is not relayed; read it from its publisher.")
	}
	return f, nil
}
