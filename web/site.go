// Package web is what all of the registry's HTTP routes share: the server, who
// is calling and what they may do, errors, and the OpenAPI description. Each
// subpackage mounts one family of routes on a [Site].
package web

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/directory"
)

// A Config is a site's settings.
type Config struct {
	Log            *changelog.Log
	Directory      *directory.Directory
	PublicURL      string // with no slash at the end
	Token          string // the operator's; with "" nobody is the operator
	Open           bool   // strangers may add feeds and webhooks
	TrustedProxies []netip.Prefix
	RateLimit      int // changes a second that one stranger may ask for
	Version        string
	Logger         *slog.Logger
}

// A Site is the handler of every route.
type Site struct {
	Config
	// Mux takes routes that are no part of the API's description.
	Mux *http.ServeMux
	// API holds that description.
	API huma.API
	// Closing is closed when the server begins to shut down.
	Closing chan struct{}
	// Stamp, if set, adds to the header of every answer.
	Stamp func(http.Header)

	strangers *Limiter
	outflow   outflow
}

// NewSite returns a site that serves only its own description.
func NewSite(config Config) *Site {
	s := &Site{Config: config, Mux: http.NewServeMux(), Closing: make(chan struct{})}
	s.strangers = NewLimiter(float64(config.RateLimit), burstSeconds*config.RateLimit+Costly)
	s.API, s.outflow.clients = newAPI(s), map[string]*share{}
	return s
}

// ServeHTTP notes who is calling, and routes the request.
func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	// No answer to another origin depends on a cookie, so any page may read them.
	header.Set("Access-Control-Allow-Origin", "*")
	if s.Stamp != nil {
		s.Stamp(header)
	}
	if r.Method == http.MethodOptions {
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", "Content-Type, Last-Event-ID, Mcp-Protocol-Version, Mcp-Method, Mcp-Name")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// A parameter that cannot be decoded would otherwise pass for one left out.
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		feedhttp.WriteError(w, feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "The query cannot be decoded; percent-encode each %% and ; in it."))
		return
	}
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	caller := Caller{Operator: s.IsToken(token), Address: s.clientAddress(r)}
	counted := &answer{ResponseWriter: w, outflow: &s.outflow, client: caller.Stranger()}
	s.Mux.ServeHTTP(counted, r.WithContext(WithCaller(r.Context(), caller)))
	counted.end()
}
