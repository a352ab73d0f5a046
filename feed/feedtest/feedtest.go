// Package feedtest has publishers for tests: honest ones, and ones that
// misbehave on request.
package feedtest

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// A Feed is a publisher that keeps its log in memory. It is safe for
// concurrent use, and panics on a payload or document that it cannot sign.
type Feed struct {
	// Now, if set before the first entry, dates what the feed signs.
	Now func() time.Time

	signer *feed.Signer

	mu        sync.Mutex
	entries   []feed.Entry
	head      *feed.Head
	documents map[string][]byte
	pageSize  int
	tamper    func(*feed.Page)
	intercept http.Handler
}

// New returns an empty feed whose key is derived from a name, so that the
// same calls give the same bytes. Anyone can sign for such a key.
func New(name string) *Feed {
	seed := sha256.Sum256([]byte(name))
	return &Feed{signer: must(feed.NewSigner(seed[:])), documents: map[string][]byte{}}
}

// ID returns the feed's DID.
func (f *Feed) ID() string { return f.signer.ID() }

// Signer returns the feed's key, for objects that an honest feed would not sign.
func (f *Feed) Signer() *feed.Signer { return f.signer }

// Append signs a payload as the next entry.
func (f *Feed) Append(payload any) feed.Entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	tip := f.tip()
	e := must(f.signer.Entry(tip, f.stamp(tip.Since()+1), payload))
	f.entries, f.head = append(f.entries, e), nil
	return e
}

// AddDocument serves a JSON value beside the feed, and returns its digest.
func (f *Feed) AddDocument(document any) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	body := must(feed.Marshal(document))
	digest := feed.Digest(body)
	f.documents[digest] = body
	return digest
}

// Document returns the document with a digest, or nil.
func (f *Feed) Document(digest string) []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.documents[digest]
}

// Entries returns the log.
func (f *Feed) Entries() []feed.Entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.entries)
}

// Tip returns the position of the last entry.
func (f *Feed) Tip() feed.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tip()
}

func (f *Feed) tip() feed.Position {
	if len(f.entries) == 0 {
		return feed.Position{}
	}
	return f.entries[len(f.entries)-1].Position()
}

// Page returns an honest page of up to limit entries after since; 0 is no limit.
func (f *Feed) Page(since int64, limit int) *feed.Page {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.entries) == 0 {
		return feed.NewPage(f.ID(), since, nil, nil)
	}
	if f.head == nil {
		f.head = f.signer.Head(f.tip(), f.stamp(f.tip().Seq))
	}
	entries := f.entries[min(max(since+1-f.entries[0].Seq, 0), int64(len(f.entries))):]
	if limit > 0 {
		entries = entries[:min(limit, len(entries))]
	}
	head := *f.head
	return feed.NewPage(f.ID(), since, slices.Clone(entries), &head)
}

// Branch returns a feed with the same key and documents, and the first n
// entries. Left as it is, it is a lagging replica; appended to, it is a fork.
func (f *Feed) Branch(n int) *Feed {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &Feed{Now: f.Now, signer: f.signer, entries: slices.Clone(f.entries[:n]), documents: maps.Clone(f.documents)}
}

// Prune drops the entries before a seq.
func (f *Feed) Prune(seq int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries = f.entries[seq-f.entries[0].Seq:]
}

// Succeed returns a feed with the key derived from name, which continues this
// feed's chain with a payload. It has this feed's documents.
func (f *Feed) Succeed(name string, payload any) *Feed {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := New(name)
	next.documents = maps.Clone(f.documents)
	next.entries = []feed.Entry{must(next.signer.Entry(f.tip(), f.stamp(f.tip().Seq+1), payload))}
	return next
}

// SetPageSize makes the feed serve pages of at most n entries.
func (f *Feed) SetPageSize(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pageSize = n
}

// Tamper passes each page to alter before it is served; nil stops that.
func (f *Feed) Tamper(alter func(*feed.Page)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tamper = alter
}

// Intercept makes h, such as a [Feed.Branch], answer in the feed's place; nil stops that.
func (f *Feed) Intercept(h http.Handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.intercept = h
}

// ServeHTTP serves documents at any path that ends in documents/<hex>, and the feed at any other.
func (f *Feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	intercept, tamper, pageSize := f.intercept, f.tamper, f.pageSize
	f.mu.Unlock()
	if intercept != nil {
		intercept.ServeHTTP(w, r)
		return
	}
	if dir, digits := path.Split(r.URL.Path); strings.HasSuffix(dir, "/documents/") {
		digest, _ := feed.DigestFromHex(digits)
		if body := f.Document(digest); body != nil {
			feedhttp.WriteJSON(w, body)
		} else {
			http.NotFound(w, r)
		}
		return
	}
	server := feedhttp.Server{Page: func(_ context.Context, since int64, limit int) (feedhttp.Served, error) {
		if pageSize > 0 {
			limit = pageSize
		}
		page := f.Page(since, limit)
		if tamper != nil {
			tamper(page)
		}
		data, err := page.MarshalJSON()
		return feedhttp.Served{JSON: data}, err
	}}
	server.ServeHTTP(w, r)
}

// Serve starts a loopback server for the feed, and returns the feed's URL.
// t is a test, whose end stops the server.
func (f *Feed) Serve(t interface{ Cleanup(func()) }) string {
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return server.URL + "/feed"
}

// stamp gives each seq a second of its own, unless there is a clock.
func (f *Feed) stamp(seq int64) string {
	if f.Now != nil {
		return feed.Timestamp(f.Now(), "")
	}
	return feed.Timestamp(time.Date(2027, 1, 1, 0, 0, int(seq), 0, time.UTC), "")
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
