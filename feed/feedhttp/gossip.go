package feedhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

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
	resp, err := c.Do(ctx, http.MethodPost, Route(registryURL, "/v1/gossip"), nil, bytes.NewReader(data))
	if err == nil {
		data, err = readAll(limit(resp, "answer", 2*MaxGossipSize))
	}
	if err != nil {
		return nil, err
	}
	return ParseGossip(data, 2*MaxGossipItems)
}

// An Attestation is what a registry has seen of a feed.
type Attestation struct {
	// Head is the latest that it has verified up to.
	Head *feed.Head `json:"head,omitzero"`
	// At is the feed's own head or entry at the seq asked for, if that is before Head.
	At *feed.Signed `json:"at,omitzero"`
	// Cosignature is of At, or else of Head. A feed that has forked gets Evidence instead.
	Cosignature *feed.Cosignature `json:"cosignature,omitzero"`
	Evidence    *feed.Fork        `json:"evidence,omitzero"`
	// Rotations are the entries by which the witness's own keys have named their successors, in order.
	Rotations []feed.Entry `json:"rotations,omitempty"`
}

// Attestation asks the registry at a base URL what it has seen of a feed, at a
// seq or, with feed.NoSeq, at its head. Nothing in the answer is verified.
func (c Client) Attestation(ctx context.Context, registryURL, feedID string, seq int64) (*Attestation, error) {
	target := Route(registryURL, "/v1/heads/"+feedID)
	if seq != feed.NoSeq {
		target += "?seq=" + strconv.FormatInt(seq, 10)
	}
	resp, err := c.Do(ctx, http.MethodGet, target, nil, nil)
	if err != nil {
		return nil, err
	}
	data, err := readAll(limit(resp, "answer", MaxGossipSize))
	if err != nil {
		return nil, err
	}
	a := new(Attestation)
	return a, json.Unmarshal(data, a)
}

// Vouched returns the position in a feed for which the answer holds a valid
// cosignature, by a witness's key or by one that the key has rotated to.
func (a *Attestation) Vouched(witnessID, feedID string) (feed.Position, error) {
	c := a.Cosignature
	if c == nil || c.FeedID != feedID {
		return feed.Position{}, fmt.Errorf("it gives no cosignature for %s", feedID)
	}
	key := witnessID
	for i := range a.Rotations {
		if e := &a.Rotations[i]; key != c.WitnessID && e.FeedID == key {
			rotation, err := e.Rotation()
			if err != nil || e.Verify() != nil {
				break
			}
			key = rotation.SuccessorFeedID
		}
	}
	if key != c.WitnessID {
		return feed.Position{}, fmt.Errorf("it signs as %.80q, which is not the DID pinned", c.WitnessID)
	}
	return c.Position(), c.Verify()
}

// BaseURL checks the URL of a registry, and returns it without a closing slash or /feed.
func BaseURL(raw string) (string, error) {
	if _, err := ParseURL(raw); err != nil {
		return "", err
	}
	if strings.ContainsAny(raw, "?#") {
		return "", errors.New("a registry's URL has no query or fragment")
	}
	return strings.TrimSuffix(strings.TrimSuffix(raw, "/"), "/feed"), nil
}
