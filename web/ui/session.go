package ui

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"verifeed/feed/feedhttp"
	"verifeed/web"
)

const (
	sessionLife = 12 * time.Hour
	maxSessions = 256
	// One address may try a token, or have something checked, so often.
	attemptsPerSecond, attemptsAtOnce = 1, 10
)

// sessions is the browsers that have signed in. A cookie is sent to every port
// of its host, so it holds a random name and never the token.
type sessions struct {
	cookie http.Cookie
	ends   *lru.Cache[[sha256.Size]byte, time.Time] // by the name's hash, so that a look-up's time tells nothing
}

func newSessions(site *web.Site) *sessions {
	ends, _ := lru.New[[sha256.Size]byte, time.Time](maxSessions) // fails only on a size of 0
	return &sessions{ends: ends, cookie: http.Cookie{
		// Registries on one host must not overwrite each other's.
		Name: fmt.Sprintf("verifeed-%.4x", sha256.Sum256([]byte(site.Log.Keys()[0].FeedID))),
		Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
	}}
}

func (s *sessions) key(r *http.Request) (key [sha256.Size]byte) {
	if cookie, err := r.Cookie(s.cookie.Name); err == nil {
		key = sha256.Sum256([]byte(cookie.Value))
	}
	return key
}

func (s *sessions) holds(r *http.Request) bool {
	end, _ := s.ends.Get(s.key(r))
	return time.Now().Before(end)
}

func signInPage() *page { return &page{template: "sign-in", Title: "Sign in"} }

func operatorOnly(answer handler) handler {
	return func(r *http.Request) (*page, error) {
		if !web.CallerOf(r.Context()).Operator {
			return signInPage(), feedhttp.NewProblem(http.StatusUnauthorized, "unauthorized", "That is for the operator. Sign in first.")
		}
		if err := readForm(r); err != nil {
			return nil, err
		}
		return answer(r)
	}
}

// attempt reads a form that anyone may send, within the rate of its sender.
func (p *pages) attempt(r *http.Request) error {
	if address := web.CallerOf(r.Context()).Stranger(); address != "" && p.attempts.Take(address, 1) != nil {
		problem := feedhttp.NewProblem(http.StatusTooManyRequests, "rate_limited", "Your address has sent too many forms; the limit is one a second. Wait a moment, and send it again.")
		problem.RetryAfter = time.Second
		return problem
	}
	return readForm(r)
}

func (p *pages) signIn(r *http.Request) (*page, error) {
	if err := p.attempt(r); err != nil {
		return signInPage(), err
	}
	if !p.site.IsToken(pasted(r, "token")) {
		return signInPage(), feedhttp.NewProblem(http.StatusUnauthorized, "unauthorized", "That is not the operator's token.")
	}
	cookie := p.sessions.cookie
	cookie.Value, cookie.MaxAge = rand.Text(), int(sessionLife.Seconds())
	// Behind a proxy, only the browser knows whether it used TLS.
	cookie.Secure = strings.HasPrefix(cmp.Or(r.Header.Get("Origin"), p.site.PublicURL), "https:")
	p.sessions.ends.Add(sha256.Sum256([]byte(cookie.Value)), time.Now().Add(sessionLife))
	return &page{goTo: "./", cookie: &cookie}, nil
}

func (p *pages) signOut(r *http.Request) (*page, error) {
	p.sessions.ends.Remove(p.sessions.key(r))
	cookie := p.sessions.cookie
	cookie.MaxAge = -1
	return &page{goTo: "./", cookie: &cookie}, nil
}

// pasted returns a field of a form that has been read, less what copying from a file adds.
func pasted(r *http.Request, field string) string {
	return strings.Trim(r.PostForm.Get(field), " \t\r\n\uFEFF")
}
