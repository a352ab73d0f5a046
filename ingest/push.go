package ingest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
)

// Push verifies a page, and returns once its last entry is committed, or was already.
func (in *Intake) Push(ctx context.Context, body io.Reader, stranger string) (receipt feedhttp.Receipt, err error) {
	err = in.read(ctx, body, func(data []byte) error {
		page, err := feed.ParsePage(data)
		if err == nil {
			receipt, err = in.push(ctx, page, stranger)
		}
		return err
	})
	return receipt, err
}

func (in *Intake) push(ctx context.Context, page *feed.Page, stranger string) (feedhttp.Receipt, error) {
	var none feedhttp.Receipt
	if in.Signer.Signed(page.FeedID) {
		return none, cmp.Or(in.Signer.Witness(ctx, page.Head), store.Refusal(in.Signer.Err()),
			error(feedhttp.NewProblem(http.StatusForbidden, "own_feed", "That is this registry's own log, not an agent's feed.")))
	}
	if err := in.Signer.Err(); err != nil {
		return none, store.Refusal(err)
	}
	f, err := in.feed(ctx, page.FeedID)
	if err == nil && f == nil {
		f, err = in.enrol(ctx, page, stranger)
	} else if err == nil {
		err = in.check(ctx, f, page)
	}
	if err != nil {
		return none, err
	}
	verdict := bus.Held
	if f.Active() {
		if verdict, err = in.commit(ctx, pushedRuns(f, page, false)...); err != nil {
			return none, err
		}
	}
	return store.Read(ctx, in.DB, func(v *store.View) (feedhttp.Receipt, error) { return answer(v, page, verdict) })
}

// check verifies a page of a subscribed feed. A refused one changes nothing, unless it proves a fork.
func (in *Intake) check(ctx context.Context, f *store.Feed, page *feed.Page) error {
	if f.State != store.Rotated {
		if err := cmp.Or(closed(f), in.checkAllowance(f)); err != nil {
			return err
		}
	}
	err := withConflict(page.Verify(f.ID), f.Cursor, page)
	return cmp.Or(in.testify(ctx, f, err), err)
}

// testify shows the writer the conflict in a refusal, if it has one.
func (in *Intake) testify(ctx context.Context, f *store.Feed, refusal error) (err error) {
	if refused, ok := errors.AsType[conflictError](refusal); ok {
		_, err = in.commit(ctx, &bus.Run{FeedID: f.ID, Generation: f.Generation, Pushed: true, Conflict: refused.conflict})
	}
	return err
}

// closed returns why a feed takes no push, or nil.
func closed(f *store.Feed) error {
	switch {
	case f.State == store.Forked:
		return feedhttp.NewProblem(http.StatusForbidden, f.State, "%s", f.Problem.Message)
	case f.State == store.Rotated:
		return feedhttp.NewProblem(http.StatusForbidden, f.State, "The feed ended at entry %d; push its successor, %s.", f.Cursor.At.Seq, f.Successor)
	case !f.Active():
		return feedhttp.NewProblem(http.StatusForbidden, f.State, "The operator has %s this feed.", f.State)
	case f.PullOnly:
		return feedhttp.NewProblem(http.StatusForbidden, "pull_only", "This feed has been reset, so it is read from its URL alone; publish there.")
	}
	return nil
}

// pushedRuns leaves out what precedes the cursor's own entry, which speaks for it.
// atHome says that the page was read at the URL that it signs.
func pushedRuns(f *store.Feed, page *feed.Page, atHome bool) []*bus.Run {
	rest := *page
	if n := int64(len(page.Entries)); n > 0 {
		rest.Entries = page.Entries[min(max(f.Cursor.At.Since()-page.Entries[0].Seq, 0), n-1):]
	}
	// Where there is a URL, only that can show that the entries before a checkpoint are gone.
	return split(bus.Run{FeedID: f.ID, Generation: f.Generation, Pushed: true}, &rest, atHome || f.URL == "")
}

// answer tells a pusher what has been committed.
func answer(v *store.View, page *feed.Page, verdict bus.Verdict) (receipt feedhttp.Receipt, err error) {
	f, err := v.Subscribed(page.FeedID)
	if err != nil {
		return receipt, err
	}
	receipt.Seq = f.Cursor.At.Since()
	last := feed.Position{}
	if n := len(page.Entries); n > 0 {
		last = page.Entries[n-1].Position()
	} else if page.Head != nil {
		last = page.Head.Position()
	}
	held := last.Hash == "" || last == f.Cursor.At || last.Seq < f.FirstSeq
	if !held && last.Seq < receipt.Seq {
		e, err := v.Entry(f.N, last.Seq)
		if err != nil {
			return receipt, err
		}
		held = e != nil && e.Hash == last.Hash
	}
	switch refusal := closed(f); {
	case refusal != nil && (f.State != store.Rotated || !held):
		return receipt, refusal
	case held:
		receipt.MissingDocuments, err = v.MissingDocuments(f)
		return receipt, err
	case verdict == bus.Lag || verdict == bus.Conflicting:
		return receipt, &feed.Error{Reason: feed.HeadRewind, Message: "the page's head is behind one that the feed has signed"}
	}
	problem := feedhttp.NewProblem(http.StatusConflict, "gap", "The page starts past the last entry held; push the entries after seq %d.", receipt.Seq)
	problem.Seq = &receipt.Seq
	return receipt, problem
}

// enrol verifies a page of a feed that has no subscription, and makes one if
// the page continues a rotated feed, or if the caller may and the agent consents.
func (in *Intake) enrol(ctx context.Context, page *feed.Page, stranger string) (*store.Feed, error) {
	predecessors, err := store.Read(ctx, in.DB, func(v *store.View) ([]store.Feed, error) { return v.Predecessors(page.FeedID) })
	if err != nil {
		return nil, err
	}
	continued := slices.IndexFunc(predecessors, func(f store.Feed) bool { return continues(page, f.Cursor.At) && !f.PullOnly })
	if continued < 0 && stranger != "" && !in.Open {
		return nil, feedhttp.NewProblem(http.StatusForbidden, "not_subscribed",
			"This registry does not subscribe to %.80q. Ask its operator to run `registry feeds add --id` with that DID.", page.FeedID)
	}
	if err := page.Verify(page.FeedID); err != nil {
		return nil, err
	}
	switch start := (feed.Cursor{}); {
	case continued >= 0:
		err = in.succeed(&predecessors[continued])
	case len(page.Entries) == 0 || page.Entries[0].Seq > 0 && !start.Pruned(page):
		problem := feedhttp.NewProblem(http.StatusConflict, "gap", "This registry holds nothing of the feed; push it from its first entry.")
		problem.Seq = new(int64(feed.NoSeq))
		err = problem
	case stranger == "":
		_, err = in.Enroller.Subscribe([]resource.Subscription{{FeedID: page.FeedID}})
	default:
		var fold capability.State
		for i := range page.Entries {
			_ = fold.Apply(&page.Entries[i]) // the writer notes skips
		}
		if err = checkConsent(&fold, ""); err == nil {
			err = in.Enroller.Enrol(page.FeedID, "", stranger)
		}
	}
	if err != nil {
		return nil, err
	}
	return store.Read(ctx, in.DB, func(v *store.View) (*store.Feed, error) { return v.Subscribed(page.FeedID) })
}

// succeed subscribes to a rotated feed's successor, which shares its allowance.
func (in *Intake) succeed(predecessor *store.Feed) error {
	if err := in.checkAllowance(predecessor); err != nil {
		return err
	}
	return in.Enroller.Succeed(predecessor.ID)
}

// continues reports whether a page goes on where a rotated feed ended.
func continues(page *feed.Page, end feed.Position) bool {
	first := page.Entry(end.Seq + 1)
	return first != nil && first.PrevHash == end.Hash
}

// checkConsent refuses a feed whose agent has not signed that it wants to be listed.
func checkConsent(fold *capability.State, url string) error {
	if fold.Located {
		return nil
	}
	return feedhttp.NewProblem(http.StatusUnprocessableEntity, "not_located",
		`The feed does not say that its agent wants to be listed. Append this entry: {"type": %q, "url": %q}`, capability.TypeLocated, url)
}
