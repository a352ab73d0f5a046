package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
	"verifeed/web/api"
)

func scriptStream(ts *testscript.TestScript, args []string) {
	file := openScriptLog(ts, args[1])
	ctx, cancel := context.WithCancel(context.Background())
	ts.Defer(cancel)
	resp, err := feedhttp.Client{}.Do(ctx, http.MethodGet, args[0], nil, nil)
	ts.Check(err)
	go func() {
		defer resp.Body.Close()
		lines := bufio.NewScanner(resp.Body)
		for lines.Buffer(nil, feed.MaxPageSize); lines.Scan(); {
			if page, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				fmt.Fprintln(file, page)
			}
		}
	}()
}

func scriptPages(ts *testscript.TestScript, args []string) {
	cursor := feed.Cursor{FeedID: args[1]}
	for line := range strings.Lines(ts.ReadFile(args[0])) {
		page, err := feed.ParsePage([]byte(line))
		ts.Check(err)
		cursor, err = cursor.Verify(page)
		ts.Check(err)
		for _, e := range page.Entries {
			fmt.Fprintf(ts.Stdout(), "%s\n", e.AppendJSON(nil))
			if rotation, err := e.Rotation(); err == nil {
				cursor = feed.Cursor{FeedID: rotation.SuccessorFeedID, At: cursor.At}
			}
		}
	}
}

func scriptCrowd(ts *testscript.TestScript, args []string) {
	url, operator := args[0], feedhttp.Client{Token: strings.TrimSpace(ts.ReadFile(args[1]))}
	n, err := strconv.Atoi(args[2])
	ts.Check(err)
	var (
		agents []*feedtest.Feed
		batch  api.Batch
	)
	for i := range n {
		agents = append(agents, feedtest.New(fmt.Sprint("crowd ", i)))
		batch.Feeds = append(batch.Feeds, resource.Subscription{FeedID: agents[i].ID()})
	}
	body, err := json.Marshal(batch)
	ts.Check(err)
	ts.Check(operator.Call(context.Background(), http.MethodPost, url+"/v1/feeds/batch", body, nil))
	for round := range 3 {
		var pushes errgroup.Group
		pushes.SetLimit(32)
		for i, agent := range agents {
			since := agent.Tip().Since()
			if round < 2 {
				agent.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: []string{"add", "sub"}[round], Interface: new("a2a"), FactsHash: "sha256:aa"})
			} else if agent.Append(capability.Withdraw("sub", "")); i%4 == 0 {
				agent.Append(capability.Withdraw("add", ""))
			}
			page, err := agent.Page(since, 0).MarshalJSON()
			ts.Check(err)
			pushes.Go(func() error { _, err := operator.Push(context.Background(), url, page); return err })
		}
		ts.Check(pushes.Wait())
	}
}
