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

// What the commands that follow a feed share.

// checkDID refuses an argument that is given and is not a usable DID.
func checkDID(what, did string) error {
	_, err := feed.PublicKey(did)
	if refusal, refused := errors.AsType[*feed.Error](err); refused && did != "" {
		return usagef("%s: %s", what, refusal.Message)
	}
	return nil
}

// explainFollowing prints why a follower stopped, what to do, and any proof of a fork.
func explainFollowing(err error) error {
	refusal, refused := errors.AsType[*feed.Error](err)
	problem, _ := errors.AsType[*feedhttp.Problem](err)
	var advice string
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted before the head was reached")
	case errors.Is(err, feedhttp.ErrPruned):
		advice = "To go on without the missing entries, add --from-checkpoint."
	case errors.Is(err, feedhttp.ErrNoQuorum):
		advice = "Nothing that lacks a quorum was printed. Check that the witnesses are up and follow this feed, and run it again."
	case errors.Is(err, feedhttp.ErrWithheld):
		advice = "The view from this URL is stale. Try again, or follow the same feed at another URL."
	case refused && refusal.Fork != nil:
		notef("registry: %v\nThe key has signed two histories. This is the proof, which `registry verify` checks:", err)
		return cmp.Or(noteJSON(refusal.Fork), errReported)
	case refused && refusal.Reason != feed.MalformedJSON:
		advice = refusal.Reason.Advice()
	case refused || problem != nil && problem.Status == http.StatusNotFound:
		advice = "Check that the URL is that of a feed: a registry's ends in /feed."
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
