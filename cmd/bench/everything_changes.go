package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/feed/issuer"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
	"verifeed/profiles/capability/kit"
)

// copies has mirrors and a webhook take the whole log.
func (t *tour) copies() {
	_, head := t.registry.summary()
	for _, flag := range []string{"", " --from-checkpoint"} {
		t.server("mirror $url/feed --data mirror"+flag, "/readyz", func(mirror *process) bool {
			status, seq := mirror.summary()
			return seq == head && status.Backlog["records"]+status.Backlog["search"] == 0
		})
		check(os.RemoveAll(t.path("mirror")))
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer receiver.Close()
	t.vars["receiver"] = receiver.URL
	start := time.Now()
	t.once(`webhooks add $receiver = POST /v1/webhooks`)
	t.await("webhooks add # until the whole log is delivered", start, func() (done bool) {
		eachItem(t.registry, "/v1/webhooks", func(w resource.Webhook) { t.vars["webhook"], done = w.ID, w.Seq == head })
		return done
	})
	t.reads(`
		webhooks list = GET /v1/webhooks
		webhooks show $webhook = GET /v1/webhooks/{id}`)
	t.once(`webhooks remove $webhook = DELETE /v1/webhooks/{id}`)
}

// changeRoutes goes on in the browser that readRoutes signed in.
func (t *tour) changeRoutes() {
	t.once(`
		POST /ui/feeds/$feed0/poll # each form with the page that it leads to
		POST /ui/feeds/$feed0/pause
		POST /ui/feeds/$feed0/resume
		POST /ui/feeds/$feed0/reset
		POST /ui/feeds/$feed1/remove
		POST /ui/feeds url=$url1&id=$feed1
		POST /ui/feeds/$feed2/block
		POST /ui/feeds/$feed2/unblock
		POST /ui/sign-out`)
	newcomer := feedtest.New("newcomer")
	for _, name := range []string{"first", "second"} {
		digest := newcomer.AddDocument(map[string]any{"name": "Newcomer", "skills": []any{map[string]string{"id": name, "description": name}}})
		newcomer.Append(must(capability.Announce(name, "a2a", digest)))
		t.vars[name], t.vars[name+"Hex"] = string(newcomer.Document(digest)), hexOf(digest)
	}
	t.vars["newcomer"], t.vars["page"] = newcomer.ID(), string(must(newcomer.Page(feed.NoSeq, 0).MarshalJSON()))
	t.as(t.registry.Client).once(`
		POST /v1/push $page
		PUT /v1/documents/$firstHex $first
		POST /v1/feeds/$newcomer/documents $second`)
}

func (t *tour) changeCommands(imported *publisher) {
	t.once(`
		feeds poll $feed3 = POST /v1/feeds/{name}/poll
		feeds pause $feed3 = POST /v1/feeds/{name}/pause
		feeds resume $feed3 = POST /v1/feeds/{name}/resume
		feeds alias $feed3 third = PUT /v1/feeds/{name}/alias
		feeds reset $feed4 = POST /v1/feeds/{name}/reset
		feeds remove $feed5 = DELETE /v1/feeds/{name}
		feeds add $url5 = POST /v1/feeds`)
	var list []byte
	for _, s := range imported.subscriptions() {
		list = fmt.Appendf(list, "%s,%s\n", s.URL, s.FeedID)
	}
	check(os.WriteFile(t.path("feeds.csv"), list, 0o600))
	t.once(`feeds import feeds.csv = POST /v1/feeds/batch # a tenth as many as there are`)
	t.await("feeds import # and then until they are searchable", time.Now(), func() bool {
		status, _ := t.registry.summary()
		if status.FeedsByState["new"]+status.Backlog["search"] > 0 {
			return false
		}
		missing := 0
		eachItem(t.registry, "/v1/feeds", func(f feedhttp.Status) {
			if f.State == "following" {
				missing += f.MissingDocuments
			}
		})
		return missing == 0
	})
}

// upkeep blocks, backs up, recovers and rotates.
func (t *tour) upkeep() {
	r := t.registry
	restart := func(remark string) {
		r.stop()
		start := time.Now()
		t.note("serve # until ready"+remark, t.start(r))
		t.await("serve # until a search is answered"+remark, start, r.answersSearch)
		t.vars["url"] = r.url
	}
	restart("")
	t.once(`
		feeds block $feed6 = POST /v1/blocks
		feeds block --domain agent-7.example`)
	t.reads(`feeds blocks = GET /v1/blocks`)
	restart(", with blocks")
	t.once(`
		feeds unblock $feed6 = DELETE /v1/blocks/{target}
		feeds unblock --domain agent-7.example
		audit
		backup backup.db
		feeds remove $feed8 # an entry that the backup lacks`)
	t.command(`follow $url/feed --once`)
	check(os.Rename(t.path("printed"), t.path("log.jsonl")))
	r.stop()
	t.once(`recover --backup backup.db --from log.jsonl`)
	restart(", after the recovery")
	t.once(`rotate-key = POST /v1/rotate-key`)
}

// agent times an agent's own commands, on a feed that already has some entries.
func (t *tour) agent(capabilities, entries int) {
	dir := t.path("agent")
	tools := func(description string) []byte {
		list := make([]any, capabilities)
		for i := range list {
			list[i] = map[string]any{"name": fmt.Sprint("tool", i), "description": description, "inputSchema": map[string]string{"type": "object"}}
		}
		return must(json.Marshal(map[string]any{"tools": list}))
	}
	t.once(`agent init`)
	earlier := must(kit.ReadCapabilities(tools("As it was"), kit.Override{Name: "Tools", Endpoint: "https://tools.example/mcp"}))
	history := make([]any, entries)
	for i := range history {
		c := earlier[i%capabilities]
		history[i] = must(capability.Announce(c.Name, "old", feed.Digest(c.Document)))
	}
	log := must(issuer.Open(dir, nil))
	for batch := range slices.Chunk(history, 1000) {
		check(log.Append(batch...))
	}
	check(log.Close())
	agent := must(kit.Open(dir, nil))
	must(agent.Sync(earlier))
	t.vars["toolbox"] = agent.Log().ID()
	check(agent.Close())
	check(os.WriteFile(t.path("tools.json"), tools("As it is"), 0o600))

	t.once(`
		agent sync tools.json --name Tools --endpoint https://tools.example/mcp # all change
		agent sync tools.json --name Tools --endpoint https://tools.example/mcp # none changes
		agent export site # the first time
		agent push $url --token $token # the first time
		agent withdraw tool0
		agent announce tool0 --interface mcp --description Again
		agent export site # those two changes
		agent push $url # those two changes`)
	t.reads(`
		agent status $url
		agents show $toolbox
		GET /ui/agents/$toolbox`)
	t.server("agent serve", "/feed?limit=1", nil)
	t.vars["REGISTRY_AGENT_KEY"] = strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "key")))))
	t.once(`agent restore --dir restored --relay $url`)
	delete(t.vars, "REGISTRY_AGENT_KEY")
	t.once(`
		agent checkpoint
		agent checkpoint --prune
		agent rotate
		agent locate $url0`)
}

// others times, for the small size alone, the servers that begin with no registry's data.
func (t *tour) others() {
	if t.column != "small" {
		return
	}
	t.dir = must(os.MkdirTemp(t.bench.dir, "demo"))
	t.server("demo", "/readyz", nil)
	p := publish(shape{feeds: 1})
	defer p.Close()
	t.onCluster(func(s *site) {
		s.addWorker("4096")
		t.note("worker # until it has read a feed", s.signer.take(p))
	})
}
