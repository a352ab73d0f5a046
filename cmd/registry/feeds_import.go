package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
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
	var named []feedhttp.Subscription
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
	if err == nil && result.Failed > 0 {
		return errReported
	}
	return err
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

type feedRow struct {
	feedhttp.Subscription
	line int
}

// readFeedList reads a whole list, so that a mistake on any line imports
// nothing. It also returns the header's names that it does not know.
func readFeedList(text string) (rows []feedRow, ignored []string, err error) {
	r := csv.NewReader(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)))
	r.Comment, r.FieldsPerRecord, r.TrimLeadingSpace = '#', -1, true
	var header []string
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) && len(rows) == 0 {
			return nil, nil, errors.New("it names no feed")
		} else if errors.Is(err, io.EOF) {
			return rows, ignored, nil
		} else if err != nil {
			return nil, nil, err
		}
		words := strings.Fields(strings.Join(cells, " "))
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		row := feedRow{}
		row.line, _ = r.FieldPos(0)
		switch {
		case header != nil:
			err = row.fillColumns(header, cells)
		case rows == nil && slices.ContainsFunc(words, func(name string) bool { return row.column(name) != nil }):
			if len(cells) > 1 {
				header = cells
				ignored = slices.DeleteFunc(slices.Clone(cells), func(name string) bool { return name == "" || row.column(name) != nil })
			}
			continue
		default:
			err = row.fillWords(words)
		}
		if err == nil {
			err = row.check()
		}
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", row.line, err)
		}
		rows = append(rows, row)
	}
}

// column returns the field that a header names, or nil.
func (row *feedRow) column(name string) *string {
	switch strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(strings.TrimSpace(name))) {
	case "url", "feedurl":
		return &row.URL
	case "feedid", "id", "did":
		return &row.FeedID
	case "endpoint":
		return &row.Endpoint
	}
	return nil
}

func (row *feedRow) fillColumns(header, cells []string) error {
	for i, cell := range cells {
		switch cell = strings.TrimSpace(cell); {
		case cell == "":
		case i >= len(header):
			return errors.New("it has more columns than the header; put a URL that holds a comma in double quotes")
		case row.column(header[i]) != nil:
			*row.column(header[i]) = cell
		}
	}
	return nil
}

func (row *feedRow) fillWords(words []string) error {
	for _, word := range words {
		field := &row.URL
		if strings.HasPrefix(word, "did:") {
			field = &row.FeedID
		} else if row.URL != "" {
			field = &row.Endpoint
		}
		if *field != "" {
			return errors.New("it names more than one feed; put each on a line of its own")
		}
		*field = word
	}
	return nil
}

func (row *feedRow) check() error {
	const semicolons = "if the columns are separated by semicolons, save the file with commas"
	if _, err := feedhttp.ParseURL(row.URL); err != nil && (row.URL != "" || row.FeedID == "") || strings.Contains(row.URL, ";did:") || strings.HasSuffix(row.URL, ";") {
		return fmt.Errorf("%.80q is not a feed's http or https URL; %s", row.URL, semicolons)
	}
	if _, err := feed.PublicKey(row.FeedID); err != nil && row.FeedID != "" {
		return fmt.Errorf("%.80q is not a feed's DID, which is did:key:z6Mk and 44 more characters; %s", row.FeedID, semicolons)
	}
	if row.Endpoint != "" && !capability.IsEndpoint(row.Endpoint) {
		return fmt.Errorf("the endpoint %.80q is not an http or https URL", row.Endpoint)
	}
	return nil
}
