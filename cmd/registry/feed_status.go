package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"verifeed/feed/feedhttp"
)

func printStatus(s feedhttp.Status) error { return printFields(statusRows(s)) }

// statusRows says how a registry sees a feed.
func statusRows(s feedhttp.Status) [][]string {
	verified := "nothing yet"
	if s.Seq != nil {
		verified = fmt.Sprintf("through entry %d", *s.Seq)
	}
	if s.CompleteFrom > 0 {
		verified += fmt.Sprintf(", from entry %d on", s.CompleteFrom)
	}
	if s.Seq != nil && s.HeadSeq != nil && *s.HeadSeq > *s.Seq {
		verified += fmt.Sprintf("; its head is at %d", *s.HeadSeq)
	}
	rows := [][]string{
		{"feed", s.FeedID},
		{"state", s.State},
		{"verified", verified},
		{"checked", ago(s.CheckedAt)},
		{"url", s.URL},
		{"endpoint", s.Endpoint},
		{"alias", s.Alias},
		{"successor", s.Successor},
		{"missing documents", strconv.Itoa(s.MissingDocuments)},
		{"skipped entries", strconv.FormatInt(s.Skipped, 10)},
	}
	for _, skip := range s.Skips {
		rows = append(rows, []string{fmt.Sprintf("  entry %d", skip.Seq), skip.Cause})
	}
	return append(rows, problemRows(s.Problem)...)
}

func problemRows(p *feedhttp.Trouble) [][]string {
	if p == nil {
		return nil
	}
	return [][]string{{"problem", p.Code + ": " + p.Message}, {"cause", p.Detail}}
}

func problemCode(p *feedhttp.Trouble) string { return cmp.Or(p, &feedhttp.Trouble{Code: "-"}).Code }

func seqText(seq *int64) string {
	if seq == nil {
		return "-"
	}
	return strconv.FormatInt(*seq, 10)
}

func ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return max(time.Since(*t), 0).Round(time.Second).String() + " ago"
}
