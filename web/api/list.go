package api

import (
	"net/http"
	"slices"
	"strconv"

	"verifeed/feed/feedhttp"
)

// A List is one page of a longer answer.
type List[T any] struct {
	Items []T    `json:"items"`
	Total int64  `json:"total" doc:"How many there are on all pages"`
	Next  string `json:"next" doc:"The cursor of the next page; empty on the last"`
}

// MaxLimit is the largest Limit of [Paging].
const MaxLimit = 1000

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

// cut takes the rows of a query for one more than a page holds, and returns the page and its next.
func cut[T any](rows []T, limit int, row func(*T) int64) ([]T, string) {
	if len(rows) <= limit {
		return rows, ""
	}
	return rows[:limit], strconv.FormatInt(row(&rows[limit-1]), 10)
}

// pageOf returns a page of a list that is held whole, in the order of its rows.
func pageOf[T any](all []T, q *Paging, row func(*T) int64) (List[T], error) {
	after, err := q.after()
	page := List[T]{Total: int64(len(all))}
	page.Items, page.Next = cut(slices.DeleteFunc(all, func(item T) bool { return row(&item) <= after }), q.Limit, row)
	return page, err
}
