package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/feed/issuer"
	"verifeed/profiles/capability/kit"
	"verifeed/web"
)

type agentServeCmd struct {
	Listen string `default:"127.0.0.1:8081" placeholder:"ADDR" help:"The address to listen on (${default})."`
}

func (c *agentServeCmd) Run(ctx context.Context, parent *agentCmd) error {
	return parent.read(func(log *issuer.Log) error {
		listener, err := net.Listen("tcp", c.Listen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		server := &http.Server{
			Handler:           issuer.Handler{Dir: parent.Dir, OnError: func(err error) { notef("%v", err) }},
			BaseContext:       func(net.Listener) context.Context { return ctx }, // so that a signal ends long polls
			ReadHeaderTimeout: 10 * time.Second,
			IdleTimeout:       2 * time.Minute,
		}
		notef("listening on http://%s", listener.Addr())
		notef("The feed of %s is at http://%s/feed", log.ID(), listener.Addr())
		return web.Run(ctx, server, listener)
	})
}

type agentExportCmd struct {
	Out string `arg:"" help:"The folder for feed and documents/."`
}

func (c *agentExportCmd) Run(parent *agentCmd) error {
	log, err := kit.Export(parent.Dir, c.Out)
	if err != nil {
		return adviseAgent(err)
	}
	notef("Exported through entry %d. Upload all of %s, the documents first.", log.Tip().Seq, c.Out)
	return nil
}

// agentRegistry is the registry that a command talks to.
type agentRegistry struct {
	URL   string `arg:"" help:"The registry's base URL."`
	Token string `help:"The operator's token, which a registry that is not open wants for a new feed."`
}

func (r agentRegistry) connect() (issuer.Registry, error) {
	base, err := feedhttp.BaseURL(r.URL)
	if err != nil {
		return issuer.Registry{}, usageError{err}
	}
	return issuer.Registry{Client: commandClient(r.Token), URL: base, Notef: notef}, nil
}

type agentPushCmd struct {
	agentRegistry
	jsonFlag
}

func (c *agentPushCmd) Run(ctx context.Context, parent *agentCmd) error {
	registry, err := c.connect()
	if err != nil {
		return err
	}
	return parent.read(func(log *issuer.Log) error {
		pushed, err := registry.Push(ctx, log)
		if err != nil {
			return err
		}
		if c.JSON {
			err = printJSON(pushed)
		} else {
			printf("entries pushed: %d, documents uploaded: %d; the registry holds entry %d", pushed.Entries, pushed.Documents, log.Tip().Seq)
		}
		for _, skip := range pushed.Skips {
			notef("entry %d was skipped: %s", skip.Seq, skip.Cause)
		}
		switch {
		case pushed.Skipped > 0:
			return fmt.Errorf("the registry skipped %d of the entries; announce what they meant again", pushed.Skipped)
		case len(pushed.Lost) > 0:
			return fmt.Errorf("the registry lacks %d documents that %s lacks too, such as %s; sync or announce again, which writes them, and push",
				len(pushed.Lost), parent.Dir, pushed.Lost[0])
		}
		return err
	})
}

type agentStatusCmd struct {
	agentRegistry
	jsonFlag
}

// An agentStanding is a registry's status of a feed, beside what the agent holds.
type agentStanding struct {
	feedhttp.Status
	LocalSeq int64 `json:"local_seq"`
	Listed   bool  `json:"listed"`
}

func (c *agentStatusCmd) Run(ctx context.Context, parent *agentCmd) error {
	registry, err := c.connect()
	if err != nil {
		return err
	}
	return parent.read(func(log *issuer.Log) error {
		status, err := registry.Status(ctx, log.ID())
		if err != nil {
			return err
		}
		if status == nil {
			return fmt.Errorf("the registry does not follow %s; run `registry agent push`, or give its operator the feed's URL", log.ID())
		}
		err = registry.Client.Call(ctx, http.MethodGet, feedhttp.Route(c.URL, "/v1/agents/"+log.ID()), nil, nil)
		if code := feedhttp.StatusOf(err); err != nil && code != http.StatusNotFound && code != http.StatusGone {
			return err
		}
		standing := agentStanding{*status, log.Tip().Seq, err == nil}
		if err := c.print(standing, func() error { return printFields(standing.rows()) }); err != nil {
			return err
		}
		if status.State != "new" && status.State != "following" {
			return fmt.Errorf("the registry is not taking the feed's entries: its state is %s", status.State)
		}
		return log.CheckStatus(*status)
	})
}

func (s agentStanding) rows() [][]string {
	return slices.Insert(statusRows(s.Status), 2,
		[]string{"listed", map[bool]string{true: "yes", false: "no"}[s.Listed]},
		[]string{"last entry", fmt.Sprintf("%s there, %d here", seqText(s.Seq), s.LocalSeq)})
}
