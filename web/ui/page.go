package ui

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
	"verifeed/web"
)

// A handler answers a request. An error is shown in place of the page or, if there is a page too, above it.
type handler func(*http.Request) (*page, error)

// A page is a handler's answer. Its links are relative to the site's root.
type page struct {
	template string
	Title    string
	Tab      string // the one in the navigation that it belongs to
	JSON     string // where the same data is
	Live     bool   // the script keeps its marked regions fresh
	Data     any

	goTo   string // if set, the answer is a redirect
	cookie *http.Cookie
}

// A frame is a page with what every page shows.
type frame struct {
	*page
	Root, Self       string // from the page to the site's root, and back
	Site             *web.Site
	Key              store.Key
	Operator, Mirror bool
	Unready          *feedhttp.Trouble // what is wrong with the registry
	Staleness        *mirror.Staleness // of a mirror
	Refusal          *feedhttp.Problem // what was wrong with the request
}

// staleAfter is the lag at which a mirror's pages warn, whatever its --max-lag.
const staleAfter = time.Minute

// Stale reports whether this is a mirror that has not been current for some time.
func (f *frame) Stale() bool {
	return f.Staleness != nil && f.Staleness.CurrentAt != nil && time.Since(*f.Staleness.CurrentAt) > staleAfter
}

func (p *pages) respond(w http.ResponseWriter, r *http.Request, shown *page, err error) {
	ctx, status := r.Context(), http.StatusOK
	f := frame{
		// Links are relative, so that the pages work under any prefix that a proxy gives them.
		Root: cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./"), Self: "." + r.URL.RequestURI(),
		page: shown, Site: p.site, Key: p.site.Log.Key(), Operator: p.operates(r), Mirror: p.controls == nil, Unready: p.health.Trouble(ctx),
	}
	if p.health.Mirror != nil {
		f.Staleness = p.health.Mirror()
	}
	if problem, ok := errors.AsType[*feedhttp.Problem](p.site.Problem(ctx, r.Pattern, err)); ok {
		f.Refusal, status = problem, problem.Status
		f.page = cmp.Or(shown, &page{template: "refusal", Title: problem.Title})
		maps.Copy(w.Header(), problem.GetHeaders())
	}
	if f.cookie != nil {
		http.SetCookie(w, f.cookie)
	}
	if f.goTo != "" {
		w.Header().Set("Location", f.Root+f.goTo)
		w.WriteHeader(http.StatusSeeOther)
	} else if err := render(w, status, &f); err != nil {
		feedhttp.WriteError(w, p.site.Problem(ctx, r.Pattern, err))
	}
}
