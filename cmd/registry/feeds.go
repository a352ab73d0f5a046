package main

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web"
	"verifeed/web/api"
)

type feedsCmd struct {
	Add     feedsAddCmd     `cmd:"" help:"Subscribe to an agent's feed."`
	Import  feedsImportCmd  `cmd:"" help:"Subscribe to the feeds in a file."`
	List    feedsListCmd    `cmd:"" help:"List subscriptions."`
	Show    feedsShowCmd    `cmd:"" help:"Show how a feed stands."`
	Poll    feedsPollCmd    `cmd:"" help:"Poll a feed now."`
	Pause   feedsPauseCmd   `cmd:"" help:"Stop reading a feed. Its agent stays listed."`
	Resume  feedsResumeCmd  `cmd:"" help:"Read a paused feed again."`
	Remove  feedsRemoveCmd  `cmd:"" help:"Unsubscribe, and deregister the agent."`
	Reset   feedsResetCmd   `cmd:"" help:"Forget a feed's history, and read it afresh from its URL."`
	Alias   feedsAliasCmd   `cmd:"" help:"Give an agent a second name."`
	Block   feedsBlockCmd   `cmd:"" help:"Bar an agent or a domain, and erase what it has published."`
	Unblock feedsUnblockCmd `cmd:"" help:"Lift a block."`
	Blocks  feedsBlocksCmd  `cmd:"" help:"List blocks."`
}

// feedArg is embedded by commands about one feed.
type feedArg struct {
	Name string `arg:"" name:"did" help:"The feed's DID, short name or alias."`
}

func feedPath(name string) string { return "/v1/feeds/" + url.PathEscape(name) }

// oneFeed is embedded by those of them that print its status.
type oneFeed struct {
	feedArg
	reportFlags
}

// request calls one of the feed's routes, and prints the status that it answers with.
func (c *oneFeed) request(ctx context.Context, method, action string, body any) error {
	return report(ctx, &c.reportFlags, method, feedPath(c.Name)+action, body, printStatus)
}

func (c *reportFlags) printStatus(s feedhttp.Status) error {
	return c.print(s, func() error { return printStatus(s) })
}

// pollPatience is how long a command waits to say how a poll went.
const pollPatience = 10 * time.Second

func (c *reportFlags) poll(ctx context.Context, name string) error {
	status, err := call[feedhttp.Status](ctx, &c.serverFlags, http.MethodPost, feedPath(name)+"/poll", nil)
	if err != nil {
		return err
	}
	return c.printPolled(ctx, status)
}

// printPolled prints a feed's status once it has been checked again, and fails if the feed does.
func (c *reportFlags) printPolled(ctx context.Context, status feedhttp.Status) (err error) {
	before, deadline := *cmp.Or(status.CheckedAt, new(time.Time)), time.Now().Add(pollPatience)
	for pause := 5 * time.Millisecond; status.CheckedAt == nil || status.CheckedAt.Equal(before); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			notef("The feed has not been read yet; `registry feeds show` will say how it went.")
			return c.printStatus(status)
		}
		time.Sleep(pause)
		if status, err = call[feedhttp.Status](ctx, &c.serverFlags, http.MethodGet, feedPath(status.FeedID), nil); err != nil {
			return err
		}
	}
	return failUnless(status.State != store.Failing && status.State != store.Forked, c.printStatus(status))
}

type feedsAddCmd struct {
	URL      string `arg:"" optional:"" help:"Where the feed is polled. Leave it out for a feed that is only pushed."`
	ID       string `placeholder:"DID" help:"The feed's DID. Without it, the one at the URL is taken."`
	Endpoint string `placeholder:"URL" help:"The endpoint to list in place of the agent's own."`
	reportFlags
}

func (c *feedsAddCmd) Run(ctx context.Context) error {
	if c.URL == "" && c.ID == "" {
		return usagef("give the feed's URL, or --id for a feed that is only pushed")
	}
	status, err := call[feedhttp.Status](ctx, &c.serverFlags, http.MethodPost, "/v1/feeds", resource.Subscription{URL: c.URL, FeedID: c.ID, Endpoint: c.Endpoint})
	switch {
	case err != nil:
		return err
	case c.URL == "" || status.State != store.New && status.State != store.Failing:
		return c.printStatus(status)
	case status.CheckedAt != nil:
		return c.poll(ctx, status.FeedID)
	}
	return c.printPolled(ctx, status) // a new feed is polled at once
}

type feedsListCmd struct {
	State string `enum:",new,following,failing,forked,paused,blocked,rotated" default:"" placeholder:"STATE" help:"Only feeds in this state: new, following, failing, forked, paused, blocked or rotated."`
	listFlags
}

func (c *feedsListCmd) Run(ctx context.Context) error {
	empty := "No feeds. Add one with `registry feeds add URL`."
	if c.State != "" {
		empty = "No feed is " + c.State + "."
	}
	return printList(ctx, &c.listFlags, "/v1/feeds", web.Query("state", c.State), empty,
		[]string{"FEED", "STATE", "SEQ", "CHECKED", "PROBLEM", "URL"}, func(s feedhttp.Status) []string {
			return []string{s.FeedID, s.State, seqText(s.Seq), ago(s.CheckedAt), problemCode(s.Problem), cmp.Or(s.URL, "-")}
		})
}

type feedsShowCmd struct{ oneFeed }

func (c *feedsShowCmd) Run(ctx context.Context) error { return c.request(ctx, http.MethodGet, "", nil) }

type feedsPollCmd struct{ oneFeed }

func (c *feedsPollCmd) Run(ctx context.Context) error { return c.poll(ctx, c.Name) }

type feedsPauseCmd struct{ oneFeed }

func (c *feedsPauseCmd) Run(ctx context.Context) error {
	return c.request(ctx, http.MethodPost, "/pause", nil)
}

type feedsResumeCmd struct{ oneFeed }

func (c *feedsResumeCmd) Run(ctx context.Context) error {
	return c.request(ctx, http.MethodPost, "/resume", nil)
}

type feedsResetCmd struct{ oneFeed }

func (c *feedsResetCmd) Run(ctx context.Context) error {
	return c.request(ctx, http.MethodPost, "/reset", nil)
}

type feedsAliasCmd struct {
	oneFeed
	Alias string `arg:"" help:"The alias, or \"\" to take it away."`
}

func (c *feedsAliasCmd) Run(ctx context.Context) error {
	return c.request(ctx, http.MethodPut, "/alias", api.Alias{Alias: c.Alias})
}

type feedsRemoveCmd struct {
	feedArg
	serverFlags
}

func (c *feedsRemoveCmd) Run(ctx context.Context) error {
	return c.remove(ctx, feedPath(c.Name), "removed %s", c.Name)
}
