// Package api is the JSON API under /v1, with health and metrics. Its exported
// types are the bodies that the command line reads.
package api

import (
	"net/http"
	"strconv"

	"verifeed/feed/feedhttp"
)

// A List is one page of a longer answer.
type List[T any] struct {
	Items []T    `json:"items"`
	Total int64  `json:"total" doc:"How many there are on all pages"`
	Next  string `json:"next" doc:"The cursor of the next page; empty on the last"`
}

// Paging is the parameters of every list.
type Paging struct {
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next of the page before"`
}

// after returns the row after which the page starts.
func (p Paging) after() (int64, error) {
	n, err := strconv.ParseInt("0"+p.Cursor, 10, 64)
	if err != nil {
		return 0, feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "cursor must be the next of an earlier page.")
	}
	return n, nil
}

// cursorAfter returns the cursor that goes on after a row, or "" for row 0.
func cursorAfter(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// cut takes the rows of a query for one more than a page holds, and returns the page and its next.
func cut[T any](rows []T, limit int, row func(*T) int64) ([]T, string) {
	if len(rows) <= limit {
		return rows, ""
	}
	return rows[:limit], cursorAfter(row(&rows[limit-1]))
}

// Named is the parameter of a route about one agent or its feed.
type Named struct {
	Name string `path:"name" doc:"A DID, short name, alias or URN"`
}

// Done is the answer to a change that has nothing to report.
type Done struct{}
