package feedhttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
)

// A Witness is a registry that verifies the same feed as a [Follower] does.
type Witness struct {
	ID     string // its log's DID, or an earlier one
	URL    string // its base URL
	Client Client
}

// UnmarshalText reads DID@URL.
func (w *Witness) UnmarshalText(text []byte) (err error) {
	id, url, _ := strings.Cut(string(text), "@")
	if _, err := feed.PublicKey(id); err != nil {
		return errors.New("a witness is DID@URL, such as did:key:z6Mk...@https://witness.example; `registry status` there prints the DID")
	}
	w.ID = id
	w.URL, err = BaseURL(url)
	return err
}

// CheckWitnesses returns what is wrong with a choice of witnesses and a quorum.
func CheckWitnesses(witnesses []Witness, quorum int) error {
	seen := map[string]bool{}
	for _, w := range witnesses {
		if seen[w.ID] {
			return fmt.Errorf("the witness %s is named twice", w.ID)
		}
		seen[w.ID] = true
	}
	if quorum < 0 || quorum > len(witnesses) {
		return fmt.Errorf("the quorum must be from 0 to the number of witnesses, which is %d", len(witnesses))
	}
	return nil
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
	data, err := c.exchange(ctx, http.MethodGet, target, nil, MaxGossipSize)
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
