package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web/api"
)

// A demoStory makes the sample agents act, and reports what the registry made of each act.
type demoStory struct {
	registry *serverFlags
	url      string
	pace     time.Duration
	feeds    *http.ServeMux
	agents   []*demoAgent // the first three have a scene each
}

func newDemoStory(registry *serverFlags, url string, pace time.Duration) *demoStory {
	s := &demoStory{registry: registry, url: url, pace: pace, feeds: http.NewServeMux(), agents: demoAgents()}
	for _, a := range s.agents {
		s.feeds.Handle("/"+a.host+"/", a.feed)
	}
	return s
}

// tell runs until ctx ends.
func (s *demoStory) tell(ctx context.Context, feedsURL string) error {
	var batch api.Batch
	for _, a := range s.agents {
		batch.Feeds = append(batch.Feeds, resource.Subscription{URL: feedsURL + "/" + a.host + "/feed", FeedID: a.feed.ID()})
	}
	if _, err := call[api.BatchResult](ctx, s.registry, http.MethodPost, "/v1/feeds/batch", batch); err != nil {
		return err
	}
	for _, a := range s.agents {
		if _, err := s.await(ctx, a, a.caughtUp); err != nil {
			return err
		}
	}
	printf("1. %d agents are listed, each from its own signed feed.", len(s.agents))
	for _, scene := range []func(context.Context) error{s.withdraw, s.drop, s.fork} {
		if err := s.interlude(ctx); err != nil {
			return err
		}
		if err := scene(ctx); errors.Is(err, errCalledOff) {
			printf("\nA scene is left out: %v.", err)
		} else if err != nil {
			return err
		}
	}
	printf("\nThe other agents go on announcing and withdrawing.")
	for {
		if err := s.interlude(ctx); err != nil {
			return err
		}
	}
}

// interlude takes one pace, during which the agents that have no scene change what they offer.
func (s *demoStory) interlude(ctx context.Context) error {
	const beats = 3
	for beat := range beats {
		if err := clock.Sleep(ctx, s.pace/beats); err != nil {
			return err
		}
		if extras := s.agents[3:]; beat < beats-1 {
			extras[rand.IntN(len(extras))].toggleLast()
		}
	}
	return nil
}

func (s *demoStory) withdraw(ctx context.Context) error {
	a := s.agents[0]
	a.withdraw(a.feed, 1)
	_, err := s.await(ctx, a, a.caughtUp)
	if err == nil {
		printf("\n2. %s withdraws %s. It leaves the directory, and the log says so.\n   %s/ui/agents/%s", a.name, a.skills[1].ID, s.url, a.feed.ID())
	}
	return err
}

func (s *demoStory) drop(ctx context.Context) error {
	a := s.agents[1]
	served := a.feed.Branch(len(a.feed.Entries()))
	hidden := a.withdraw(served, 0)
	a.announce(served, len(a.skills)-1)
	served.Tamper(func(page *feed.Page) {
		page.Entries = slices.DeleteFunc(page.Entries, func(e feed.Entry) bool { return e.Seq == hidden.Seq })
	})
	a.feed.Intercept(served)
	status, err := s.await(ctx, a, func(s feedhttp.Status) bool { return s.State == store.Failing })
	if err == nil {
		printf("\n3. %s's server drops an entry, to hide a withdrawal. The page is refused: %s.\n   %s/ui/agents/%s", a.name, status.Problem.Code, s.url, a.feed.ID())
	}
	return err
}

func (s *demoStory) fork(ctx context.Context) error {
	a := s.agents[2]
	other := a.feed.Branch(len(a.feed.Entries()) - 1)
	a.announce(other, len(a.skills)-1)
	a.feed.Intercept(other)
	_, err := s.await(ctx, a, func(s feedhttp.Status) bool { return s.State == store.Forked })
	if err == nil {
		printf("\n4. %s signs a second history. It is delisted, and anyone can check the proof.\n   %s/ui/forks/%s", a.name, s.url, a.feed.ID())
	}
	return err
}

// await returns a feed's status once it meets a condition, or errCalledOff.
func (s *demoStory) await(ctx context.Context, a *demoAgent, met func(feedhttp.Status) bool) (feedhttp.Status, error) {
	for {
		status, err := call[feedhttp.Status](ctx, s.registry, http.MethodGet, "/v1/feeds/"+a.feed.ID(), nil)
		switch {
		case err == nil && met(status):
			return status, nil
		case err != nil || status.State == store.Paused || status.State == store.Blocked:
			return status, cmp.Or(ctx.Err(), errCalledOff)
		}
		if err := clock.Sleep(ctx, 50*time.Millisecond); err != nil {
			return status, err
		}
	}
}

// errCalledOff ends a scene whose feed the operator has paused, removed or blocked.
var errCalledOff = errors.New("the feed is no longer read")
