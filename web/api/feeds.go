package api

import (
	"context"
	"io"
	"net/http"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web"
)

// A Writer makes the operator's changes. A name is a DID, short name or alias.
type Writer interface {
	Subscribe(wanted []resource.Subscription) (added int, err error)
	Remove(name string) error
	Pause(name string) error
	Resume(name string) error
	Reset(name string) error
	SetAlias(name, alias string) error
	Block(target string) (kept string, erased int, err error)
	Unblock(target string) error
	Blocked() []string
}

// An Intake takes what anyone sends. stranger is their address, or "" for the operator.
type Intake interface {
	Submit(ctx context.Context, want resource.Subscription, stranger string) (feedID string, err error)
	Push(ctx context.Context, page io.Reader, stranger string) (feedhttp.Receipt, error)
	PutDocument(ctx context.Context, digest string, body io.Reader) error
	PutDocuments(ctx context.Context, name string, lines io.Reader) error
}

// Controls is how a registry that signs is changed. A mirror has none.
type Controls struct {
	Writer
	Intake
	Poke      func(*store.Feed) // polls a feed soon
	RotateKey func() (feedID string, err error)
}

// MaxBatch is the limit on the feeds of one [Batch].
const MaxBatch = 10000

// A Batch is feeds to add at once, each with its DID.
type Batch struct {
	Feeds []resource.Subscription `json:"feeds" maxItems:"10000"`
}

// A BatchResult counts the feeds of a [Batch].
type BatchResult struct {
	Added int `json:"added"`
	Known int `json:"known" doc:"Those that were already there"`
}

// An Alias is an agent's second name.
type Alias struct {
	Alias string `json:"alias" doc:"Empty to take it away"`
}

// Anyone may have one feed polled so often.
const pollsPerSecond, pollsAtOnce = 0.2, 5

type feedRoutes struct {
	*web.Site
	Controls
	polls *web.Limiter
}

// MountFeeds adds the routes that read and change subscriptions.
func MountFeeds(site *web.Site, controls Controls) {
	s := feedRoutes{site, controls, web.NewLimiter(pollsPerSecond, pollsAtOnce)}
	route := func(pattern string, access web.Access, summary string) web.Route {
		return web.Route{Pattern: pattern, Access: access, Tag: "Feeds", Summary: summary}
	}
	batch := route("POST /v1/feeds/batch", web.Operator, "Subscribe to many feeds, all or none; they are read afterwards")
	batch.MaxBody = 48 << 20
	web.Register(site, batch, s.batch)
	web.Register(site, route("POST /v1/feeds", web.Open, "Subscribe to a feed"), s.add)
	web.Register(site, route("GET /v1/feeds", web.Operator, "List subscriptions"), s.list)
	web.Register(site, route("GET /v1/feeds/{name}", web.Public, "How a feed stands"), s.show)
	web.Register(site, route("POST /v1/feeds/{name}/poll", web.Anyone, "Poll a feed now; the answer is its status before the poll"), s.poll)
	web.Register(site, route("POST /v1/feeds/{name}/pause", web.Operator, "Stop reading a feed; its agent stays listed"), s.change(s.Pause))
	web.Register(site, route("POST /v1/feeds/{name}/resume", web.Operator, "Read a paused feed again"), s.change(s.Resume))
	web.Register(site, route("POST /v1/feeds/{name}/reset", web.Operator, "Forget a feed's history, and read it afresh from its URL"), s.change(s.Reset))
	web.Register(site, route("PUT /v1/feeds/{name}/alias", web.Operator, "Give an agent a second name"), s.alias)
	web.Register(site, route("DELETE /v1/feeds/{name}", web.Operator, "Unsubscribe, and deregister the agent"),
		func(_ context.Context, in *Named) (Done, error) { return Done{}, s.Remove(in.Name) })
	s.mountPush()
	s.mountOperation()
}

func (s feedRoutes) add(ctx context.Context, in *struct{ Body resource.Subscription }) (feedhttp.Status, error) {
	id, err := s.Submit(ctx, in.Body, web.CallerOf(ctx).Stranger())
	if err != nil {
		return feedhttp.Status{}, err
	}
	return s.show(ctx, &Named{id})
}

func (s feedRoutes) batch(_ context.Context, in *struct{ Body Batch }) (BatchResult, error) {
	added, err := s.Subscribe(in.Body.Feeds)
	return BatchResult{added, len(in.Body.Feeds) - added}, err
}

func (s feedRoutes) show(ctx context.Context, in *Named) (feedhttp.Status, error) {
	return changelog.Read(ctx, s.Log, func(v *store.View) (feedhttp.Status, error) {
		f, err := v.Subscribed(in.Name)
		if err != nil {
			return feedhttp.Status{}, err
		}
		return v.Status(f, web.CallerOf(ctx).Operator)
	})
}

type feedsQuery struct {
	Paging
	State string `query:"state" enum:"new,following,failing,forked,paused,blocked,rotated"`
}

func (s feedRoutes) list(ctx context.Context, q *feedsQuery) (page List[feedhttp.Status], err error) {
	after, err := q.after()
	if err != nil {
		return page, err
	}
	err = s.Log.View(ctx, func(v *store.View) error {
		feeds, err := v.Feeds(q.State, after, q.Limit+1)
		if err != nil {
			return err
		}
		feeds, page.Next = cut(feeds, q.Limit, func(f *store.Feed) int64 { return f.N })
		page.Items = make([]feedhttp.Status, len(feeds))
		for i := range feeds {
			if page.Items[i], err = v.Status(&feeds[i], true); err != nil {
				return err
			}
		}
		counts, err := v.CountFeeds()
		for state, n := range counts {
			if q.State == "" || q.State == state {
				page.Total += n
			}
		}
		return err
	})
	return page, err
}

func (s feedRoutes) poll(ctx context.Context, in *Named) (status feedhttp.Status, err error) {
	var f *store.Feed
	operator := web.CallerOf(ctx).Operator
	err = s.Log.View(ctx, func(v *store.View) (err error) {
		if f, err = v.Subscribed(in.Name); err == nil {
			status, err = v.Status(f, operator)
		}
		return err
	})
	switch {
	case err != nil:
	case !f.Active() && !f.SeeksSuccessor():
		err = feedhttp.NewProblem(http.StatusConflict, f.State, "The feed is %s, so it is not polled.", f.State)
	case !f.Polled():
		err = feedhttp.NewProblem(http.StatusConflict, "push_only", "The feed has no URL to poll; its agent pushes it.")
	case !operator:
		err = s.polls.Take(f.ID, 1)
	}
	if err == nil {
		s.Poke(f)
	}
	return status, err
}

func (s feedRoutes) change(apply func(name string) error) func(context.Context, *Named) (feedhttp.Status, error) {
	return func(ctx context.Context, in *Named) (feedhttp.Status, error) {
		before, err := s.show(ctx, in)
		if err == nil {
			err = apply(before.FeedID)
		}
		if err != nil {
			return before, err
		}
		return s.show(ctx, &Named{before.FeedID})
	}
}

func (s feedRoutes) alias(ctx context.Context, in *struct {
	Named
	Body Alias
},
) (feedhttp.Status, error) {
	return s.change(func(id string) error { return s.SetAlias(id, in.Body.Alias) })(ctx, &in.Named)
}
