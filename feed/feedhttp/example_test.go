package feedhttp_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
)

func ExampleFollower() {
	publisher := feedtest.New("example")
	publisher.Append(map[string]string{"type": "greeting"})
	server := httptest.NewServer(publisher)
	defer server.Close()

	follower := feedhttp.Follower{URL: server.URL + "/feed", Once: true}
	err := follower.Follow(context.Background(), feedhttp.Start(publisher.ID()), func(run feedhttp.Run) error {
		for _, e := range run.Entries {
			fmt.Println(e.Seq, e.Type)
		}
		return nil // having stored run.Place, from which to resume
	})
	fmt.Println(err)
	// Output:
	// 0 greeting
	// <nil>
}

func ExampleClient_Pull() {
	agent := feedtest.New("an agent")
	for range 3 {
		agent.Append(map[string]string{"type": "note"})
	}
	server := httptest.NewServer(agent)
	defer server.Close()

	for cursor := (feed.Cursor{FeedID: agent.ID()}); cursor.Reached == nil; {
		page, err := feedhttp.Client{}.Pull(context.Background(), server.URL+"/feed", feedhttp.Query{Since: cursor.At.Since()})
		if err == nil {
			cursor, err = cursor.Verify(page)
		}
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println("verified up to", cursor.At.Seq)
	}
	// Output: verified up to 2
}

func ExampleServer() {
	log := feedtest.New("an agent")
	log.Append(map[string]string{"type": "note"})
	log.Append(map[string]string{"type": "note"})
	server := httptest.NewServer(&feedhttp.Server{Page: func(_ context.Context, since int64, limit int) (feedhttp.Served, error) {
		page := log.Page(since, limit)
		data, err := page.MarshalJSON()
		return feedhttp.Served{JSON: data, Last: since + int64(len(page.Entries))}, err
	}})
	defer server.Close()

	page, err := feedhttp.Client{}.Pull(context.Background(), server.URL, feedhttp.Query{Since: feed.NoSeq, Limit: 1})
	fmt.Println(page.Version, len(page.Entries), page.Head.Seq, err)
	// Output: feed-page/0.2 1 1 <nil>
}
