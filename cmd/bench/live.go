package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
)

// A pusher is an agent that changes one capability again and again.
type pusher struct {
	*process
	feed *feedtest.Feed
}

func newPusher(r *process) *pusher {
	p := &pusher{r, feedtest.New("pusher")}
	r.call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: p.feed.ID()}, nil)
	return p
}

// next returns a page with one more change.
func (p *pusher) next() []byte {
	since := p.feed.Tip().Since()
	p.feed.Append(must(capability.Announce("ping", fmt.Sprint("version-", since), "sha256:00")))
	return must(p.feed.Page(since, 0).MarshalJSON())
}

// latencies pushes changes for as long as more says, and returns the
// milliseconds from each push to its arrival at a subscriber in a long poll.
func (p *pusher) latencies(more func(done int) bool) (samples []float64) {
	_, since := p.summary()
	for more(len(samples)) {
		page, sent := p.next(), make(chan time.Time, 1)
		inParallel(2, 2, func(i int) {
			if i == 0 {
				time.Sleep(2 * time.Millisecond) // the subscriber is waiting by then
				sent <- time.Now()
				must(p.Push(context.Background(), p.url, page))
				return
			}
			for seen := false; !seen; {
				for _, e := range must(p.Pull(context.Background(), p.url+"/feed", feedhttp.Query{Since: since, Wait: time.Minute})).Entries {
					since, seen = e.Seq, seen || bytes.Contains(e.Payload, []byte(p.feed.ID()))
				}
			}
			samples = append(samples, millis(time.Since(<-sent)))
		})
	}
	return samples
}

func (b *bench) live() {
	backlog, longer := publish(b.backlogShape(1)), publish(b.backlogShape(3))
	defer backlog.Close()
	defer longer.Close()
	for range b.Runs {
		b.fresh(func(r *process) {
			p := newPusher(r)
			b.addLatencies("push to a waiting subscriber, idle", p.latencies(func(done int) bool { return done < b.sized(500) }))
			var finished atomic.Bool
			inParallel(2, 2, func(i int) {
				if i == 0 {
					defer finished.Store(true)
					r.take(longer)
				} else {
					b.addLatencies("the same during a backlog", p.latencies(func(done int) bool { return done == 0 || !finished.Load() }))
				}
			})
		})
		take := func(r *process) (seconds, cpu float64) {
			before := r.cpuTime()
			return r.take(backlog).Seconds(), r.cpuTime() - before
		}
		var alone, cpuAlone float64
		b.fresh(func(r *process) { alone, cpuAlone = take(r) })
		b.fresh(func(r *process) {
			crowd := r.subscribe(b.sized(1000))
			defer crowd.leave()
			seconds, cpu := take(r)
			b.figures.add("the backlog's rate with 1,000 live subscribers", alone/seconds, "of that without")
			b.figures.add("the registry's own CPU for that backlog", cpu/cpuAlone, "of that without")
			var samples []float64
			for p := newPusher(r); len(samples) < b.sized(50); {
				_, seq := r.summary()
				crowd.await(seq)
				time.Sleep(100 * time.Millisecond)
				page, start := p.next(), time.Now()
				must(p.Push(context.Background(), p.url, page))
				crowd.await(seq + 1)
				samples = append(samples, millis(time.Since(start)))
			}
			b.addLatencies("push to the last of 1,000 live subscribers", samples)
		})
	}
}

func (b *bench) addLatencies(name string, samples []float64) {
	b.figures.add(name, quantile(samples, 0.5), "ms p50")
	b.figures.add(name, quantile(samples, 0.99), "ms p99")
}

// A crowd is subscribers to the log's event stream. They read every byte, and
// verify nothing: real ones would not share the registry's cores.
type crowd struct {
	reached []atomic.Int64
	leave   func()
}

func (r *process) subscribe(n int) *crowd {
	ctx, cancel := context.WithCancel(context.Background())
	var readers sync.WaitGroup
	c := &crowd{make([]atomic.Int64, n), func() { cancel(); readers.Wait() }}
	for i := range n {
		c.reached[i].Store(feed.NoSeq)
		stream := must(r.Do(ctx, http.MethodGet, r.url+"/feed/stream", nil, nil))
		readers.Go(func() {
			defer stream.Body.Close()
			id, lines := int64(feed.NoSeq), bufio.NewScanner(stream.Body)
			for lines.Buffer(make([]byte, 16<<10), feed.MaxPageSize); lines.Scan(); {
				if digits, ok := bytes.CutPrefix(lines.Bytes(), []byte("id: ")); ok {
					id, _ = strconv.ParseInt(string(digits), 10, 64)
				} else if len(lines.Bytes()) == 0 {
					c.reached[i].Store(id)
				}
			}
		})
	}
	return c
}

// await returns once every subscriber has an entry.
func (c *crowd) await(seq int64) {
	deadline := time.Now().Add(time.Minute)
	for i := range c.reached {
		for ; c.reached[i].Load() < seq; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				failf("a subscriber never got entry %d", seq)
			}
		}
	}
}
