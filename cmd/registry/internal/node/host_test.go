package node_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/bus"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

func TestAHostIsFetchedDuringACommitAndWithinItsLimit(t *testing.T) {
	t.Parallel()
	var (
		asked, atOnce atomic.Int64
		feeds         = map[string]*feedtest.Feed{}
		batch         api.Batch
	)
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if atOnce.Add(1) > 1 {
			t.Error("two feeds were asked for at once")
		}
		page := httptest.NewRecorder()
		feeds[strings.Split(req.URL.Path, "/")[1]].ServeHTTP(page, req)
		asked.Add(1)
		atOnce.Add(-1)
		feedhttp.WriteJSON(w, page.Body.Bytes())
	}))
	t.Cleanup(hub.Close)
	for i := range 40 {
		name := fmt.Sprint("tenant-", i)
		feeds[name] = feedtest.New(name)
		nodetest.Locate(feeds[name], "")
		batch.Feeds = append(batch.Feeds, resource.Subscription{URL: hub.URL + "/" + name + "/feed", FeedID: feeds[name].ID()})
	}
	stuck := make(chan struct{})
	r := nodetest.Start(t, rarePolls, func(r *nodetest.Registry) { r.Config.HostJobs = 1 },
		gated(func(step string, _ *bus.Run) bool {
			if step == "delivered" {
				<-stuck
			}
			return true
		}))
	free := sync.OnceFunc(func() { close(stuck) })
	defer free()
	r.Must(r.Call(http.MethodPost, "/v1/feeds/batch", batch, nil))
	if !nodetest.Eventually(func() bool { return asked.Load() == 16 }) {
		t.Fatalf("%d feeds were fetched while the writer was stuck, want 16", asked.Load())
	}
	free()
	for _, f := range feeds {
		r.AwaitTip(f)
	}
}

func TestAJobThatWaitsPastItsDeadlineIsNotIssuedAgain(t *testing.T) {
	t.Parallel()
	var (
		reports, sends atomic.Int64
		f              = feedtest.New("waiting")
	)
	nodetest.Locate(f, "")
	r := nodetest.Start(t, func(r *nodetest.Registry) { r.Config.FetchTimeout = 500 * time.Millisecond },
		gated(func(step string, run *bus.Run) bool {
			if run.Working != 0 {
				reports.Add(1)
			} else if step == "verified" && len(run.Entries) > 0 {
				sends.Add(1)
				nodetest.Eventually(func() bool { return reports.Load() > 5 || sends.Load() > 1 })
			}
			return true
		}))
	r.Add(f)
	if r.AwaitTip(f); sends.Load() != 1 {
		t.Errorf("the page was fetched and verified %d times", sends.Load())
	}
}
