package nanda

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

const (
	maxIndexPage = 500
	// deltaBytes ends a page of deltas. It is large because a puller takes one every 30 seconds.
	deltaBytes = 32 << 20
	// partBytes is how much of a long answer is held before it is sent.
	partBytes = 256 << 10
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
	item, err := s.resolve(r, name)
	if err == nil {
		_, _ = w.Write(item.Record) // fails only if the client has gone
	}
	return nil, err
}

// A stream is an answer that is mostly one list, and is sent in parts.
type stream struct {
	routes
	w      http.ResponseWriter
	part   []byte
	buffer *partBuffer
	comma  string
	sent   int
}

// A partBuffer has room for a part, and for the usual item that fills it.
type partBuffer [partBytes + 64<<10]byte

var buffers = sync.Pool{New: func() any { return new(partBuffer) }}

func (s routes) newStream(w http.ResponseWriter, list string) *stream {
	buffer := buffers.Get().(*partBuffer)
	part, _ := jsontext.AppendQuote(append(buffer[:0], `{"registry_id":`...), s.Directory.Host) // it replaces invalid UTF-8
	return &stream{routes: s, w: w, buffer: buffer, part: fmt.Appendf(part, `,"generated_at":%q,%q:[`, feed.Timestamp(time.Now(), ""), list)}
}

func (st *stream) close() { buffers.Put(st.buffer) }

// item opens the list's next item.
func (st *stream) item() []byte {
	part := append(st.part, st.comma...)
	st.comma = ","
	return part
}

func (st *stream) full() bool { return len(st.part) >= partBytes }

// send reports whether the client is still there.
func (st *stream) send() bool {
	_, err := st.w.Write(st.part)
	st.sent, st.part = st.sent+len(st.part), st.part[:0]
	return err == nil
}

// end closes the list, and adds a number. After a failure it breaks the
// connection if need be, so that no client takes a part for the whole.
func (st *stream) end(r *http.Request, name string, n int64, err error) (any, error) {
	if err == nil {
		st.part = fmt.Appendf(st.part, `],%q:%d}`, name, n)
		st.send()
	} else if st.sent > 0 {
		_ = st.Problem(r.Context(), r.Pattern, err) // for the log
		panic(http.ErrAbortHandler)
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
			err := v.EachDelta(last-1, func(seq int64, entry, record []byte) bool {
				var added bool
				if added, failed = st.delta(seq+1, entry, record); added {
					last = seq + 1
				}
				return failed == nil && !st.full()
			})
			return errors.Join(err, failed)
		})
		if err != nil || !st.full() || !st.send() || st.sent >= deltaBytes {
			return st.end(r, "next_seq", last, err)
		}
	}
}

// delta adds an entry's row, unless it is an upsert whose record is gone.
func (st *stream) delta(seq int64, entry, record []byte) (added bool, err error) {
	var e struct {
		IssuedAt string `json:"issued_at"`
		Payload  struct {
			Type    string `json:"type"`
			AgentID any    `json:"agent_id"`
		} `json:"payload"`
	}
	if err := json.Unmarshal(entry, &e); err != nil {
		return false, err
	}
	action := "upsert"
	if record == nil {
		id, _ := e.Payload.AgentID.(string)
		if e.Payload.Type != registry.TypeDeregistered || id == "" {
			return false, nil
		}
		// A puller stops for ever at a row without a valid record, which has a skill.
		stub := registry.NewRecord(id, new(capability.State), nil, registry.Settings{})
		stub.Skills = []capability.Skill{{}}
		if record, err = json.Marshal(stub, json.WithMarshalers(withoutBasis)); err != nil {
			return false, err
		}
		action = "delete"
	}
	at, _ := time.Parse(time.RFC3339, e.IssuedAt) // a mirrored log may hold any text there
	part := strconv.AppendInt(append(st.item(), `{"seq":`...), seq, 10)
	part = append(append(append(part, `,"action":"`...), action...), `","recorded_at":"`...)
	part = append(at.UTC().AppendFormat(part, time.RFC3339Nano), `","agent":`...)
	st.part = append(append(part, record...), '}')
	return true, nil
}

var withoutBasis = json.MarshalFunc(func(registry.Metadata) ([]byte, error) { return []byte("{}"), nil })
