package store

import (
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// Status returns how a feed stands. What may hold the operator's secrets is
// left out for anyone else.
func (v *View) Status(f *Feed, operator bool) (status feedhttp.Status, err error) {
	status = feedhttp.Status{
		FeedID: f.ID, State: f.State, EntryHash: f.Cursor.At.Hash, CompleteFrom: f.FirstSeq,
		Skipped: f.Skipped, MissingDocuments: f.Missing, Successor: f.Successor, Alias: f.Alias,
	}
	if seq := f.Cursor.At.Since(); seq != feed.NoSeq {
		status.Seq = &seq
	}
	if head := f.Cursor.Newest(); head != nil {
		status.HeadSeq = &head.Seq
	}
	if !f.CheckedAt.IsZero() {
		status.CheckedAt = &f.CheckedAt
	}
	problem := f.Problem
	if problem.Code == "" && f.Hold != nil && (f.Active() || f.State == Paused) {
		problem = f.Hold.trouble()
	}
	if operator {
		status.URL, status.Endpoint = f.URL, f.Endpoint
	} else {
		problem.Detail = ""
	}
	if problem.Code != "" {
		status.Problem = &problem
	}
	if f.Skipped > 0 {
		status.Skips, err = v.Skips(f.N)
	}
	return status, err
}

// FeedState returns the state of a subscription, or "" if there is none, and when it was last checked.
func (v *View) FeedState(id string) (state string, checkedAt time.Time, err error) {
	_, err = v.row(`SELECT state, checked_at FROM feeds WHERE id = ?`, args{id}, &state, millis{&checkedAt})
	return state, checkedAt, err
}
