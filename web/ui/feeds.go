package ui

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

const feedsPerPage, problemsShown, blocksShown, webhooksShown = 25, 10, 50, 25

// A feedRow is how a feed stands, and what the operator can do with it.
type feedRow struct {
	feedhttp.Status
	Agent   name
	Due     time.Time // the next poll, if there is one
	Actions []*action
}

// Behind reports whether the feed has shown a head that has not been reached.
func (f *feedRow) Behind() bool { return f.HeadSeq != nil && f.Seq != nil && *f.HeadSeq > *f.Seq }

func readFeedRow(v *store.View, f *store.Feed, operator bool) (row *feedRow, err error) {
	row = new(feedRow)
	if row.Status, err = v.Status(f, operator); err != nil {
		return nil, err
	}
	if operator {
		row.Actions = actionsFor(f)
		if f.Polled() && f.DueAt.After(time.Now()) {
			row.Due = f.DueAt
		}
	}
	row.Agent, err = nameOf(v, f.ID)
	return row, err
}

func readFeedRows(v *store.View, state string, after int64, limit int) (rows []*feedRow, next int64, err error) {
	feeds, err := v.Feeds(state, after, limit+1)
	for i := range feeds {
		if i == limit {
			return rows, feeds[i-1].N, nil
		}
		row, err := readFeedRow(v, &feeds[i], true)
		if err != nil {
			return nil, 0, err
		}
		rows = append(rows, row)
	}
	return rows, 0, err
}

func troubled(byState map[string]int64) int64 { return byState[store.Forked] + byState[store.Failing] }

// readProblems returns up to limit feeds that need attention. Forks come first, but leave room for a failing feed.
func readProblems(v *store.View, limit int) ([]*feedRow, error) {
	failing, _, err := readFeedRows(v, store.Failing, 0, limit)
	if err != nil {
		return nil, err
	}
	forked, _, err := readFeedRows(v, store.Forked, 0, limit-min(len(failing), limit/2))
	return append(forked, failing[:min(len(failing), limit-len(forked))]...), err
}

type feedsPage struct {
	Done         string // what the last action did
	Wanted       resource.Subscription
	State        string
	States       []string
	Counts       map[string]int64
	Troubled     int64
	Problems     []*feedRow
	Feeds        []*feedRow
	First, Next  string // links
	Blocks       sample
	Webhooks     []resource.Webhook // those with a problem first
	MoreWebhooks int
	Peers        []resource.Peer // few enough to show whole
}

func (p *pages) feeds(r *http.Request) (*page, error) {
	query := r.URL.Query()
	f := &feedsPage{States: store.States, Wanted: wanted(r), Blocks: few(blocksShown, p.controls.Blocked())}
	if done := query.Get("done"); done == "add" {
		f.Done = "The feed is added. Its agent is listed once its entries have verified."
	} else if a := actionNamed(done); a != nil {
		f.Done = a.Done
	}
	if slices.Contains(store.States, query.Get("state")) {
		f.State = query.Get("state")
	}
	f.showWebhooks(p.controls.Webhooks.List())
	var err error
	if f.Peers, err = p.controls.Peers.List(r.Context()); err != nil {
		return nil, err
	}
	shown := &page{template: "feeds", Title: "Feeds", Tab: "feeds", JSON: link("ui/v1/feeds", "state", f.State), Live: r.Method == http.MethodGet, Data: f}
	return p.read(r, shown, func(v *store.View) error { return f.read(v, number(query.Get("cursor"), 0)) })
}

func (f *feedsPage) showWebhooks(all []resource.Webhook) {
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(all, func(a, b resource.Webhook) int { return rank[a.Problem == nil] - rank[b.Problem == nil] })
	n := min(len(all), webhooksShown)
	f.Webhooks, f.MoreWebhooks = all[:n], len(all)-n
}

func (f *feedsPage) read(v *store.View, after int64) (err error) {
	if f.Counts, err = v.CountFeeds(); err != nil {
		return err
	}
	f.Troubled = troubled(f.Counts)
	if f.Problems, err = readProblems(v, problemsShown); err != nil {
		return err
	}
	var next int64
	if f.Feeds, next, err = readFeedRows(v, f.State, after, feedsPerPage); next > 0 {
		f.Next = link("ui/feeds", "state", f.State, "cursor", strconv.FormatInt(next, 10)) + "#feeds"
	}
	if after > 0 {
		f.First = link("ui/feeds", "state", f.State) + "#feeds"
	}
	return err
}

func wanted(r *http.Request) resource.Subscription {
	return resource.Subscription{URL: pasted(r, "url"), FeedID: store.FullName(pasted(r, "id"))}
}

func (p *pages) addFeed(r *http.Request) (*page, error) {
	_, err := p.controls.Submit(r.Context(), wanted(r), "")
	return p.afterChange(r, "add", err)
}

// afterChange goes back to the feeds, which say what was done or why it was not.
func (p *pages) afterChange(r *http.Request, done string, refusal error) (*page, error) {
	if refusal == nil {
		return &page{goTo: link("ui/feeds", "done", done)}, nil
	}
	shown, err := p.feeds(r)
	return shown, cmp.Or(err, refusal)
}
