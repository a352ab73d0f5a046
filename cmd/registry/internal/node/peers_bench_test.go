//go:build unix

package node_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/web/api"
)

// A gossipPair is two registries with the same agents, of which a gossips with b.
type gossipPair struct {
	a, b  *nodetest.Registry
	feeds []*feedtest.Feed
	round func()
	// These count a's requests to b and their bodies, apart from the following of b's log.
	requests, bytes atomic.Int64
}

type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func newGossipPair(t testing.TB, agents int) *gossipPair {
	p := new(gossipPair)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i, _ := strconv.Atoi(strings.Split(r.URL.Path, "/")[1])
		p.feeds[i].ServeHTTP(w, r)
	}))
	t.Cleanup(host.Close)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/feed" {
			p.requests.Add(1)
			p.bytes.Add(r.ContentLength)
			w = countingWriter{w, &p.bytes}
		}
		p.b.Site.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	unhurried := func(r *nodetest.Registry) { rarePolls(r); roundsByHand(r); r.Config.RateLimit = 1e6 }
	p.a, p.b = nodetest.Start(t, unhurried), nodetest.Start(t, unhurried)
	var batch api.Batch
	for i := range agents {
		p.feeds = append(p.feeds, agentWith(fmt.Sprint("agent ", i), "a"))
		batch.Feeds = append(batch.Feeds, resource.Subscription{URL: fmt.Sprint(host.URL, "/", i, "/feed"), FeedID: p.feeds[i].ID()})
	}
	for _, r := range []*nodetest.Registry{p.a, p.b} {
		r.Must(r.Call(http.MethodPost, "/v1/feeds/batch", batch, nil))
		// Patience is for each step, not for the whole fleet.
		for listed := int64(0); listed < int64(agents) && nodetest.Eventually(func() bool { return summaryOf(r).Agents > listed }); {
			listed = summaryOf(r).Agents
			time.Sleep(20 * time.Millisecond)
		}
		for _, f := range p.feeds {
			r.AwaitTip(f)
		}
	}
	id := addPeer(p.a, resource.PeerRequest{URL: front.URL}).FeedID
	p.round = func() { _, err := p.a.Controls.Peers.Sync(t.Context(), id); p.a.Must(err) }
	nodetest.Eventually(func() bool {
		peer, err := p.a.Controls.Peers.Sync(t.Context(), id)
		return err == nil && peerAt(p.b.Site.Log.Seq())(peer)
	})
	p.round()
	return p
}

// change has the first ten agents announce something to some registries.
func (p *gossipPair) change(to ...*nodetest.Registry) {
	for _, f := range p.feeds[:10] {
		announceMore(f, 1)
		for _, r := range to {
			r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/poll", nil, nil))
			r.AwaitTip(f)
		}
	}
}

// cost returns the requests and bytes of a round.
func (p *gossipPair) cost() (requests, bytes int64) {
	requests, bytes = p.requests.Load(), p.bytes.Load()
	p.round()
	return p.requests.Load() - requests, p.bytes.Load() - bytes
}

func TestARoundCarriesOnlyWhatHasChanged(t *testing.T) {
	t.Parallel()
	const head = 400 // bytes at most
	// There are more agents than one message holds.
	p := newGossipPair(t, 520)
	if requests, bytes := p.cost(); requests != 1 || bytes > 4*head {
		t.Errorf("a quiet round takes %d requests and %d bytes", requests, bytes)
	}
	p.change(p.a, p.b)
	if requests, bytes := p.cost(); requests != 1 || bytes < 10*head || bytes > 24*head {
		t.Errorf("a round with 10 changes takes %d requests and %d bytes", requests, bytes)
	}
}

// processorTime is that of both registries, in nanoseconds. Other work on the machine does not count.
func processorTime(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func BenchmarkGossipRound(b *testing.B) {
	for _, agents := range []int{100, 10000} {
		b.Run(fmt.Sprint(agents, " agents"), func(b *testing.B) {
			p := newGossipPair(b, agents)
			for _, c := range []struct {
				name   string
				before func()
			}{
				{"quiet", func() {}},
				{"10 changed at both", func() { p.change(p.a, p.b) }},
				{"10 withheld", func() { p.change(p.b) }},
			} {
				b.Run(c.name, func(b *testing.B) {
					var requests, bytes, cpu int64
					for b.Loop() {
						b.StopTimer()
						p.round()
						c.before()
						b.StartTimer()
						cpu -= processorTime(b)
						r, n := p.cost()
						requests, bytes, cpu = requests+r, bytes+n, cpu+processorTime(b)
					}
					b.ReportMetric(float64(cpu)/1e6/float64(b.N), "cpu-ms/op")
					b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
					b.ReportMetric(float64(bytes)/float64(b.N), "wire-B/op")
				})
			}
		})
	}
}
