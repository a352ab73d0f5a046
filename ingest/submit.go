package ingest

import (
	"cmp"
	"context"
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/egress"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// Submit subscribes to a feed, and returns its DID. The operator's word is
// enough. A stranger's is not: the feed must verify, and its agent must consent.
func (in *Intake) Submit(ctx context.Context, want resource.Subscription, stranger string) (id string, err error) {
	switch _, badURL := feedhttp.ParseURL(want.URL); {
	case stranger != "" && want.Endpoint != "":
		return "", feedhttp.NewProblem(http.StatusForbidden, "operator_only", "Only the operator may set an endpoint.")
	case want.URL == "" && (stranger != "" || want.FeedID == ""):
		return "", feedhttp.NewProblem(http.StatusBadRequest, "bad_url", "Give the feed's url. A feed that has none is pushed to /v1/push.")
	case want.URL != "" && badURL != nil:
		return "", feedhttp.NewProblem(http.StatusBadRequest, "bad_url", "The feed's URL is refused: %v.", badURL)
	case stranger == "":
		ctx = egress.Trust(ctx, want.URL)
	}
	if want.FeedID == "" {
		if want.FeedID, err = in.identify(ctx, want.URL); err != nil {
			return "", unusable(err, stranger)
		}
	}
	if stranger == "" {
		_, err = in.Enroller.Subscribe([]resource.Subscription{want})
		return want.FeedID, err
	}
	f, err := in.feed(ctx, want.FeedID)
	switch {
	case err != nil:
		return "", err
	case f == nil:
		return want.FeedID, in.enrolAt(ctx, want, stranger)
	case !f.Active() || f.PullOnly || f.URL == want.URL:
		return f.ID, nil
	}
	return f.ID, in.relay(ctx, f, want.URL, stranger)
}

// identify returns the DID of the feed at a URL.
func (in *Intake) identify(ctx context.Context, url string) (id string, err error) {
	_, err = in.Worker.readPage(ctx, url, feedhttp.Query{Since: feed.NoSeq, Limit: 1}, func(page *feed.Page) error {
		id = page.FeedID
		if _, err := feed.PublicKey(id); err != nil || page.Head == nil {
			return err
		}
		return (&feed.Page{Version: page.Version, FeedID: id, Head: page.Head}).Verify(id)
	})
	return id, err
}

// enrolAt subscribes to a new feed at the URL that its agent has signed, so
// that nobody can put a stale copy in its place.
func (in *Intake) enrolAt(ctx context.Context, want resource.Subscription, stranger string) error {
	k := &walk{Worker: in.Worker, url: want.URL, cursor: feed.Cursor{FeedID: want.FeedID}, take: discard}
	if err := k.turn(ctx); err != nil {
		return unusable(err, stranger)
	}
	if err := checkConsent(&k.fold, want.URL); err != nil {
		return err
	}
	switch k.url = k.fold.FeedURL; k.url {
	case "":
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, "push_only",
			"The agent has signed that it has no URL. Push the feed, or append an agent/feed-located entry with this URL.")
	case want.URL:
	default:
		if err := k.step(ctx); err != nil {
			return unusable(err, stranger)
		}
	}
	return in.Enroller.Enrol(want.FeedID, k.url, stranger)
}

// relay takes what a subscribed feed has at another URL as a push. That is how
// an agent whose old server is gone can say where it has moved.
func (in *Intake) relay(ctx context.Context, f *store.Feed, url, stranger string) error {
	if err := cmp.Or(store.Refusal(in.Signer.Err()), in.checkAllowance(f)); err != nil {
		return err
	}
	var failure error
	k := &walk{Worker: in.Worker, url: url, cursor: f.Cursor}
	k.take = func(page *feed.Page, adopts bool) error {
		var verdict bus.Verdict
		if verdict, failure = in.commit(ctx, pushedRuns(f, page, k.fold.FeedURL == url)...); adopts && verdict == bus.Gap {
			failure = feedhttp.NewProblem(http.StatusConflict, "gap", "The feed there begins past the last entry held. "+
				"Push the entries in between, or append a checkpoint and an agent/feed-located entry with this URL, and prune to them.")
		}
		return failure
	}
	err := k.turn(ctx)
	if failure = cmp.Or(failure, in.testify(ctx, f, err)); failure != nil || err == nil {
		return failure
	}
	return unusable(err, stranger)
}

// unusable is the refusal of a URL at which no feed could be read.
func unusable(err error, stranger string) error {
	trouble := explain(err)
	if stranger == "" && trouble.Detail != "" {
		trouble.Message += " (" + trouble.Detail + ") To add it anyway, give its DID too."
	}
	return feedhttp.NewProblem(http.StatusUnprocessableEntity, trouble.Code, "%s", trouble.Message)
}
