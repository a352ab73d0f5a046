package feedhttp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"verifeed/feed"
)

// Limits on the pages that a [Server] serves.
const (
	DefaultLimit = 1000        // entries in a page
	MaxLimit     = 10000       // entries in a page, when more are asked for
	PageBytes    = 6 << 20     // a page takes no further entry once it is this large
	MaxWait      = time.Minute // of a long poll
)

const (
	heartbeat    = 15 * time.Second
	writeTimeout = time.Minute
	// streamRest is the pause after a stream's event, for each open stream, up to maxRest.
	// Changes gather meanwhile, so a crowd costs a bounded number of writes a second.
	streamRest, maxRest = 200 * time.Microsecond, time.Second
)

// A Served is a page that is ready to send.
type Served struct {
	JSON []byte // from [feed.ClosePage]; it may be shared, and is not changed
	Last int64  // the seq of its last entry, or since if it has none
}

// A Server serves one feed, to pulls, long polls and event streams.
type Server struct {
	// Page returns up to limit entries after since, with the signed head.
	Page func(ctx context.Context, since int64, limit int) (Served, error)
	// Changed returns a channel that is closed when the head next moves.
	// Without it, a long poll is answered at once.
	Changed func() <-chan struct{}
	// Closing, once closed, ends long polls and streams.
	Closing <-chan struct{}

	streams atomic.Int64
}

// ServeHTTP answers ?since&limit&wait with a page.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q, err := ParseQuery(r.URL.Query())
	if err != nil {
		WriteError(w, err)
		return
	}
	page, err := s.await(r.Context(), q)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	WriteJSON(w, page.JSON)
}

// await returns the first page with entries, or an empty one after q.Wait.
func (s *Server) await(ctx context.Context, q Query) (Served, error) {
	if q.Wait == 0 || s.Changed == nil {
		return s.Page(ctx, q.Since, q.Limit)
	}
	timeout := time.After(q.Wait)
	for {
		changed := s.Changed()
		page, err := s.Page(ctx, q.Since, q.Limit)
		if err != nil || page.Last != q.Since {
			return page, err
		}
		select {
		case <-changed:
		case <-timeout:
			return page, nil
		case <-s.Closing:
			return page, nil
		case <-ctx.Done():
			return page, nil
		}
	}
}

// ServeStream answers with server-sent events. Each "page" event holds a page
// and has the seq of its last entry as id, so Last-Event-ID resumes as since
// does. The first is sent at once, even if empty; a comment is the heartbeat.
func (s *Server) ServeStream(w http.ResponseWriter, r *http.Request) {
	values := r.URL.Query()
	if id := r.Header.Get("Last-Event-ID"); id != "" {
		values.Set("since", id)
	}
	q, err := ParseQuery(values)
	if err != nil {
		WriteError(w, err)
		return
	}
	page, err := s.Page(r.Context(), q.Since, q.Limit)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	// Chunking would make three writes of each event. One that is cut short has no blank line after it.
	w.Header().Set("Transfer-Encoding", "identity")
	s.streams.Add(1)
	defer s.streams.Add(-1)
	control := http.NewResponseController(w)
	for first := true; err == nil && r.Context().Err() == nil; first = false {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has deadlines
		if first || page.Last != q.Since {
			_, err = fmt.Fprintf(w, "event: page\nid: %d\ndata: %s\n\n", page.Last, page.JSON)
		} else {
			_, err = fmt.Fprint(w, ": heartbeat\n\n")
		}
		if err != nil || control.Flush() != nil || s.Changed == nil || r.Method == http.MethodHead {
			return
		}
		// A subscriber that is catching up does not rest.
		if sent := page.Last - q.Since; sent > 0 && sent < int64(q.Limit) {
			time.Sleep(min(time.Duration(s.streams.Load())*streamRest, maxRest))
		}
		select {
		case <-s.Closing:
			return
		default:
			q.Since, q.Wait = page.Last, heartbeat
			page, err = s.await(r.Context(), q)
		}
	}
}

// ParseQuery reads since, limit and wait. Its error is a [*Problem].
func ParseQuery(values url.Values) (q Query, err error) {
	q = Query{Since: feed.NoSeq, Limit: DefaultLimit}
	if since := values.Get("since"); since != "" && since != "null" {
		if q.Since, err = strconv.ParseInt(since, 10, 64); err != nil || q.Since < feed.NoSeq || q.Since > feed.MaxSeq {
			return q, badQuery("since must be the last seq that you hold, from 0 to 2^53-1; leave it out to start at the first entry.")
		}
	}
	if limit := values.Get("limit"); limit != "" {
		if q.Limit, err = strconv.Atoi(limit); err != nil || q.Limit < 1 || q.Limit > MaxLimit {
			return q, badQuery("limit must be from 1 to 10000.")
		}
	}
	if wait := values.Get("wait"); wait != "" {
		if q.Wait, err = time.ParseDuration(wait); err != nil || q.Wait < 0 || q.Wait > MaxWait {
			return q, badQuery("wait must be a duration such as 30s, of 60s at most.")
		}
	}
	return q, nil
}

func badQuery(detail string) error {
	return NewProblem(http.StatusBadRequest, "bad_parameter", "%s", detail)
}

// WriteJSON sends exact bytes as JSON, whatever a browser might take them for.
func WriteJSON(w http.ResponseWriter, body []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has deadlines
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // fails only if the client has gone
}
