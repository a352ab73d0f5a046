// Package judge tells tests whether a registry has kept its word. It reads the
// registry over HTTP, and has a verifier and folds of its own, so that a fault
// in the product's cannot excuse itself.
package judge

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

// ErrNoAnswer marks a request that failed, which says nothing against the log.
var ErrNoAnswer = errors.New("no answer")

// A Follower holds all that a log of one key has shown it, and refuses anything
// that differs. The zero value starts at the first entry.
type Follower struct {
	mu      sync.Mutex
	id      string
	hashes  []string       // of the entries, by seq
	heads   map[int]string // seen, and not yet reached
	head    int            // how many entries the newest head covers
	stamp   string
	listed  map[string]string // from an agent to the digest of its record
	changes []change
}

type change struct {
	Type      string
	AgentID   string `json:"agent_id"`
	FactsHash string `json:"facts_hash"`
}

// signed is an entry or a head.
type signed struct {
	FeedID   string `json:"feed_id"`
	Seq      int
	IssuedAt string `json:"issued_at"`
	PrevHash string `json:"prev_hash"`
	Hash     string `json:"entry_hash"`
	Payload  change
}

// Head returns the seq of the newest head seen, or -1.
func (f *Follower) Head() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(f.head) - 1
}

// Read takes one page from the registry at a base URL, asking with more
// parameters such as "&wait=1s", and reports whether it ends at the head.
// One goroutine reads at a time.
func (f *Follower) Read(ctx context.Context, base, parameters string) (atHead bool, err error) {
	var page struct {
		Entries []json.RawMessage
		Head    *json.RawMessage
	}
	if _, err := get(ctx, fmt.Sprintf("%s/feed?since=%d%s", base, len(f.hashes)-1, parameters), &page); err != nil {
		return false, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listed == nil {
		f.listed, f.heads = map[string]string{}, map[int]string{}
	}
	head := signed{Seq: -1}
	if page.Head != nil {
		if head, err = f.verify(*page.Head); err != nil {
			return false, err
		}
		if seen, ok := f.heads[head.Seq]; ok && seen != head.Hash {
			return false, fmt.Errorf("fork: two heads at %d", head.Seq)
		}
		f.heads[head.Seq] = head.Hash
	}
	if head.Seq+1 < f.head {
		return false, fmt.Errorf("loss: the head went back from %d to %d", f.head-1, head.Seq)
	}
	f.head = head.Seq + 1
	for _, raw := range page.Entries {
		if err := f.take(raw); err != nil {
			return false, err
		}
	}
	for seq, hash := range f.heads {
		if seq < len(f.hashes) {
			if delete(f.heads, seq); f.hashes[seq] != hash {
				return false, fmt.Errorf("fork: head %d names another entry", seq)
			}
		}
	}
	if len(f.hashes) > f.head || len(page.Entries) == 0 && len(f.hashes) < f.head {
		return false, fmt.Errorf("the entries end at %d, and the head is at %d", len(f.hashes)-1, head.Seq)
	}
	return len(f.hashes) == f.head, nil
}

func (f *Follower) catchUp(base string) (err error) {
	for atHead := false; !atHead && err == nil; {
		atHead, err = f.Read(context.Background(), base, "")
	}
	return err
}

func (f *Follower) take(raw []byte) error {
	e, err := f.verify(raw)
	if err != nil {
		return err
	}
	previous := ""
	if n := len(f.hashes); n > 0 {
		previous = f.hashes[n-1]
	}
	was, listed := f.listed[e.Payload.AgentID]
	switch c := e.Payload; {
	case e.Seq != len(f.hashes) || e.PrevHash != previous:
		return fmt.Errorf("fork: entry %d does not follow entry %d", e.Seq, len(f.hashes)-1)
	case e.Hash != digest(without(raw, "signature", "entry_hash")):
		return fmt.Errorf("entry %d has the wrong hash", e.Seq)
	case e.IssuedAt < f.stamp:
		return fmt.Errorf("entry %d is dated %s, after one dated %s", e.Seq, e.IssuedAt, f.stamp)
	case c.Type == "registry/agent-registered" && !listed, c.Type == "registry/agent-updated" && listed && c.FactsHash != was:
		f.listed[c.AgentID], f.changes = c.FactsHash, append(f.changes, c)
	case c.Type == "registry/agent-deregistered" && listed:
		delete(f.listed, c.AgentID)
	case c.Type != "feed/state-checkpoint":
		return fmt.Errorf("entry %d, %s, is no change of %s", e.Seq, c.Type, c.AgentID)
	}
	f.hashes, f.stamp = append(f.hashes, e.Hash), e.IssuedAt
	return nil
}

func (f *Follower) verify(raw []byte) (signed, error) {
	var object struct {
		signed
		Signature string
	}
	if err := json.Unmarshal(raw, &object); err != nil {
		return signed{}, err
	}
	if f.id == "" {
		f.id = object.FeedID
	}
	key, err := feed.PublicKey(f.id)
	signature, _ := base64.StdEncoding.DecodeString(object.Signature)
	if err != nil || object.FeedID != f.id || !ed25519.Verify(key, without(raw, "signature"), signature) {
		return signed{}, fmt.Errorf("the object at %d is not signed by %s", object.Seq, f.id)
	}
	return object.signed, nil
}

// without returns the RFC 8785 form of an object that has parsed, less some members.
func without(raw []byte, names ...string) []byte {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(raw, &members)
	for _, name := range names {
		delete(members, name)
	}
	rest, _ := json.Marshal(members)
	_ = (*jsontext.Value)(&rest).Canonicalize() // a failure shows as a wrong hash or signature
	return rest
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func get(ctx context.Context, url string, out any) (body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%w from %s: %s %.200s", ErrNoAnswer, url, response.Status, body), err)
	}
	return body, json.Unmarshal(body, out)
}
