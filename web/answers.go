package web

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"verifeed/feed/feedhttp"
)

const (
	// answerMemory bounds the bytes of answers that wait for their readers.
	answerMemory = 64 << 20
	// smallAnswer costs no more than its connection does, and is not counted.
	smallAnswer = 32 << 10
)

// An outflow is the large writes in progress. Once they fill answerMemory, a new
// one displaces those of the client that holds the most, or else is refused, so
// readers who stall cannot shut out others.
type outflow struct {
	mu      sync.Mutex
	total   int
	clients map[string]*share
}

// A share is one client's writes, the oldest first.
type share struct {
	total   int
	answers []*answer
}

func (o *outflow) admit(a *answer, size int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	size = min(size, answerMemory) // even the largest record can be served, alone
	own := cmp.Or(o.clients[a.client], new(share))
	for o.total+size > answerMemory {
		most := own
		for _, other := range o.clients {
			if other.total > most.total {
				most = other
			}
		}
		if most.total <= own.total+size {
			return false
		}
		oldest := most.answers[0]
		_ = http.NewResponseController(oldest.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // fails only if the client has gone
		o.remove(oldest)
	}
	a.size, own.answers, o.clients[a.client] = size, append(own.answers, a), own
	own.total += size
	o.total += size
	return true
}

func (o *outflow) release(a *answer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if a.size > 0 {
		o.remove(a)
	}
}

func (o *outflow) remove(a *answer) {
	own := o.clients[a.client]
	own.answers = slices.DeleteFunc(own.answers, func(other *answer) bool { return other == a })
	if own.total -= a.size; own.total == 0 {
		delete(o.clients, a.client)
	}
	o.total, a.size = o.total-a.size, 0
}

// An answer counts its large writes in an outflow, so a handler writes all that it
// holds in one call. The status waits for the first, which may yet be refused.
type answer struct {
	http.ResponseWriter
	outflow *outflow
	client  string
	size    int // counted now; it belongs to the outflow

	status     int // not yet sent
	begun, cut bool
	refusal    error
}

func (a *answer) WriteHeader(status int) { a.status = cmp.Or(a.status, status) }

func (a *answer) Write(p []byte) (int, error) {
	if a.refusal == nil && len(p) > smallAnswer {
		if a.outflow.admit(a, len(p)) {
			defer a.outflow.release(a)
		} else {
			a.refuse()
		}
	}
	if a.refusal != nil {
		return 0, a.refusal
	}
	a.begin()
	return a.ResponseWriter.Write(p)
}

// refuse answers 503, or cuts short an answer that has begun.
func (a *answer) refuse() {
	problem := feedhttp.NewProblem(http.StatusServiceUnavailable, "busy",
		"Answers that wait for their readers fill the limit of %d MiB; ask again after Retry-After, or for a smaller page.", answerMemory>>20)
	a.refusal, problem.RetryAfter = problem, time.Second
	if a.cut, a.begun = a.begun, true; !a.cut {
		a.Header().Del("Content-Length")
		a.Header().Set("Cache-Control", "no-store")
		feedhttp.WriteError(a.ResponseWriter, problem)
	}
}

// end breaks the connection of an answer that was cut short, so that no client takes a part for the whole.
func (a *answer) end() {
	if a.begin(); a.cut {
		panic(http.ErrAbortHandler)
	}
}

func (a *answer) begin() {
	if !a.begun && a.status != 0 {
		a.ResponseWriter.WriteHeader(a.status)
	}
	a.begun = true
}

// FlushError and Unwrap are for [http.ResponseController].
func (a *answer) FlushError() error {
	a.begin()
	return http.NewResponseController(a.ResponseWriter).Flush()
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
