package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
	"verifeed/profiles/capability"
)

// everything times each command and route at two sizes, whatever the number of runs.
func (b *bench) everything() {
	const few = 100
	many, times := max(b.fleetShape(20).feeds, few), new(table)
	defer printColumns(times) // after a failure too, since the way there is long
	for _, size := range []struct {
		column                        string
		agents, capabilities, entries int
	}{{"small", few, 3, 0}, {"large", many, capability.MaxCapabilities, b.sized(100000)}} {
		b.figures.add(size.column+": the registry", float64(size.agents), "agents")
		b.figures.add(size.column+": the agent of the agent commands", float64(size.capabilities), "capabilities")
		b.figures.add(size.column+": the agent of the agent commands", float64(size.entries), "earlier entries")
		(&tour{bench: b, times: times, column: size.column}).visit(size.agents, size.capabilities, size.entries)
	}
}

// printColumns prints the medians of the small size beside those of the large.
func printColumns(times *table) {
	fmt.Printf("\n  %9s %9s\n", "small ms", "large ms")
	for _, small := range times.rows {
		if small.unit != "small" {
			continue
		}
		large := "-"
		if i := slices.IndexFunc(times.rows, func(r *row) bool { return r.name == small.name && r.unit == "large" }); i >= 0 {
			large = round(quantile(times.rows[i].samples, 0.5))
		}
		fmt.Printf("  %9s %9s  %s\n", round(quantile(small.samples, 0.5)), large, small.name)
	}
}

func (t *tour) visit(agents, capabilities, entries int) {
	p, imported := publish(shape{feeds: agents}), publish(shape{feeds: agents / 10})
	defer p.Close()
	defer imported.Close()
	t.fresh(func(r *process) {
		t.registry, t.dir = r, filepath.Dir(r.data)
		t.describe()
		t.note("the fleet, until it is searchable", r.take(p))
		t.furnish(p)
		t.readRoutes()
		t.readCommands()
		t.copies()
		t.peers()
		t.changeRoutes()
		t.changeCommands(imported)
		t.upkeep()
		t.agent(capabilities, entries)
		t.checkComplete()
	})
	t.others()
}

// furnish gives the registry a checkpoint and a fork, and sets the variables that name what it holds.
func (t *tour) furnish(p *publisher) {
	r, ctx := t.registry, context.Background()
	forker := newPusher(r)
	var entry struct {
		Payload feed.Checkpoint `json:"payload"`
	}
	for more := true; more; more = r.Call(ctx, http.MethodGet, r.url+"/checkpoint", nil, &entry) != nil {
		must(r.Push(ctx, r.url, forker.next()))
	}
	forker.feed = forker.feed.Branch(0)
	forker.feed.Append(capability.Withdraw("ping", "another history"))
	if _, err := r.Push(ctx, r.url, must(forker.feed.Page(feed.NoSeq, 0).MarshalJSON())); err == nil {
		failf("a fork was accepted")
	}

	status, seq := r.summary()
	last := p.agents[len(p.agents)-1]
	var item directory.Item
	r.call(http.MethodGet, "/v1/agents/"+last.signer.ID(), nil, &item)
	var records []string
	eachItem(r, "/v1/agents", func(item directory.Item) { records = append(records, item.FactsHash) })
	common := newProse(rand.New(rand.NewPCG(1, 2))).commonest()
	t.vars = map[string]string{
		"REGISTRY_DATA": r.data, "url": r.url, "token": r.Token, "log": status.FeedID, "agent": item.AgentID, "forked": forker.feed.ID(),
		"record": hexOf(item.FactsHash), "prefix": hexOf(item.FactsHash)[:8], "records": string(must(json.Marshal(records[:100]))),
		"snapshot": hexOf(entry.Payload.StateDigest), "deep": fmt.Sprint(len(p.agents) / 2), "middle": fmt.Sprint(seq / 2), "head": fmt.Sprint(seq),
		"common": common.words(1), "words": strings.ReplaceAll(common.words(4), " ", "+"), "sentence": common.words(4),
		"pasted": url.QueryEscape(string(must(must(r.Pull(ctx, r.url+"/feed", feedhttp.Query{Since: feed.NoSeq, Limit: 100})).MarshalJSON()))),
	}
	for name, digest := range last.live {
		t.vars["capability"], t.vars["document"] = name, hexOf(digest)
	}
	all := p.subscriptions()
	t.vars["agentURL"] = all[len(all)-1].URL
	for i, s := range all[:9] {
		t.vars[fmt.Sprint("feed", i)], t.vars[fmt.Sprint("url", i)] = s.FeedID, s.URL
	}
}

// hexOf is a digest as a route takes it.
func hexOf(digest string) string {
	digits, _ := feed.DigestHex(digest)
	return digits
}
