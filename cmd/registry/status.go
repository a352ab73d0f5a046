package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"verifeed/feed"
	"verifeed/web/api"
)

type statusCmd struct{ reportFlags }

func (c *statusCmd) Run(ctx context.Context) error {
	status, err := call[api.Summary](ctx, &c.serverFlags, http.MethodGet, "/v1/status", nil)
	if err != nil {
		return err
	}
	return failUnless(status.Problem == nil, c.print(status, func() error { return printSummary(status) }))
}

func printSummary(status api.Summary) error {
	head := "none yet"
	if h, err := feed.ParseHead(status.Head); err == nil {
		head = fmt.Sprintf("entry %d, %s", h.Seq, h.Hash)
	}
	rows := [][]string{{"log", status.FeedID}, {"head", head}, {"agents", fmt.Sprint(status.Agents)}}
	if status.Mirror != nil {
		rows = append(rows, []string{"mirror", status.Mirror.String()})
	} else {
		rows = append(rows, []string{"feeds", cmp.Or(counts(status.FeedsByState), "0")}, []string{"entries verified", fmt.Sprint(status.EntriesVerified)})
	}
	rows = append(rows, []string{"backlog", cmp.Or(counts(status.Backlog), "none")})
	return printFields(append(rows, problemRows(status.Problem)...))
}

// counts lists those that are not zero.
func counts(byName map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if byName[name] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", byName[name], name))
		}
	}
	return strings.Join(parts, ", ")
}
