package ui

import (
	"net/http"
	"slices"

	"verifeed/internal/changelog"
	"verifeed/internal/store"
	"verifeed/web/api"
)

// An action is something that the operator can do to a feed.
type action struct {
	Name, Label string
	Warning     string // if set, the action is confirmed on a page that says this
	Done        string
	offered     func(*store.Feed) bool // nil if no feed's row has it
	do          func(c *api.Controls, name string) error
}

func unblocked(f *store.Feed) bool { return f.State != store.Blocked }

var actions = []*action{
	{Name: "poll", Label: "Poll now", Done: "The feed is being polled.", offered: (*store.Feed).Polled},
	{
		Name: "pause", Label: "Pause", Done: "The feed is paused. Its agent stays listed.",
		offered: (*store.Feed).Active, do: (*api.Controls).Pause,
	},
	{
		Name: "resume", Label: "Resume", Done: "The feed is being read again.",
		offered: func(f *store.Feed) bool { return f.State == store.Paused }, do: (*api.Controls).Resume,
	},
	{
		Name: "reset", Label: "Reset", Done: "The feed is being read afresh.",
		Warning: "The registry forgets the history that it has verified, and takes whatever the feed's URL shows now. " +
			"The agent is deregistered until that has verified, and its pushes no longer count.",
		offered: func(f *store.Feed) bool { return unblocked(f) && f.URL != "" }, do: (*api.Controls).Reset,
	},
	{
		Name: "remove", Label: "Remove", Done: "The feed is removed, and its agent deregistered.",
		Warning: "The registry unsubscribes and deregisters the agent. The feed can be added again.",
		offered: unblocked, do: (*api.Controls).Remove,
	},
	{
		Name: "block", Label: "Block", Done: "The DID is blocked, and its records are erased.",
		Warning: "The agent is deregistered, and its records, documents, entries and any evidence against it are erased for good. " +
			"It cannot be added again until the block is lifted.",
		offered: unblocked, do: func(c *api.Controls, name string) error { _, _, err := c.Block(name); return err },
	},
	{Name: "unblock", Done: "The block is lifted. What it erased can be added again.", do: (*api.Controls).Unblock},
}

func actionNamed(name string) *action {
	if i := slices.IndexFunc(actions, func(a *action) bool { return a.Name == name }); i >= 0 {
		return actions[i]
	}
	return nil
}

func actionsFor(f *store.Feed) []*action {
	return slices.DeleteFunc(slices.Clone(actions), func(a *action) bool { return a.offered == nil || !a.offered(f) })
}

type confirmation struct {
	*action
	Feed *feedRow
}

func (p *pages) confirm(r *http.Request) (*page, error) {
	c := &confirmation{action: actionNamed(r.PathValue("action"))}
	if c.action == nil || c.Warning == "" {
		return &page{goTo: "ui/feeds"}, nil
	}
	return p.read(r, &page{template: "confirm", Title: c.Label + " a feed", Tab: "feeds", Data: c}, func(v *store.View) error {
		f, err := v.Subscribed(r.PathValue("name"))
		if err == nil {
			c.Feed, err = readFeedRow(v, f, true)
		}
		return err
	})
}

func (p *pages) act(r *http.Request) (*page, error) {
	switch a := actionNamed(r.PathValue("action")); {
	case a == nil:
		return nil, notFound("There is no such action.")
	case a.do == nil:
		return p.afterChange(r, a.Name, p.poll(r))
	default:
		return p.afterChange(r, a.Name, a.do(p.controls, r.PathValue("name")))
	}
}

func (p *pages) poll(r *http.Request) error {
	f, err := changelog.Read(r.Context(), p.site.Log, func(v *store.View) (*store.Feed, error) { return v.Subscribed(r.PathValue("name")) })
	if err != nil {
		return err
	}
	return p.controls.Poll(f)
}
