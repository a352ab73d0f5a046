package main

import (
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"

	"verifeed/feed/feedhttp"
)

// pages are read by a stranger, and again by the operator.
const pages = `
	GET /
	GET /ui/
	GET /ui/agents
	GET /ui/agents?cursor=$deep
	GET /ui/agents?q=$words
	GET /ui/agents?q=$prefix
	GET /ui/agents?interface=a2a
	GET /ui/agents?tag=$common
	GET /ui/agents/$agent
	GET /ui/agents/$agent/entries/0
	GET /ui/log
	GET /ui/log?before=$middle
	GET /ui/log/$middle
	GET /ui/forks/$forked
	GET /ui/forks/$forked/evidence.json
	GET /ui/verify
	POST /ui/verify text=$pasted
	GET /ui/api
	GET /ui/sign-in
	GET /ui/static/style.css`

func (t *tour) readRoutes() {
	t.as(feedhttp.Client{HTTP: t.registry.HTTP}).reads(`
		GET /healthz
		GET /readyz
		GET /openapi.json
		GET /v1/status
		GET /v1/agents
		GET /v1/agents?cursor=$deep&limit=50
		GET /v1/agents?limit=1000
		GET /v1/agents?q=$words
		GET /v1/agents?q=$words&interface=a2a
		GET /v1/agents?q=https://agent-9.example/a2a
		GET /v1/agents?interface=a2a
		GET /v1/agents?interface=a2a&cursor=$deep&limit=50
		GET /v1/agents?interface=mcp # which none has
		GET /v1/agents?capability=$capability
		GET /v1/agents?tag=$common
		GET /v1/agents/$agent
		GET /v1/agents/$agent/feed
		GET /v1/agents/$agent/documents/$document
		GET /v1/feeds/$agent
		GET /v1/evidence
		GET /v1/evidence?feed_id=$forked
		GET /v1/heads/$agent
		GET /v1/heads/$log?seq=$middle
		POST /v1/gossip {"cursor":0}
		GET /feed
		GET /feed?limit=10000
		GET /feed?since=$middle&limit=100
		GET /feed?since=$head
		GET /feed/stream # its first page
		GET /checkpoint
		GET /documents/$snapshot
		GET /documents/$record
		POST /documents $records # 100
		GET /.well-known/ai-catalog.json
		GET /.well-known/ard.json
		GET /.well-known/nanda.json
		GET /agents/search?q=$words
		GET /agents/$agent
		GET /cards/$agent.json
		GET /api/ard/agents
		GET /api/ard/agents?pageToken=$deep
		POST /api/ard/search {"query":{"text":"$sentence"}}
		POST /api/ard/search {"query":{"text":"$sentence","filter":{"tags":["$common"]}}}
		POST /api/ard/search {"query":{"text":"$sentence","filter":{"type":["application/a2a-agent-card+json"]}}}
		POST /api/ard/explore {"resultType":{"facets":[{"field":"tags"}]}}
		POST /api/ard/explore {"resultType":{"facets":[{"field":"type"},{"field":"capabilities"},{"field":"publisher"}]}}
		POST /api/ard/explore {"query":{"text":"$sentence"},"resultType":{"facets":[{"field":"tags"}]}}
		GET /nanda/index
		GET /nanda/index?offset=$deep&limit=50
		GET /nanda/resolve?agent=$agent
		GET /nanda/deltas?since=0
		GET /nanda/deltas?since=$head
		POST /mcp {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search_agents","arguments":{"query":"$sentence"}}}
		POST /mcp {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_agent","arguments":{"agent":"$agent"}}}
		POST /mcp {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_changes","arguments":{}}}` + pages)
	t.as(t.registry.Client).reads(`
		GET /metrics
		GET /v1/feeds
		GET /v1/feeds?cursor=$deep&limit=50
		GET /v1/feeds?state=following
		GET /v1/feeds?state=forked`)
	t.as(feedhttp.Client{HTTP: &http.Client{Transport: t.registry.HTTP.Transport, Jar: must(cookiejar.New(nil))}})
	t.once(`POST /ui/sign-in token=$token`)
	t.reads(strings.ReplaceAll(strings.TrimSpace(pages)+"\n", "\n", " # signed in\n") + `GET /ui/feeds
		GET /ui/feeds?cursor=$deep
		GET /ui/feeds?state=following
		GET /ui/feeds?state=forked
		GET /ui/feeds/$agent/remove
		GET /ui/v1/feeds`)
}

func (t *tour) readCommands() {
	t.reads(`
		version
		completion bash
		status
		feeds list
		feeds list --limit 100
		feeds list --state failing
		feeds show $agent
		agents list
		agents list --limit 100 --interface a2a
		agents search $sentence
		agents show $agent
		agents prove $agent --feed $agentURL
		agents prove $agent --feed $agentURL --from-checkpoint
		follow $url/feed --once --capabilities
		follow $url/feed --once --from-checkpoint
		follow $url/feed --once`)
	check(os.Rename(t.path("printed"), t.path("log.jsonl")))
	t.reads(`
		verify log.jsonl
		verify $url/feed`)
}
