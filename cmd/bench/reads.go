package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/web/api"
)

// connections is how many clients ask at once, for a rate.
const connections = 16

func (b *bench) loadTime() time.Duration { return 2 * time.Second / time.Duration(b.Shrink) }

// load sends GETs from some clients for a while, and returns the rate and each one's milliseconds.
func (b *bench) load(clients int, target func() string) (rate float64, samples []float64) {
	var mu sync.Mutex
	client, start := feedhttp.Client{HTTP: newClient()}, time.Now()
	defer client.HTTP.CloseIdleConnections()
	inParallel(clients, clients, func(int) {
		for done := false; !done; done = time.Since(start) > b.loadTime() {
			sent := time.Now()
			answer := must(client.Do(context.Background(), http.MethodGet, target(), nil, nil))
			must(io.Copy(io.Discard, answer.Body))
			check(answer.Body.Close())
			mu.Lock()
			samples = append(samples, millis(time.Since(sent)))
			mu.Unlock()
		}
	})
	return float64(len(samples)) / time.Since(start).Seconds(), samples
}

func (p *publisher) anyName() string {
	return feed.ShortName(p.agents[rand.IntN(len(p.agents))].signer.ID())
}

func (b *bench) reads() {
	p := publish(b.fleetShape(2))
	defer p.Close()
	works := []struct {
		name, unit string
		rate       func(base string) float64
	}{
		{"resolve, 10,000 agents", "/s", func(base string) float64 {
			rate, _ := b.load(connections, func() string { return base + "/nanda/resolve?agent=" + p.anyName() })
			return rate
		}},
		{"list, pages of 100", "/s", func(base string) float64 {
			rate, _ := b.load(connections, func() string { return fmt.Sprint(base, "/nanda/index?limit=100&offset=", rand.IntN(len(p.agents))) })
			return rate
		}},
		{"delta catch-up from the start", "deltas/s", func(base string) float64 {
			var rates []float64
			for start := time.Now(); rates == nil || time.Since(start) < b.loadTime(); {
				rates = append(rates, catchUp(base, len(p.agents)))
			}
			return quantile(rates, 0.5)
		}},
	}
	b.fresh(func(r *process) {
		r.take(p)
		measure := func(bridge string) {
			for range b.Runs {
				b.measureV()
				for _, w := range works {
					rate := w.rate(r.url)
					if b.figures.add(w.name, rate, w.unit); bridge != "" {
						b.figures.add(w.name, rate/w.rate(bridge), "times sm-bridge")
					}
				}
				rate, _ := b.load(connections, func() string { return fmt.Sprint(r.url, "/feed?since=", rand.IntN(max(len(p.agents)-1000, 1))) })
				b.figures.add("GET /feed, 1,000 entries from anywhere", rate, "pages/s")
				rate, _ = b.load(connections, func() string { return r.url + "/healthz" })
				b.figures.add("GET /healthz, which is HTTP alone", rate, "/s")
			}
		}
		if b.Python == "" {
			measure("")
		} else {
			b.withBridge(r, measure)
		}
	})
}

// catchUp reads all the deltas as one client would, and returns how many that was a second.
func catchUp(base string, atLeast int) float64 {
	client, start, total := feedhttp.Client{HTTP: newClient()}, time.Now(), 0
	defer client.HTTP.CloseIdleConnections()
	for since := int64(0); ; {
		var page struct {
			Deltas []struct {
				Seq int64 `json:"seq"`
			} `json:"deltas"`
		}
		check(client.Call(context.Background(), http.MethodGet, fmt.Sprint(base, "/nanda/deltas?since=", since), nil, &page))
		if len(page.Deltas) == 0 {
			break
		}
		since, total = page.Deltas[len(page.Deltas)-1].Seq, total+len(page.Deltas)
	}
	if total < atLeast {
		failf("%s has %d deltas of %d", base, total, atLeast)
	}
	return float64(total) / time.Since(start).Seconds()
}

// large takes one turn with 100,000 agents, whatever the number of runs.
func (b *bench) large() {
	p := publish(b.fleetShape(20))
	defer p.Close()
	v := b.measureV()
	b.fresh(func(r *process) {
		b.ingest(r, p, "100,000 new agents")
		r.stop()
		b.figures.add("disk", r.diskUsed()/1000/float64(len(p.agents)), "KB an agent")
		start := time.Now()
		b.figures.add("start-up, until ready", millis(b.start(r)), "ms")
		waitUntil("a search is answered", r.answersSearch)
		b.figures.add("start-up, until the first search is answered", millis(time.Since(start)), "ms")

		text := newProse(rand.New(rand.NewPCG(1, 2)))
		common := text.commonest()
		for _, read := range []struct {
			name string
			path func() string
		}{
			{"resolve", func() string { return "/v1/agents/" + p.anyName() }},
			{"search, four words", func() string { return "/v1/agents?limit=10&q=" + url.QueryEscape(text.words(4)) }},
			{"search, four of the ten commonest words", func() string { return "/v1/agents?limit=10&q=" + url.QueryEscape(common.words(4)) }},
		} {
			_, samples := b.load(1, func() string { return r.url + read.path() })
			b.addLatencies(read.name, samples)
		}

		// Polls that fell due during the restart are not the steady state.
		interval := time.Minute / time.Duration(b.Shrink)
		time.Sleep(interval / 6)
		rate, cores := r.polling(p, interval)
		b.figures.add("100,000 quiet feeds at the default interval", rate, "polls/s")
		b.figures.add("100,000 quiet feeds at the default interval", cores, "of a core")
		b.figures.add("100,000 agents, searched and polled: peak memory", r.peakMemory(), "MiB")
		b.start(r, "--poll-interval", "1s")
		time.Sleep(interval / 12)
		rate, _ = r.polling(p, interval/6)
		b.figures.add("polls that find nothing new, as fast as they go", rate, "/s")
		b.figures.add("the same", rate/v, "V")

		// A head with another time is not the one that was reached, so each poll verifies it.
		p.changing.Lock()
		inParallel(len(p.agents), runtime.GOMAXPROCS(0), func(i int) {
			a := p.agents[i]
			a.head = a.signer.Head(a.head.Position(), "2027-01-02T00:00:00.000Z")
		})
		p.changing.Unlock()
		rate, cores = r.polling(p, interval/6)
		b.figures.add("the same with heads that are signed afresh", rate, "/s")
		b.figures.add("the same with heads that are signed afresh", rate/v, "V")
		b.figures.add("the same with heads that are signed afresh: the registry's CPU", cores*1e6/rate, "µs a poll")
	})
}

// polling watches for a while, and returns the polls a second and the cores that the registry used.
func (r *process) polling(p *publisher, watch time.Duration) (rate, cores float64) {
	polls, cpu := p.polls.Load(), r.cpuTime()
	time.Sleep(watch)
	rate, cores = float64(p.polls.Load()-polls)/watch.Seconds(), (r.cpuTime()-cpu)/watch.Seconds()
	var following api.List[feedhttp.Status]
	if r.call(http.MethodGet, "/v1/feeds?state=following&limit=1", nil, &following); int(following.Total) != len(p.agents) {
		failf("%d feeds of %d are following", following.Total, len(p.agents))
	}
	return rate, cores
}
