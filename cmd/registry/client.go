package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/node"
	"verifeed/feed/feedhttp"
	"verifeed/internal/egress/guard"
	"verifeed/web/api"
)

// serverFlags is embedded by commands that call a running registry.
type serverFlags struct {
	Server string `placeholder:"URL" help:"The registry (default: the one running on --data)."`
	Token  string `help:"The operator's token (default: the one in --data)."`
	Data   string `default:"data" placeholder:"DIR" help:"The data directory of a registry on this machine (default: data)."`
}

// A server is a running registry's API.
type server struct {
	feedhttp.Client
	url string
}

// commandClient is for the requests of a command that does not wait for news.
func commandClient(token string) feedhttp.Client {
	return feedhttp.Client{HTTP: guard.Client(5 * time.Minute), Token: token}
}

// connect finds the registry. A data directory's token goes only to the registry that runs on it.
func (f *serverFlags) connect() (*server, error) {
	local, err := node.ReadLine(f.Data, node.URLFile)
	named := cmp.Or(f.Server, local)
	base, bad := feedhttp.BaseURL(named)
	s := &server{commandClient(f.Token), base}
	switch {
	case named == "" && err != nil:
		return nil, fmt.Errorf("%w; name the registry with --server", err)
	case named == "":
		return nil, fmt.Errorf("no registry is running on the data directory %q; start one with `registry serve`, or name one with --data or --server", f.Data)
	case bad != nil:
		return nil, usagef("--server: %w", bad)
	case s.Token == "" && s.url == local:
		s.Token, err = node.ReadLine(f.Data, node.TokenFile)
		return s, err
	}
	return s, nil
}

// call sends a body, unless it is nil, and returns the answer.
func call[T any](ctx context.Context, f *serverFlags, method, path string, body any) (answer T, err error) {
	s, err := f.connect()
	if err != nil {
		return answer, err
	}
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return answer, err
		}
	}
	err = s.Call(ctx, method, feedhttp.Route(s.url, path), data, &answer)
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		err = fmt.Errorf("the registry does not answer (%w); check that it is running, or name it with --server", err)
	}
	return answer, err
}

// reportFlags is embedded by commands that print what a running registry answers.
type reportFlags struct {
	serverFlags
	jsonFlag
}

// report calls a route, and prints its answer as JSON or as text.
func report[T any](ctx context.Context, f *reportFlags, method, path string, body any, text func(T) error) error {
	answer, err := call[T](ctx, &f.serverFlags, method, path, body)
	if err != nil {
		return err
	}
	return f.print(answer, func() error { return text(answer) })
}

// remove deletes what a path names, and then prints a line about its name.
func (f *serverFlags) remove(ctx context.Context, path, format, name string) error {
	_, err := call[api.Done](ctx, f, http.MethodDelete, path, nil)
	if err == nil {
		printf(format, name)
	}
	return err
}
