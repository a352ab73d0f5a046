package nanda

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

const (
	maxIndexPage = 500
	// deltaBytes ends a page of deltas. It is large because a puller takes one every 30 seconds.
	deltaBytes = 32 << 20
	// patientTries is how often a mirror tries for a record, in about four minutes, while deltas wait for it.
	patientTries = 8
)

func (s routes) mountBridge() {
	f := family{s, "sm-bridge", detail}
	f.handle("GET /.well-known/nanda.json", "Where this registry's routes and log are", nil, s.wellKnown)
	f.handle("GET /nanda/index", "List records",
		map[string]string{"limit": "100 by default, and 500 at most", "offset": "How many to pass over"}, s.bridgeIndex)
	f.handle("GET /nanda/resolve", "One agent's record",
		map[string]string{"agent": "A DID, short name, alias or URN, or @name, or @registry_id/name"}, s.bridgeResolve)
	f.handle("GET /nanda/deltas", "Changes, with their records",
		map[string]string{"since": "The last seq held, which is the log's seq + 1"}, s.deltas)
}

func (s routes) wellKnown(http.ResponseWriter, *http.Request) (any, error) {
	did := s.Log.Key().FeedID
	return map[string]any{
		"registry_id": s.Directory.Host, "registry_did": did, "namespaces": []string{"did:key:*"},
		"index_url": s.PublicURL + "/nanda/index", "resolve_url": s.PublicURL + "/nanda/resolve", "deltas_url": s.PublicURL + "/nanda/deltas",
		"provider": registry.Provider{Name: s.Directory.Host, URL: s.PublicURL}, "capabilities": []string{"agentfacts", "deltas", "verifeed"},
		"feed_url": s.PublicURL + "/feed", "feed_id": did,
	}, nil
}

func (s routes) bridgeResolve(w http.ResponseWriter, r *http.Request) (any, error) {
	name := r.URL.Query().Get("agent")
	if name == "" {
		return nil, badRequest("Name an agent with ?agent=.")
	}
	if handle, ok := strings.CutPrefix(name, "@"); ok {
		name = strings.TrimPrefix(handle, s.Directory.Host+"/")
	}
	record, err := s.Log.CurrentRecord(r.Context(), name)
	if record == nil && err == nil {
		var item directory.Item
		item, err = s.resolve(r, name)
		record = item.Record
	}
	if err == nil {
		feedhttp.WriteJSON(w, record)
	}
	return nil, err
}

func (s routes) bridgeIndex(w http.ResponseWriter, r *http.Request) (any, error) {
	limit, err := number(r, "limit", 100)
	if err != nil || limit < 1 || limit > maxIndexPage {
		return nil, badRequest("limit must be from 1 to %d.", maxIndexPage)
	}
	offset, err := number(r, "offset", 0)
	if err != nil {
		return nil, err
	}
	var after, total int64
	err = s.Log.View(r.Context(), func(v *store.View) (err error) {
		if total, err = v.CountAgents(store.Filter{}); err == nil {
			after, err = v.RowAfterListed(offset)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	st := s.newStream(w, "agents")
	defer st.close()
	for {
		err = s.Log.View(r.Context(), func(v *store.View) error {
			return v.EachRecord(after, func(row int64, record []byte) bool {
				if after, limit = row, limit-1; record != nil {
					st.part = append(st.item(), record...)
				}
				return limit > 0 && !st.full()
			})
		})
		if err != nil || limit == 0 || !st.full() || !st.send() {
			return st.end(r, "total_count", total, err)
		}
	}
}

// deltas numbers each change with its entry's seq + 1, since a puller starts after 0.
func (s routes) deltas(w http.ResponseWriter, r *http.Request) (any, error) {
	last, err := number(r, "since", 0)
	if err != nil {
		return nil, err
	}
	st := s.newStream(w, "deltas")
	defer st.close()
	for {
		err = s.Log.View(r.Context(), func(v *store.View) error {
			var failed error
			err := v.EachDelta(last-1, func(d *store.Delta) bool {
				// A puller never comes back for a row, so the page ends before a record that is on its way.
				if d.Tries != nil && *d.Tries < patientTries {
					return false
				}
				last, failed = d.Seq+1, st.delta(d)
				return failed == nil && !st.full()
			})
			return errors.Join(err, failed)
		})
		if err != nil || !st.full() || !st.send() || st.sent >= deltaBytes {
			return st.end(r, "next_seq", last, err)
		}
	}
}

// delta adds a row. With no record it is a delete, so that the puller keeps no superseded one.
func (st *stream) delta(d *store.Delta) (err error) {
	action, record := "upsert", []byte(d.Record)
	if record == nil {
		// A puller stops for ever at a row without a valid record, which has a skill.
		stub := registry.NewRecord(d.AgentID, new(capability.State), nil, registry.Settings{})
		action, stub.Skills = "delete", []capability.Skill{{}}
		record, err = json.Marshal(stub, json.WithMarshalers(withoutBasis))
	}
	st.part = fmt.Appendf(st.item(), `{"seq":%d,"action":"%s","recorded_at":"`, d.Seq+1, action)
	st.part = append(d.IssuedAt.UTC().AppendFormat(st.part, time.RFC3339Nano), `","agent":`...)
	st.part = append(append(st.part, record...), '}')
	return err
}

var withoutBasis = json.MarshalFunc(func(registry.Metadata) ([]byte, error) { return []byte("{}"), nil })
