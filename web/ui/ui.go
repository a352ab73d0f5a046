// Package ui is the registry's pages: HTML rendered on the server, with one
// stylesheet and one optional script. Reads are public, and the operator signs
// in with the token.
package ui

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
	"verifeed/web"
	"verifeed/web/api"
)

const (
	// policy lets a page load only our own files, and run nothing that is written in it.
	policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
	// maxForm is the limit on a form's body. Percent-encoding can triple what is pasted.
	maxForm = 3*maxPaste + 4<<10
)

// Pages is the pages of one site.
type Pages struct {
	site     *web.Site
	health   *api.Health
	controls *api.Controls // nil on a mirror
	sections []section
	sessions *sessions
	origins  http.CrossOriginProtection
	attempts *web.Limiter  // strangers' sign-ins and checks
	checking chan struct{} // held during a check, so that only one runs at a time
}

// Mount adds the public pages, which are all that a mirror has.
func Mount(site *web.Site, health *api.Health) *Pages {
	p := &Pages{site: site, health: health, attempts: web.NewLimiter(attemptsPerSecond, attemptsAtOnce), checking: make(chan struct{}, 1)}
	p.handle("GET /{$}", p.overview)
	p.handle("GET /ui/{$}", func(*http.Request) (*page, error) { return &page{goTo: "./"}, nil })
	p.handle("GET /ui/agents", p.agents)
	p.handle("GET /ui/agents/{name}", p.agent)
	p.handle("GET /ui/agents/{name}/entries/{seq}", p.agentEntry)
	p.handle("GET /ui/log", p.log)
	p.handle("GET /ui/log/{seq}", p.entry)
	p.handle("GET /ui/forks/{name}", p.fork)
	p.handle("GET /ui/verify", p.verifyForm)
	p.handle("POST /ui/verify", p.verify)
	p.handle("GET /ui/api", p.reference)
	p.handle("GET /ui/", func(*http.Request) (*page, error) { return nil, notFound("There is no such page.") })
	site.Mux.HandleFunc("GET /ui/static/{file}", serveStatic)
	site.Mux.HandleFunc("GET /ui/forks/{name}/evidence.json", p.downloadEvidence)
	return p
}

// Operate adds the operator's pages. Call it before the site serves.
func (p *Pages) Operate(controls api.Controls) {
	p.controls, p.sessions = &controls, newSessions(p.site)
	p.handle("GET /ui/sign-in", func(*http.Request) (*page, error) { return signInPage(), nil })
	p.handle("POST /ui/sign-in", p.signIn)
	p.handle("POST /ui/sign-out", p.signOut)
	p.handle("GET /ui/feeds", operatorOnly(p.feeds))
	p.handle("POST /ui/feeds", operatorOnly(p.addFeed))
	p.handle("GET /ui/feeds/{name}/{action}", operatorOnly(p.confirm))
	p.handle("POST /ui/feeds/{name}/{action}", operatorOnly(p.act))
	// The API takes no cookie, so the operator's pages link to its lists here.
	p.site.Mux.HandleFunc("GET /ui/v1/{list}", func(w http.ResponseWriter, r *http.Request) {
		http.StripPrefix("/ui", p.site.Mux).ServeHTTP(w, p.recognise(w, r))
	})
}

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

func (p *Pages) handle(pattern string, answer handler) {
	p.site.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		r = p.recognise(w, r)
		var shown *page
		err := p.admit(w, r)
		if err == nil {
			shown, err = answer(r)
		}
		p.respond(w, r, shown, err)
	})
}

// recognise lets a session's cookie stand for the token. The answer then
// depends on a cookie, so it is for no other origin and no cache.
func (p *Pages) recognise(w http.ResponseWriter, r *http.Request) *http.Request {
	header := w.Header()
	header.Del("Access-Control-Allow-Origin")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "same-origin")
	caller := web.CallerOf(r.Context())
	caller.Operator = caller.Operator || p.sessions != nil && p.sessions.holds(r)
	return r.WithContext(web.WithCaller(r.Context(), caller))
}

// admit refuses a form from another site, or one that is too large.
func (p *Pages) admit(w http.ResponseWriter, r *http.Request) error {
	if p.origins.Check(r) != nil {
		return feedhttp.NewProblem(http.StatusForbidden, "cross_origin", "The form was sent from another site. Open this registry's own page, and send it from there.")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	return nil
}

// readForm reads a request's form, once the caller is known to be allowed one.
func readForm(r *http.Request) error {
	err := r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	} else if err != nil {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_request", "The form did not arrive whole. Send it again.")
	}
	return nil
}

func (p *Pages) respond(w http.ResponseWriter, r *http.Request, shown *page, err error) {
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

func (p *Pages) operates(r *http.Request) bool {
	return p.controls != nil && web.CallerOf(r.Context()).Operator
}

// copying reports whether this is a mirror whose first copy cannot be read yet.
func (p *Pages) copying() bool {
	return p.health.Mirror != nil && p.site.Log.Key().Head == nil && p.health.Ready() != nil
}

// read returns a page whose data fill reads from one state of the database.
func (p *Pages) read(r *http.Request, shown *page, fill func(*store.View) error) (*page, error) {
	if p.copying() {
		return nil, feedhttp.NewProblem(http.StatusServiceUnavailable, "catching_up", "The mirror shows nothing until its first copy reaches a signed head.")
	}
	if err := p.site.Log.View(r.Context(), fill); err != nil {
		return nil, err
	}
	return shown, nil
}

func notFound(format string, args ...any) error {
	return feedhttp.NewProblem(http.StatusNotFound, "not_found", format, args...)
}

// number reads a seq or an offset. Anything else gives the fallback.
func number(text string, fallback int64) int64 {
	n, err := strconv.ParseUint(text, 10, 53)
	if err != nil {
		return fallback
	}
	return int64(n)
}
