// Package nanda serves the directory in the shapes that NANDA's clients read:
// the index's call-backs and catalogs, A2A cards, ARD and sm-bridge.
package nanda

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
	"verifeed/web"
)

type routes struct{ *web.Site }

// Mount adds the routes.
func Mount(site *web.Site) {
	s := routes{site}
	s.mountIndex()
	s.mountARD()
	s.mountBridge()
}

// A family is the routes of one kind of client, which has its own shape of error.
type family struct {
	routes
	tag     string
	refusal func(*feedhttp.Problem) any
}

// A handler returns its answer, or nil if it has written it.
type handler func(http.ResponseWriter, *http.Request) (any, error)

func (f family) handle(pattern, summary string, query map[string]string, handle handler) {
	f.Handle(web.Route{Pattern: pattern, Tag: f.tag, Summary: summary, Query: query}, func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-cache")
		answer, err := handle(w, r)
		if problem, ok := errors.AsType[*feedhttp.Problem](f.Problem(r.Context(), pattern, err)); ok {
			w.WriteHeader(problem.Status)
			answer = f.refusal(problem)
		}
		if answer == nil {
			return nil
		}
		return web.Encode(w, answer, json.Deterministic(true))
	})
}

func detail(p *feedhttp.Problem) any { return map[string]string{"detail": p.Detail} }

func badRequest(format string, args ...any) error {
	return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", format, args...)
}

func notFound(format string, args ...any) error {
	return feedhttp.NewProblem(http.StatusNotFound, "unknown_agent", format, args...)
}

// number reads a query's parameter.
func number(r *http.Request, name string, otherwise int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(text, 10, 53)
	if err != nil {
		return 0, badRequest("%s must be a whole number, from 0 and below 2^53.", name)
	}
	return int64(n), nil
}

// resolve returns a listed agent that has its record. These clients know no refusal but 404.
func (s routes) resolve(r *http.Request, name string) (directory.Item, error) {
	item, err := s.Directory.Resolve(r.Context(), name)
	if problem, ok := errors.AsType[*feedhttp.Problem](err); ok && problem.Status == http.StatusGone {
		return item, notFound("%s", problem.Detail)
	}
	if err == nil && item.Record == nil {
		return item, notFound("This mirror does not have the agent's record yet.")
	}
	return item, err
}
