package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
)

// A publisher serves a workload's feeds from memory, at one host. It sends no
// validators, so every poll gets a signed head.
type publisher struct {
	*httptest.Server
	agents   []*agent
	events   int
	pageSize int
	delay    time.Duration // before each answer
	polls    atomic.Int64
	changing sync.RWMutex // locked to change agents' heads
}

func publish(s shape) *publisher {
	p := &publisher{pageSize: feedhttp.DefaultLimit}
	p.agents, p.events = generate(s)
	p.Server = httptest.NewServer(p)
	return p
}

func (p *publisher) subscriptions() []resource.Subscription {
	all := make([]resource.Subscription, len(p.agents))
	for i, a := range p.agents {
		all[i] = resource.Subscription{URL: fmt.Sprintf("%s/%d/feed", p.URL, i), FeedID: a.signer.ID()}
	}
	return all
}

func (p *publisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(p.delay)
	number, rest, _ := strings.Cut(r.URL.Path[1:], "/")
	n, err := strconv.Atoi(number)
	if err != nil || n >= len(p.agents) {
		http.NotFound(w, r)
		return
	}
	a := p.agents[n]
	if digits, ok := strings.CutPrefix(rest, "documents/"); ok {
		feedhttp.WriteJSON(w, a.documents["sha256:"+digits])
		return
	}
	p.polls.Add(1)
	p.changing.RLock()
	defer p.changing.RUnlock()
	q, _ := feedhttp.ParseQuery(r.URL.Query())
	last := min(q.Since+int64(p.pageSize), a.head.Seq)
	var entries []byte
	if last > q.Since {
		entries = a.entries[:a.ends[last]-1]
	}
	if last > q.Since && q.Since >= 0 {
		entries = entries[a.ends[q.Since]:]
	}
	page := append(append(make([]byte, 0, len(entries)+600), feed.PageOpening...), entries...)
	feedhttp.WriteJSON(w, feed.ClosePage(page, a.signer.ID(), q.Since, last, a.head))
}
