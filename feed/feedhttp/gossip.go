package feedhttp

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
)

// Limits on a message of gossip. An answer may have twice the items, and twice the size.
const (
	MaxGossipItems = 1000 // heads and proofs together
	MaxGossipSize  = 4 << 20
)

// A Gossip is what one registry tells another, and the answer. Its heads and
// evidence carry their own signatures, so nothing rests on who sent it.
type Gossip struct {
	Heads    []feed.Head `json:"heads,omitempty"`
	Evidence []feed.Fork `json:"evidence,omitempty"`
	// Cursor, if set, asks for the feeds that have changed after it; 0 asks for all.
	// In the answer it is what to ask with next.
	Cursor *int64 `json:"cursor,omitzero"`
	// More says, in an answer, that further changes are waiting.
	More bool `json:"more,omitzero"`
}

// Items returns the number of heads and proofs.
func (g *Gossip) Items() int { return len(g.Heads) + len(g.Evidence) }

// ParseGossip reads a message of at most maxItems, without verifying anything in it.
func ParseGossip(data []byte, maxItems int) (*Gossip, error) {
	g := new(Gossip)
	if err := json.Unmarshal(data, g); err != nil {
		if reason := feed.ReasonOf(err); reason != "" {
			return nil, err
		}
		return nil, &feed.Error{Reason: feed.MalformedJSON, Seq: feed.NoSeq, Message: "the message is not an object with heads, evidence and a cursor"}
	}
	if g.Items() > maxItems {
		return nil, &feed.Error{Reason: feed.TooLarge, Seq: feed.NoSeq, Message: fmt.Sprintf("the message has more than the limit of %d heads and proofs", maxItems)}
	}
	return g, nil
}

// Gossip sends a message to the registry at a base URL, and returns its answer.
func (c Client) Gossip(ctx context.Context, registryURL string, message *Gossip) (*Gossip, error) {
	data, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	data, err = c.exchange(ctx, http.MethodPost, Route(registryURL, "/v1/gossip"), data, 2*MaxGossipSize)
	if err != nil {
		return nil, err
	}
	return ParseGossip(data, 2*MaxGossipItems)
}
