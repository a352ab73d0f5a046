package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/sync/errgroup"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

type feedsImportCmd struct {
	File string `arg:"" help:"A feed to a line, or - for standard input: its URL, its DID or both, then optionally an endpoint, between commas or spaces. A CSV header may name the columns url, feed_id and endpoint."`
	reportFlags
}

const (
	maxFeedList = 256 << 20
	// importsAtOnce bounds the feeds that are asked for their DID at one time.
	importsAtOnce = 16
)

func (c *feedsImportCmd) Run(ctx context.Context) error {
	text, err := readText(c.File, maxFeedList)
	if err != nil {
		return err
	}
	rows, ignored, err := readFeedList(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was imported", c.File, err)
	}
	for _, name := range ignored {
		notef("%s: the column %q is not url, feed_id or endpoint, and is ignored", c.File, name)
	}
	var result imported
	if err := c.subscribe(ctx, rows, &result); err != nil {
		return fmt.Errorf("%w; %d feeds were imported, and importing again is safe", err, result.Subscribed)
	}
	return failUnless(result.Failed == 0, c.print(result, func() error {
		printf("subscribed: %d; failed: %d", result.Subscribed, result.Failed)
		return nil
	}))
}

type imported struct {
	Subscribed int `json:"subscribed"`
	Failed     int `json:"failed"`
}

// subscribe adds in batches the feeds whose DID is given, and then the others.
func (c *feedsImportCmd) subscribe(ctx context.Context, rows []feedRow, result *imported) error {
	bar := newProgress(int64(len(rows)))
	defer bar.Finish()
	var (
		named   []resource.Subscription
		unnamed []feedRow
	)
	for _, row := range rows {
		if row.FeedID != "" {
			named = append(named, row.Subscription)
		} else {
			unnamed = append(unnamed, row)
		}
	}
	for batch := range slices.Chunk(named, api.MaxBatch) {
		if _, err := call[api.BatchResult](ctx, &c.serverFlags, http.MethodPost, "/v1/feeds/batch", api.Batch{Feeds: batch}); err != nil {
			return err
		}
		result.Subscribed += len(batch)
		bar.Add(len(batch))
	}
	return c.addEach(ctx, unnamed, result, bar)
}

// addEach adds feeds that must be asked for their DID, and reports those that the registry refuses.
func (c *feedsImportCmd) addEach(ctx context.Context, rows []feedRow, result *imported, bar *pb.ProgressBar) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(importsAtOnce)
	for _, row := range rows {
		group.Go(func() error {
			_, err := call[feedhttp.Status](ctx, &c.serverFlags, http.MethodPost, "/v1/feeds", row.Subscription)
			mu.Lock()
			defer mu.Unlock()
			bar.Increment()
			switch refusal, refused := errors.AsType[*feedhttp.Problem](err); {
			case err == nil:
				result.Subscribed++
			case refused && refusal.Status != http.StatusUnauthorized:
				result.Failed++
				notef("%s: line %d: %v", c.File, row.line, err)
			default:
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
