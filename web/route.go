package web

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// huma makes its refusals through a package variable.
func init() {
	huma.DefaultArrayNullable = false
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		code := "bad_request"
		switch status {
		case http.StatusUnprocessableEntity:
			status, code = http.StatusBadRequest, "bad_parameter"
		case http.StatusRequestEntityTooLarge:
			code = "too_large"
		}
		details := []string{message}
		for _, cause := range causes[:min(len(causes), 3)] {
			// The value itself may be large, or a secret.
			if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				details = append(details, detail.Location+": "+detail.Message)
			}
		}
		return feedhttp.NewProblem(status, code, "%.500s. /openapi.json says what each route takes.", strings.Join(details, "; "))
	}
}

func newAPI(s *Site) huma.API {
	config := huma.DefaultConfig("VeriFeed Registry", s.Version)
	// Its own pages load from a CDN, and its hook adds a $schema to every body.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Servers = []*huma.Server{{URL: s.PublicURL}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"operator": {Type: "http", Scheme: "bearer"}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[jsontext.Value](), reflect.TypeFor[map[string]any]())
	format := huma.Format{
		Marshal:   func(w io.Writer, v any) error { return Encode(w, v) },
		Unmarshal: func(data []byte, v any) error { return json.Unmarshal(data, v) },
	}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	return humago.New(s.Mux, config)
}

// Encode answers with a value as JSON, in one write, which is what counts it among the bytes in flight.
func Encode(w io.Writer, value any, options ...json.Options) error {
	data, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.JoinOptions(options...))
	if err == nil {
		_, _ = w.Write(data) // fails only if the client has gone, or has been refused
	}
	return err
}

// A Route is one operation of the API.
type Route struct {
	Pattern string // as for [http.ServeMux], with its method
	Access  Access
	Tag     string // the group in which it is described
	Summary string
	// MaxBody replaces the limit of 1 MiB on a request's body, for [Register].
	MaxBody int64
	// Query describes the parameters of a route given to [Site.Handle], by name.
	Query map[string]string
}

// PageQuery is the Query of a route that serves pages of a feed.
var PageQuery = map[string]string{
	"since": "The last seq held; leave it out to start at the first entry",
	"limit": "Entries at most, from 1 to 10000; 1000 by default",
	"wait":  "How long to wait for news, such as 30s; 60s at most",
}

func (r Route) operation() huma.Operation {
	method, path, _ := strings.Cut(r.Pattern, " ")
	op := huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, struct{}{}), Method: method, Path: path,
		Tags: []string{r.Tag}, Summary: r.Summary, MaxBodyBytes: r.MaxBody, BodyReadTimeout: 30 * time.Second,
	}
	switch r.Access {
	case Open:
		op.Security, op.Description = []map[string][]string{{"operator": {}}, {}}, "Needs the operator's token, unless the registry is open."
	case Operator:
		op.Security = []map[string][]string{{"operator": {}}}
	}
	return op
}

// Register mounts a route whose input huma reads and checks, and whose answer is JSON.
func Register[In, Out any](s *Site, route Route, handle func(context.Context, *In) (Out, error)) {
	type reply struct{ Body Out }
	op := route.operation()
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		if r, w := humago.Unwrap(ctx); s.admitted(w, r, route) {
			next(ctx)
		}
	}}
	huma.Register(s.API, op, func(ctx context.Context, in *In) (*reply, error) {
		out, err := handle(ctx, in)
		return &reply{out}, s.Problem(ctx, route.Pattern, err)
	})
}

// Handle mounts a route that reads or writes exact bytes. An error that it
// returns, before it has written, is the answer.
func (s *Site) Handle(route Route, handle func(http.ResponseWriter, *http.Request) error) {
	op := route.operation()
	op.Responses = map[string]*huma.Response{"200": {Description: "OK"}}
	text := &huma.Schema{Type: huma.TypeString}
	for segment := range strings.SplitSeq(op.Path, "/") {
		if name := strings.Trim(segment, "{}"); name != segment {
			op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: text})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(route.Query)) {
		op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "query", Description: route.Query[name], Schema: text})
	}
	s.API.OpenAPI().AddOperation(&op)
	s.Mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
		if !s.admitted(w, r, route) {
			return
		}
		err := checkQuery(r, route)
		if err == nil {
			err = handle(w, r)
		}
		if err != nil {
			feedhttp.WriteError(w, s.Problem(r.Context(), route.Pattern, err))
		}
	})
}

// checkQuery refuses an unknown parameter under /v1, so that nobody takes an ignored filter for a result.
func checkQuery(r *http.Request, route Route) error {
	if r.URL.RawQuery == "" || !strings.HasPrefix(r.URL.Path, "/v1/") {
		return nil
	}
	for name := range r.URL.Query() {
		if route.Query[name] == "" {
			return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "This route takes no parameter %.40q. /openapi.json says what each route takes.", name)
		}
	}
	return nil
}

// PathDigest returns the digest that a route's {hex} names.
func PathDigest(r *http.Request) (string, error) {
	digest, ok := feed.DigestFromHex(r.PathValue("hex"))
	if !ok {
		return "", feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "A document is named by the 64 lower-case hex digits of its SHA-256.")
	}
	return digest, nil
}

// admitted checks a route's access. It also lets any route's {name} be a URN.
func (s *Site) admitted(w http.ResponseWriter, r *http.Request, route Route) bool {
	if name := r.PathValue("name"); name != "" {
		r.SetPathValue("name", s.Directory.LocalName(name))
	}
	err := s.Admit(CallerOf(r.Context()), route.Access)
	if err != nil {
		feedhttp.WriteError(w, err)
	}
	return err == nil
}

// Problem returns what a caller is told of an error: nil, the
// [*feedhttp.Problem] that it holds, or else a 500 whose cause goes to the log.
func (s *Site) Problem(ctx context.Context, route string, err error) error {
	if problem, ok := errors.AsType[*feedhttp.Problem](err); ok {
		return problem
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return feedhttp.NewProblem(http.StatusRequestEntityTooLarge, "too_large", "The body is larger than the limit of %d KiB.", tooLarge.Limit>>10)
	}
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		s.Logger.Error("a request failed", "route", route, "error", err)
	}
	return feedhttp.NewProblem(http.StatusInternalServerError, "internal_error", "The server failed; its log has the cause.")
}
