package bus

import (
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// A Kind is what a job is for.
type Kind uint8

// The kinds of job.
const (
	Poll          Kind = iota // read a feed's new entries
	Fetch                     // fetch its missing documents
	SeekSuccessor             // look for the successor of a rotated feed
)

// A Job is all that a worker needs: workers hold no state.
type Job struct {
	_          struct{} `cbor:",toarray"`
	Ticket     uint64
	Kind       Kind
	Generation int64
	Cursor     feed.Cursor // as committed
	URL        string
	Trusted    bool   // the operator gave URL
	MoveTo     string // the URL that the agent has signed, if it is another
	Validator  string
	Missing    []string // digests of documents to fetch
	Successor  string
}

// A Run is what the writer places at a time: verified entries, documents that
// match their digests, or the end of a job or a push.
type Run struct {
	_          struct{} `cbor:",toarray"`
	FeedID     string
	Generation int64
	Pushed     bool // whoever sent it is anonymous

	Entries []feed.Entry // contiguous
	Head    *feed.Head   // of their page
	Adopt   bool         // the first entry is a checkpoint at which to join a pruned feed

	Documents []Document
	Conflict  *Conflict
	Outcome   *Outcome // of a job, on its last run
	// Ticket is that of the job or push that this run ends, or 0.
	Ticket uint64
	// Working, if set, is the ticket of a job that goes on, and all that the run says.
	Working uint64
}

// awaited reports whether a caller waits for the run's commit. A job's ticket comes with an outcome.
func (r *Run) awaited() bool { return r.Ticket != 0 && r.Outcome == nil }

// A Document is canonical bytes, and their digest.
type Document struct {
	_      struct{} `cbor:",toarray"`
	Digest string
	Body   []byte
}

// A Conflict is the validly signed objects of a page that did not fit the
// cursor. The writer, which has the history, tells a fork from lag.
type Conflict struct {
	_       struct{} `cbor:",toarray"`
	Objects []feed.Signed
}

// An Outcome is how a job ended.
type Outcome struct {
	_          struct{} `cbor:",toarray"`
	Kind       Kind
	Problem    *feedhttp.Trouble
	RetryAfter time.Duration
	Last       int64  // the seq that the worker's walk came to
	Validator  string // good once Last is committed
	URL        string // the job's
	MoveTo     string // the job's
	Moved      bool   // a page that reaches the cursor verified at MoveTo
	Documents  Attempt
	Successor  *Successor
}

// An Attempt is how far a job got with a feed's missing documents.
type Attempt uint8

// The attempts.
const (
	Untried    Attempt = iota
	Unfinished         // time ran out, and going on at once may get more
	Tried              // what is still missing has failed
)

// A Successor is where a page signed by a rotated feed's successor verified.
type Successor struct {
	_         struct{} `cbor:",toarray"`
	URL       string
	Continues bool // it continues the old chain, rather than starting at 0
	Located   bool // it has signed that this is where its feed is
}

// A Verdict is where the writer placed a run.
type Verdict uint8

// The verdicts.
const (
	Held        Verdict = iota // all that it had is committed, now or before
	Gap                        // it starts past the cursor
	Lag                        // its head is an older entry of the same history
	Fork                       // it proved a fork
	Conflicting                // it does not fit, and proves nothing
	Disowned                   // the subscription has changed or gone since it was sent
	Failed                     // it could not be applied
)

// A Receipt tells whoever holds a ticket what was committed. It does not travel on the bus.
type Receipt struct {
	Ticket  uint64
	Verdict Verdict
}

// RunSize bounds the entries and documents of one run, so that it fits NATS's
// default limit of 1 MiB on a message.
const RunSize = 900 << 10

// EntrySize is at least what an entry adds to a run.
func EntrySize(e *feed.Entry) int { return 420 + len(e.IssuedAt) + len(e.Type) + len(e.Payload) }

// Size is at least what the run's entries and documents take.
func (r *Run) Size() (size int) {
	for i := range r.Entries {
		size += EntrySize(&r.Entries[i])
	}
	for _, d := range r.Documents {
		size += d.Size()
	}
	return size
}

// Size is at least what a document adds to a run.
func (d Document) Size() int { return 100 + len(d.Body) }
