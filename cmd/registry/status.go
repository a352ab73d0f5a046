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

type statusCmd struct {
	serverFlags
	jsonFlag
}

func (c *statusCmd) Run(ctx context.Context) error {
	status, err := call[api.Summary](ctx, &c.serverFlags, http.MethodGet, "/v1/status", nil)
	if err != nil {
		return err
	}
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
	if c.JSON {
		err = printJSON(status)
	} else {
		err = printFields(rows)
	}
	if status.Problem != nil {
		return cmp.Or(err, errReported)
	}
	return err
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
