package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/web/api"
)

// listFlags is embedded by commands that print a list.
type listFlags struct {
	reportFlags
	Limit int `placeholder:"N" help:"Print at most this many (default: all)."`
}

// A list is one page of a route's list, or all of them joined.
type list[T any] struct {
	api.List[T]
	// AsOf, of joined pages, is the first one's: a follower that starts there misses nothing that changed while they were read.
	AsOf jsontext.Value `json:"as_of,omitzero"`
}

// printList prints a list's pages as one, in JSON or with a row for each item.
func printList[T any](ctx context.Context, f *listFlags, path string, query url.Values, empty string, header []string, row func(T) []string) error {
	if f.Limit < 0 {
		return usagef("--limit must not be negative")
	}
	var (
		items []T
		rows  = [][]string{header}
	)
	all, err := readList(ctx, f, path, query, func(page []T) {
		if f.JSON {
			items = append(items, page...)
			return
		}
		for _, item := range page {
			rows = append(rows, row(item))
		}
	})
	switch {
	case err != nil:
		return err
	case f.JSON:
		all.Items = items
		return printJSON(all)
	case len(rows) == 1:
		notef("%s", empty)
		return nil
	}
	return printTable(rows)
}

// readList passes each page's items to take, and returns the rest of the joined list.
// It asks for the next page meanwhile.
func readList[T any](ctx context.Context, f *listFlags, path string, query url.Values, take func([]T)) (all list[T], _ error) {
	var taking sync.WaitGroup
	defer taking.Wait()
	for left := cmp.Or(f.Limit, math.MaxInt); left > 0; {
		query.Set("limit", fmt.Sprint(min(left, api.MaxLimit)))
		page, err := call[list[T]](ctx, &f.serverFlags, http.MethodGet, path+"?"+query.Encode(), nil)
		if err != nil {
			return all, err
		}
		taking.Wait()
		taking.Go(func() { take(page.Items) })
		if all.Total, all.Next = page.Total, page.Next; all.AsOf == nil {
			all.AsOf = page.AsOf
		}
		// A search's page may be empty, and not the last.
		if page.Next == "" || page.Next == query.Get("cursor") {
			break
		}
		query.Set("cursor", page.Next)
		left -= len(page.Items)
	}
	return all, nil
}
