// Package ui is the registry's pages: HTML rendered on the server, with one
// stylesheet and one optional script. Reads are public, and the operator signs
// in with the token.
package ui

import (
	"errors"
	"net/http"
	"strconv"

	"verifeed/feed/feedhttp"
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

type pages struct {
	site     *web.Site
	health   *api.Health
	controls *api.Controls // nil on a mirror
	sessions *sessions
	origins  http.CrossOriginProtection
	attempts *web.Limiter  // strangers' sign-ins and checks
	checking chan struct{} // held during a check, so that only one runs at a time
}

// Mount adds the pages: without controls, only the public ones, which are all that a mirror has.
func Mount(site *web.Site, health *api.Health, controls *api.Controls) {
	p := &pages{site: site, health: health, controls: controls, attempts: web.NewLimiter(attemptsPerSecond, attemptsAtOnce), checking: make(chan struct{}, 1)}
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
	if controls != nil {
		p.mountOperator()
	}
}

func (p *pages) mountOperator() {
	p.sessions = newSessions(p.site)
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

func (p *pages) handle(pattern string, answer handler) {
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
func (p *pages) recognise(w http.ResponseWriter, r *http.Request) *http.Request {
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
func (p *pages) admit(w http.ResponseWriter, r *http.Request) error {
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

func (p *pages) operates(r *http.Request) bool {
	return p.controls != nil && web.CallerOf(r.Context()).Operator
}

// copying reports whether this is a mirror whose first copy cannot be read yet.
func (p *pages) copying() bool {
	return p.health.Mirror != nil && p.site.Log.Key().Head == nil && p.health.Ready() != nil
}

// read returns a page whose data fill reads from one state of the database.
func (p *pages) read(r *http.Request, shown *page, fill func(*store.View) error) (*page, error) {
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
