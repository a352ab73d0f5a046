package main

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"verifeed/cmd/registry/internal/node"
)

type demoCmd struct {
	Listen string        `default:"127.0.0.1:8080" help:"Address to listen on."`
	Pace   time.Duration `default:"10s" help:"Time between the scenes."`
}

func (c *demoCmd) Run(ctx context.Context) error {
	if c.Pace < 10*time.Millisecond || c.Pace > time.Hour {
		return usagef("--pace must be from 10ms to 1h")
	}
	dir, err := os.MkdirTemp("", "registry-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config := node.Defaults()
	config.Data, config.Listen, config.PollInterval = filepath.Join(dir, "data"), c.Listen, min(c.Pace, time.Second)
	env := environment()
	env.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})) // the story tells of the rest
	n, err := node.Open(ctx, config, env)
	if err != nil {
		return err
	}
	story := newDemoStory(&serverFlags{Data: config.Data}, n.URL, c.Pace)
	agents := httptest.NewServer(story.feeds)
	defer agents.Close()

	notef("listening on %s", n.URL)
	printf("\nA throwaway registry with sample agents. Ctrl-C stops it and deletes its data.\n")
	printf("  Watch it as the operator  %s/ui/sign-in#token=%s", n.URL, n.Site.Token)
	printf("  Or as anyone              %s/", n.URL)
	printf("  From another terminal     registry feeds list --data %s\n", config.Data)

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return n.Run(running) })
	group.Go(func() error {
		if err := story.tell(running, agents.URL); running.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}
