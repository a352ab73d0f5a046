package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// explainFollowing prints why a follower stopped, what to do, and any proof of a fork.
func explainFollowing(err error) error {
	var advice string
	switch reason, fork := feed.ReasonOf(err), feed.ForkOf(err); {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted before the head was reached")
	case errors.Is(err, feedhttp.ErrPruned):
		advice = "To go on without the missing entries, add --from-checkpoint."
	case errors.Is(err, feedhttp.ErrNoQuorum):
		advice = "Nothing that lacks a quorum was printed. Check that the witnesses are up and follow this feed, and run it again."
	case errors.Is(err, feedhttp.ErrWithheld):
		advice = "The view from this URL is stale. Try again, or follow the same feed at another URL."
	case fork != nil:
		notef("registry: %v\nThe key has signed two histories. This is the proof, which `registry verify` checks:", err)
		return cmp.Or(noteJSON(fork), errReported)
	case reason == feed.MalformedJSON || feedhttp.StatusOf(err) == http.StatusNotFound:
		advice = "Check that the URL is that of a feed: a registry's ends in /feed."
	case reason != "":
		advice = reason.Advice()
	default:
		return err
	}
	notef("registry: %v\n%s", err, advice)
	return errReported
}

// noteJSON writes a value to standard error, on one line.
func noteJSON(v any) error {
	data, err := json.Marshal(v)
	if err == nil {
		notef("%s", plainJSON(data))
	}
	return err
}
