package main

import (
	"bytes"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
)

// overhear returns a proxy for a registry, and a test of whether someone has
// exchanged all their heads through it. A peer's status does not say, and the
// rate limit spreads a large first exchange over many rounds.
func overhear(r *process) (proxy *httptest.Server, exchanged func() bool) {
	var done atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(r.url)))
	forward.ErrorLog = log.New(io.Discard, "", 0) // peers hang up on their long polls
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/v1/gossip" {
			forward.ServeHTTP(w, req)
			return
		}
		var told, heard feedhttp.Gossip
		message, _ := io.ReadAll(req.Body) // the registry refuses one that is cut short
		answer := httptest.NewRecorder()
		req.Body = io.NopCloser(bytes.NewReader(message))
		forward.ServeHTTP(answer, req)
		const nearlyFull = 400 // heads, in a message after which more may wait
		if answer.Code == http.StatusOK && json.Unmarshal(message, &told) == nil && json.Unmarshal(answer.Body.Bytes(), &heard) == nil &&
			told.Items() < nearlyFull && !heard.More {
			done.Store(true)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})), done.Load
}

// peers has the registry and a new one add each other.
func (t *tour) peers() {
	_, head := t.registry.summary()
	t.fresh(func(second *process) {
		ours, heard := overhear(t.registry)
		defer ours.Close()
		defer ours.CloseClientConnections()
		theirs, told := overhear(second)
		defer theirs.Close()
		defer theirs.CloseClientConnections()
		status, _ := second.summary()
		t.vars["ours"], t.vars["peer"], t.vars["peerURL"], t.vars["peerData"] = ours.URL, status.FeedID, theirs.URL, second.data
		start := time.Now()
		t.once(`peers add $ours --data $peerData # the new registry adds ours`)
		t.await("peers add # until it has verified our log", start, func() bool {
			var peer resource.Peer
			second.call(http.MethodGet, "/v1/peers/"+t.vars["log"], nil, &peer)
			return peer.Seq != nil && *peer.Seq == head
		})
		t.await("peers add # until it has heard all our agents' heads too", start, heard)
		start = time.Now()
		t.once(`peers add $peerURL --id $peer = POST /v1/peers # we add the new one`)
		t.await("peers add # until we have told it all our agents' heads", start, told)
		t.reads(`
			peers sync $log --data $peerData
			peers sync $peer = POST /v1/peers/{did}/sync
			peers list = GET /v1/peers
			peers show $peer = GET /v1/peers/{did}`)
		copied := *t
		copied.registry = second
		copied.as(second.Client).reads(`GET /v1/peers/$log/feed # its copy of our log`)
		t.once(`
			peers remove $peer = DELETE /v1/peers/{did}
			peers remove $log --data $peerData`)
	})
}
