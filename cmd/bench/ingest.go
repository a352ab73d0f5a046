package main

import (
	"net/http"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

func (b *bench) backlogShape(times int) shape { return shape{b.sized(100 * times), 1000, 20} }
func (b *bench) fleetShape(times int) shape   { return shape{feeds: b.sized(5000 * times)} }

func (b *bench) backlog() { b.race("100 feeds of 1,000 events", b.backlogShape(1)) }
func (b *bench) fleet()   { b.race("5,000 new agents", b.fleetShape(1)) }

// race gives V, the registry and the Python pipeline their turns at one workload.
func (b *bench) race(name string, s shape) {
	p := publish(s)
	defer p.Close()
	for range b.Runs {
		v := b.measureV()
		var rate float64
		b.fresh(func(r *process) {
			b.figures.add("memory, idle", r.peakMemory(), "MiB")
			rate = b.ingest(r, p, name)
			b.figures.add(name, rate/v, "V")
		})
		if b.Python != "" {
			peer := float64(p.events) / b.pipeline("ingest", p)
			b.figures.add("the Python pipeline", peer/v, "V")
			b.figures.add(name, rate/peer, "times Python")
		}
	}
}

// rate returns the events a second at which a new registry takes a workload.
func (b *bench) rate(p *publisher, name string) (rate float64) {
	b.fresh(func(r *process) { rate = b.ingest(r, p, name) })
	return rate
}

// tenfold gives the larger workloads one turn each, whatever the number of runs.
func (b *bench) tenfold() {
	for _, w := range []struct {
		small, large string
		shape        func(int) shape
	}{{"100 feeds of 1,000 events", "1,000 feeds of 1,000 events", b.backlogShape}, {"5,000 new agents", "50,000 new agents", b.fleetShape}} {
		small, large := publish(w.shape(1)), publish(w.shape(10))
		rates := make([]float64, b.Runs)
		for i := range rates {
			rates[i] = b.rate(small, w.small)
		}
		b.figures.add(w.large, b.rate(large, w.large)/quantile(rates, 0.5), "of the smaller")
		small.Close()
		large.Close()
	}
}

// shapes takes one turn at each, whatever the number of runs.
func (b *bench) shapes() {
	v := b.measureV()
	for _, w := range []struct {
		name string
		shape
		pageSize int
		delay    time.Duration
	}{
		{"one feed of 100,000 events", shape{1, b.sized(100000), 20}, 1000, 0},
		{"the same in pages of 50,000", shape{1, b.sized(100000), 20}, 50000, 0},
		{"100 feeds of 1,000 events in pages of 50", b.backlogShape(1), 50, 0},
		{"the same in whole pages that come after 50 ms", b.backlogShape(1), 1000, 50 * time.Millisecond},
		{"10 agents of 1,000 capabilities", shape{b.sized(10), 1000, 1000}, 1000, 0},
		{"5,000 new agents at one host that answers after 50 ms", b.fleetShape(1), 1000, 50 * time.Millisecond},
	} {
		p := publish(w.shape)
		p.pageSize, p.delay = w.pageSize, w.delay
		var took time.Duration
		b.fresh(func(r *process) { took = r.take(p); r.checkDirectory(p) })
		b.figures.add(w.name, float64(p.events)/took.Seconds()/v, "V")
		p.Close()
	}
}

// ingest subscribes to a workload, checks the outcome, and returns the events a second.
func (b *bench) ingest(r *process, p *publisher, name string) float64 {
	before := r.cpuTime()
	rate := float64(p.events) / r.take(p).Seconds()
	b.figures.add(name+": the registry's CPU", (r.cpuTime()-before)*1e6/float64(p.events), "µs an event")
	b.figures.add(name, rate, "events/s")
	b.figures.add(name+": peak memory", r.peakMemory(), "MiB")
	r.checkDirectory(p)
	return rate
}

// take subscribes to a workload, and returns how long it was until the last
// record, with its documents, was in the log and searchable.
func (r *process) take(p *publisher) (took time.Duration) {
	before, _ := r.summary()
	subscriptions, start := p.subscriptions(), time.Now()
	for batch := range slices.Chunk(subscriptions, api.MaxBatch) {
		r.call(http.MethodPost, "/v1/feeds/batch", api.Batch{Feeds: batch}, nil)
	}
	for {
		elapsed := time.Since(start)
		if elapsed > 20*time.Minute {
			failf("the registry has not finished after %s", elapsed)
		}
		time.Sleep(max(5*time.Millisecond, elapsed/100))
		s, seq := r.summary()
		if s.EntriesVerified-before.EntriesVerified < int64(p.events) || s.Backlog["search"] > 0 {
			continue
		}
		// That was the end only if no document was still to come.
		took = time.Since(start)
		missing := 0
		eachItem(r, "/v1/feeds", func(f feedhttp.Status) {
			if f.URL != "" {
				missing += f.MissingDocuments
			}
		})
		if after, now := r.summary(); missing == 0 && (now == seq || after.EntriesVerified-before.EntriesVerified > int64(p.events)) {
			return took
		}
	}
}

// checkDirectory fails unless each agent is listed with exactly its live capabilities, each described.
func (r *process) checkDirectory(p *publisher) {
	want := map[string]*agent{}
	for _, a := range p.agents {
		want[a.signer.ID()] = a
	}
	eachItem(r, "/v1/agents", func(item directory.Item) {
		a, record := want[item.AgentID], must(registry.ParseRecord(item.Record))
		if delete(want, item.AgentID); a == nil {
			return
		}
		if feed.Digest(item.Record) != item.FactsHash || len(record.Skills) != len(a.live) {
			failf("the record of %s is wrong", item.AgentID)
		}
		for _, skill := range record.Skills {
			if skill.Description == "" || record.Metadata.Basis.Capabilities[skill.ID].FactsHash != a.live[skill.ID] {
				failf("%s has the wrong capability %s", item.AgentID, skill.ID)
			}
		}
	})
	if len(want) > 0 {
		failf("%d agents are not listed", len(want))
	}
}
