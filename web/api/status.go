package api

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
	"verifeed/web"
)

// A Summary is how the registry stands.
type Summary struct {
	FeedID          string            `json:"feed_id" doc:"The DID that signs the log"`
	Head            jsontext.Value    `json:"head" nullable:"true" doc:"The log's signed head; null if it is empty"`
	Agents          int64             `json:"agents"`
	Feeds           int64             `json:"feeds"`
	FeedsByState    map[string]int64  `json:"feeds_by_state"`
	EntriesVerified int64             `json:"entries_verified" doc:"Agents' entries committed"`
	Backlog         map[string]int64  `json:"backlog" doc:"What waits for each stage"`
	Mirror          *mirror.Staleness `json:"mirror,omitzero" doc:"How stale a mirror is; a registry leaves it out"`
	Problem         *feedhttp.Trouble `json:"problem,omitzero" doc:"Why the registry is not ready"`
}

// Health is what only the running process knows.
type Health struct {
	// Ready returns why the registry cannot do its work, or nil. Anyone may read a [*feedhttp.Problem] in it.
	Ready func() error
	// Backlogs add what waits for each stage, by name.
	Backlogs []func(ctx context.Context, backlog map[string]int64)
	// Mirror is set on a mirror.
	Mirror func() *mirror.Staleness
}

func (s routes) mountStatus() {
	web.Register(s.Site, operation.route("GET /v1/status", web.Public, "The log's head, counts and backlogs"),
		func(ctx context.Context, _ *struct{}) (Summary, error) { return s.health.Summary(ctx, s.Log) })
	web.Register(s.Site, operation.route("GET /healthz", web.Public, "200 while the process runs"),
		func(context.Context, *struct{}) (Done, error) { return Done{}, nil })
	web.Register(s.Site, operation.route("GET /readyz", web.Public, "200 while the registry can commit, else 503"),
		func(context.Context, *struct{}) (Done, error) { return Done{}, store.Refusal(s.health.Ready()) })
}

// Summary returns how the registry stands, for the caller of a context.
func (h *Health) Summary(ctx context.Context, log *changelog.Log) (status Summary, err error) {
	count := func(v *store.View) error {
		keys, err := v.Keys()
		if err != nil {
			return err
		}
		key := keys[len(keys)-1]
		if status.FeedID = key.FeedID; key.Head != nil {
			status.Head = key.Head.AppendJSON(nil)
		}
		totals, err := v.Totals()
		if err == nil {
			status.Agents, status.EntriesVerified = totals.Agents, totals.EntriesVerified
			status.FeedsByState, err = v.CountFeeds()
		}
		return err
	}
	if h.Mirror != nil {
		status.Mirror = h.Mirror()
	}
	// A mirror shows nothing of its first copy until that reaches a head.
	if key := log.Key(); h.Mirror != nil && key.Head == nil {
		status.FeedID = key.FeedID
	} else {
		err = log.View(ctx, count)
	}
	for _, n := range status.FeedsByState {
		status.Feeds += n
	}
	status.Backlog = map[string]int64{}
	for _, add := range h.Backlogs {
		add(ctx, status.Backlog)
	}
	status.Problem = h.Trouble(ctx)
	return status, err
}

// Trouble returns why the registry is not ready, for the caller of a context, or nil.
func (h *Health) Trouble(ctx context.Context) *feedhttp.Trouble {
	cause := h.Ready()
	problem, ok := errors.AsType[*feedhttp.Problem](store.Refusal(cause))
	if !ok {
		return nil
	}
	trouble := &feedhttp.Trouble{Code: problem.Code, Message: problem.Detail}
	if web.CallerOf(ctx).Operator && !errors.Is(cause, problem) {
		trouble.Detail = cause.Error()
	}
	return trouble
}
