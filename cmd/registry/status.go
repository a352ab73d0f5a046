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
	status, err := report(ctx, &c.reportFlags, http.MethodGet, "/v1/status", nil, printSummary)
	return failUnless(status.Problem == nil, err)
}

func printSummary(status api.Summary) error {
	head := "none: the log is empty"
	if h, err := feed.ParseHead(status.Head); err == nil {
		head = fmt.Sprintf("entry %d, %s", h.Seq, h.Hash)
	}
	rows := [][]string{
		{"log", status.FeedID},
		{"head", head},
		{"agents", fmt.Sprint(status.Agents)},
		{"feeds", cmp.Or(counts(status.FeedsByState), "0")},
		{"entries verified", fmt.Sprint(status.EntriesVerified)},
		{"backlog", cmp.Or(counts(status.Backlog), "none")},
	}
	if status.Mirror != nil {
		rows = append(rows, []string{"mirror", status.Mirror.String()})
	}
	if status.Problem != nil {
		rows = append(rows, []string{"problem", status.Problem.Message}, []string{"cause", status.Problem.Detail})
	}
	return printFields(rows)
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
