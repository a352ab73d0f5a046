package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
)

// A feedRow is a line of the file that `feeds import` reads.
type feedRow struct {
	resource.Subscription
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
