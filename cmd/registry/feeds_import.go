package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

type feedsImportCmd struct {
	File string `arg:"" help:"A feed to a line, or - for standard input: its URL, its DID or both, then optionally an endpoint, between commas or spaces. A CSV header may name the columns url, feed_id and endpoint."`
	serverFlags
	jsonFlag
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
	bar := newProgress(int64(len(rows)))
	var named []resource.Subscription
	rows = slices.DeleteFunc(rows, func(row feedRow) bool {
		if row.FeedID != "" {
			named = append(named, row.Subscription)
		}
		return row.FeedID != ""
	})
	var result struct {
		Subscribed int `json:"subscribed"`
		Failed     int `json:"failed"`
	}
	for batch := range slices.Chunk(named, api.MaxBatch) {
		if _, err := call[api.BatchResult](ctx, &c.serverFlags, http.MethodPost, "/v1/feeds/batch", api.Batch{Feeds: batch}); err != nil {
			bar.Finish()
			return fmt.Errorf("%w; %d feeds were imported, and importing again is safe", err, result.Subscribed)
		}
		result.Subscribed += len(batch)
		bar.Add(len(batch))
	}
	result.Failed, err = c.addEach(ctx, rows, func() { bar.Increment() })
	bar.Finish()
	if result.Subscribed += len(rows) - result.Failed; err == nil && c.JSON {
		err = printJSON(result)
	} else if err == nil {
		printf("subscribed: %d; failed: %d", result.Subscribed, result.Failed)
	}
	return failUnless(result.Failed == 0, err)
}

// addEach adds feeds that must be asked for their DID, and reports those that the registry refuses.
func (c *feedsImportCmd) addEach(ctx context.Context, rows []feedRow, done func()) (int, error) {
	var failed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(importsAtOnce)
	for _, row := range rows {
		group.Go(func() error {
			defer done()
			_, err := call[feedhttp.Status](ctx, &c.serverFlags, http.MethodPost, "/v1/feeds", row.Subscription)
			if refusal, ok := errors.AsType[*feedhttp.Problem](err); !ok || refusal.Status == http.StatusUnauthorized {
				return err
			}
			failed.Add(1)
			notef("%s: line %d: %v", c.File, row.line, err)
			return nil
		})
	}
	err := group.Wait()
	return int(failed.Load()), err
}
