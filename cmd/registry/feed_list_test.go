package main

import (
	"slices"
	"strings"
	"testing"

	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
)

var listedDID = feedtest.New("listed").ID()

func TestFeedListsAsPeopleSaveThem(t *testing.T) {
	want := []resource.Subscription{{URL: "https://a.example/feed", FeedID: listedDID}, {URL: "https://b.example/feed", Endpoint: "https://b.example/a2a"}}
	for _, text := range []string{
		"https://a.example/feed DID\nhttps://b.example/feed https://b.example/a2a",
		"# ours\r\n\r\nDID\thttps://a.example/feed\r\n  https://b.example/feed, https://b.example/a2a \r\n,,\r\n",
		"url did endpoint\nhttps://a.example/feed DID\nhttps://b.example/feed https://b.example/a2a\n",
		"Endpoint,Feed ID,URL,Notes\r,DID,\"https://a.example/feed\",ours\rhttps://b.example/a2a,,https://b.example/feed,\n",
	} {
		rows, _, err := readFeedList(strings.ReplaceAll(text, "DID", listedDID))
		if !slices.EqualFunc(rows, want, func(row feedRow, want resource.Subscription) bool { return row.Subscription == want }) {
			t.Errorf("%q gave %+v, %v", text, rows, err)
		}
	}
	for text, cause := range map[string]string{
		"":                                    "names no feed",
		"url;did\nhttps://a.example/feed;DID": "semicolons",
		"https://a.example/feed;DID":          "semicolons",
		"DID DID":                             "more than one feed",
		"\n\nDIDx":                            "line 3",
	} {
		if _, _, err := readFeedList(strings.ReplaceAll(text, "DID", listedDID)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %q", text, err, cause)
		}
	}
}

func FuzzFeedList(f *testing.F) {
	f.Add("URL,did\n\"https://a.example/\"," + listedDID)
	f.Add("# c\nhttp://a/ " + listedDID + " http://b/")
	f.Fuzz(func(t *testing.T, text string) {
		rows, _, _ := readFeedList(text)
		for _, row := range rows {
			if row.URL+row.FeedID == "" || row.line < 1 || row.line > len(text) {
				t.Errorf("got %+v", row)
			}
		}
	})
}
