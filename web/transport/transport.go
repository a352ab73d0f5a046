// Package transport serves signed feeds and their documents as exact bytes: our
// log, and the relay of each agent's own feed.
package transport

import (
	"context"
	"net/http"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
	"verifeed/web"
)

type routes struct{ *web.Site }

// Mount adds the routes to a site, and answers every path that no route has.
func Mount(site *web.Site) {
	s := routes{site}
	log := s.server(site.Log.Page)
	for _, route := range []struct {
		pattern, summary string
		query            map[string]string
		handle           func(http.ResponseWriter, *http.Request) error
	}{
		{"GET /feed", "A page of the log", web.PageQuery, infallible(log.ServeHTTP)},
		{"GET /feed/stream", "The log as server-sent events, a page each", web.PageQuery, infallible(log.ServeStream)},
		{"GET /checkpoint", "The log's latest checkpoint entry", nil, s.checkpoint},
		{"GET /documents/{hex}", "A record, snapshot or agent's document, by its SHA-256", nil, s.document},
		{"POST /documents", "Records in bulk: for a JSON array of up to 1000 digests, a line each, empty if it is not held", nil, s.records},
		{"GET /v1/agents/{name}/feed", "A page of an agent's own feed, relayed", web.PageQuery, s.relay},
		{"GET /v1/agents/{name}/documents/{hex}", "A document that an agent's feed names", nil, s.document},
	} {
		site.Handle(web.Route{Pattern: route.pattern, Tag: "Log", Summary: route.summary, Query: route.query}, route.handle)
	}
	site.Mux.HandleFunc("/", s.byKey)
}

func infallible(handle http.HandlerFunc) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error { handle(w, r); return nil }
}

func (s routes) server(page func(ctx context.Context, since int64, limit int) (feedhttp.Served, error)) *feedhttp.Server {
	return &feedhttp.Server{
		Page: func(ctx context.Context, since int64, limit int) (feedhttp.Served, error) {
			served, err := page(ctx, since, limit)
			return served, s.Problem(ctx, "a page", err)
		},
		Changed: s.Log.Changed, Closing: s.Closing,
	}
}

// byKey serves what one of our keys has signed at /<short name>/feed, with the documents beside it.
func (s routes) byKey(w http.ResponseWriter, r *http.Request) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	for i, key := range s.Log.Keys() {
		switch {
		case name != feed.ShortName(key.FeedID) || r.Method != http.MethodGet:
		case rest == "feed":
			s.server(func(ctx context.Context, since int64, limit int) (feedhttp.Served, error) {
				return s.Log.PageBy(ctx, s.Log.Keys()[i], since, limit)
			}).ServeHTTP(w, r)
			return
		case strings.HasPrefix(rest, "documents/"):
			r.SetPathValue("hex", strings.TrimPrefix(rest, "documents/"))
			if err := s.document(w, r); err != nil {
				feedhttp.WriteError(w, s.Problem(r.Context(), "a document", err))
			}
			return
		}
	}
	feedhttp.WriteError(w, feedhttp.NewProblem(http.StatusNotFound, "no_route", "No route has this method and path; /openapi.json lists them."))
}

func (s routes) checkpoint(w http.ResponseWriter, r *http.Request) error {
	e, err := changelog.Read(r.Context(), s.Log, func(v *store.View) (*feed.Entry, error) {
		totals, err := v.Totals()
		if err != nil {
			return nil, err
		}
		return v.LogEntry(totals.Checkpoint)
	})
	if err != nil {
		return err
	}
	if e == nil {
		return feedhttp.NewProblem(http.StatusNotFound, "no_checkpoint", "The log has no checkpoint yet; read it from the start.")
	}
	w.Header().Set("Cache-Control", "no-cache")
	feedhttp.WriteJSON(w, e.AppendJSON(nil))
	return nil
}

// relay serves an agent's feed. It never waits: an agent's head can move while our log does not.
func (s routes) relay(w http.ResponseWriter, r *http.Request) error {
	q, err := feedhttp.ParseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	page, err := changelog.Read(r.Context(), s.Log, func(v *store.View) (feedhttp.Served, error) {
		f, err := v.Relayed(r.PathValue("name"))
		if err != nil {
			return feedhttp.Served{}, err
		}
		return v.Relay(f, q.Since, q.Limit)
	})
	if err == nil {
		w.Header().Set("Cache-Control", "no-cache")
		feedhttp.WriteJSON(w, page.JSON)
	}
	return err
}
