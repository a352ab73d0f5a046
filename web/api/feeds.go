package api

import (
	"context"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/internal/store"
	"verifeed/web"
)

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

func (s routes) mountFeeds() {
	batch := feeds.route("POST /v1/feeds/batch", web.Operator, "Subscribe to many feeds, all or none; they are read afterwards")
	batch.MaxBody = 48 << 20
	web.Register(s.Site, batch, s.batch)
	web.Register(s.Site, feeds.route("POST /v1/feeds", web.Open, "Subscribe to a feed"), s.add)
	web.Register(s.Site, feeds.route("GET /v1/feeds", web.Operator, "List subscriptions"), s.list)
	web.Register(s.Site, feeds.route("GET /v1/feeds/{name}", web.Public, "How a feed stands"), s.show)
	web.Register(s.Site, feeds.route("POST /v1/feeds/{name}/poll", web.Anyone, "Poll a feed now; the answer is its status before the poll"),
		s.poll(web.NewLimiter(pollsPerSecond, pollsAtOnce)))
	web.Register(s.Site, feeds.route("POST /v1/feeds/{name}/pause", web.Operator, "Stop reading a feed; its agent stays listed"), s.change(s.Pause))
	web.Register(s.Site, feeds.route("POST /v1/feeds/{name}/resume", web.Operator, "Read a paused feed again"), s.change(s.Resume))
	web.Register(s.Site, feeds.route("POST /v1/feeds/{name}/reset", web.Operator, "Forget a feed's history, and read it afresh from its URL"), s.change(s.Reset))
	web.Register(s.Site, feeds.route("PUT /v1/feeds/{name}/alias", web.Operator, "Give an agent a second name"), s.alias)
	web.Register(s.Site, feeds.route("DELETE /v1/feeds/{name}", web.Operator, "Unsubscribe, and deregister the agent"),
		func(_ context.Context, in *Named) (Done, error) { return Done{}, s.Remove(in.Name) })
}

func (s routes) add(ctx context.Context, in *struct{ Body resource.Subscription }) (feedhttp.Status, error) {
	id, err := s.Submit(ctx, in.Body, web.CallerOf(ctx).Stranger())
	if err != nil {
		return feedhttp.Status{}, err
	}
	return s.show(ctx, &Named{id})
}

func (s routes) batch(_ context.Context, in *struct{ Body Batch }) (BatchResult, error) {
	added, err := s.Subscribe(in.Body.Feeds)
	return BatchResult{added, len(in.Body.Feeds) - added}, err
}

// find returns a subscription, and its status as the caller may see it.
func (s routes) find(ctx context.Context, name string) (f *store.Feed, status feedhttp.Status, err error) {
	err = s.Log.View(ctx, func(v *store.View) (err error) {
		if f, err = v.Subscribed(name); err == nil {
			status, err = v.Status(f, web.CallerOf(ctx).Operator)
		}
		return err
	})
	return f, status, err
}

func (s routes) show(ctx context.Context, in *Named) (feedhttp.Status, error) {
	_, status, err := s.find(ctx, in.Name)
	return status, err
}

type feedsQuery struct {
	Paging
	State string `query:"state" enum:"new,following,failing,forked,paused,blocked,rotated"`
}

func (s routes) list(ctx context.Context, q *feedsQuery) (page List[feedhttp.Status], err error) {
	after, err := q.after()
	if err != nil {
		return page, err
	}
	err = s.Log.View(ctx, func(v *store.View) error {
		rows, err := v.Feeds(q.State, after, q.Limit+1)
		if err != nil {
			return err
		}
		rows, page.Next = cut(rows, q.Limit, func(f *store.Feed) int64 { return f.N })
		page.Items = make([]feedhttp.Status, len(rows))
		for i := range rows {
			if page.Items[i], err = v.Status(&rows[i], true); err != nil {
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

func (s routes) poll(strangers *web.Limiter) func(context.Context, *Named) (feedhttp.Status, error) {
	return func(ctx context.Context, in *Named) (feedhttp.Status, error) {
		f, status, err := s.find(ctx, in.Name)
		if err == nil && f.Polled() && !web.CallerOf(ctx).Operator {
			err = strangers.Take(f.ID, 1)
		}
		if err != nil {
			return status, err
		}
		return status, s.Poll(f)
	}
}

func (s routes) change(apply func(name string) error) func(context.Context, *Named) (feedhttp.Status, error) {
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

func (s routes) alias(ctx context.Context, in *struct {
	Named
	Body Alias
},
) (feedhttp.Status, error) {
	return s.change(func(id string) error { return s.SetAlias(id, in.Body.Alias) })(ctx, &in.Named)
}
