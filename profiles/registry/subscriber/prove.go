package subscriber

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/egress/guard"
	"verifeed/profiles/registry"
)

// ErrNotListed says that a registry's log does not list an agent.
var ErrNotListed = errors.New("the log does not list the agent")

// A Prover checks that a registry lists what an agent signed. It relies only
// on signatures and hashes: the log commits to the record, and the record must
// be what the agent's own feed and documents make.
type Prover struct {
	// Log follows the registry's log. The agent's feed is relayed from beside it.
	Log feedhttp.Follower
	// RegistryID is the log's DID. Without it the first one seen is taken.
	RegistryID string
	// FeedURL is where the caller knows the agent's feed to be, if it does.
	FeedURL string
	// AllowNetwork is the private networks to which a URL that the agent or its
	// record names may lead. Otherwise it must be public.
	AllowNetwork []netip.Prefix
}

// Prove checks one agent's listing. An error means that there is nothing to
// check: the log does not verify or list the agent, or its record cannot be had.
func (p Prover) Prove(ctx context.Context, agentID string) (*Proof, error) {
	if _, err := feed.PublicKey(agentID); err != nil {
		return nil, err
	}
	p.Log.Once = true
	proof := &Proof{AgentID: agentID}
	data, err := p.readRecord(ctx, proof)
	if err != nil {
		return nil, err
	}
	if record, err := CheckRecord(data, agentID, proof.Listing); err != nil {
		proof.findf(FindingDiffers, "%v", err)
	} else {
		proof.Source = record.Metadata.Basis.Source
		h := newHistory(proof, record)
		p.readFeed(ctx, h)
		h.compare(ctx, data)
	}
	proof.conclude()
	return proof, ctx.Err()
}

// readRecord puts the log's last word on the agent in the proof, and returns the record that it names.
func (p Prover) readRecord(ctx context.Context, proof *Proof) ([]byte, error) {
	place, standing := feedhttp.Start(p.RegistryID), ErrNotListed
	for tried := ""; ; tried = proof.FactsHash {
		err := follow(ctx, p.Log, place, func(next step) error {
			place, standing = next.Place, proof.fold(next, standing)
			return nil
		})
		if err := cmp.Or(err, standing); err != nil {
			return nil, err
		}
		data, err := p.Log.Document(ctx, place.FeedID, proof.FactsHash, registry.MaxRecordSize)
		if err == nil {
			return data, nil
		}
		// The record may have been superseded since the head was read, but that excuses it once.
		if tried != "" {
			return nil, fmt.Errorf("the record that entry %d of the log names: %w", proof.LogSeq, err)
		}
	}
}

// fold takes what a step says of the agent. standing is why the agent was not
// listed before it, or nil; the result is the same for after it.
func (p *Proof) fold(next step, standing error) error {
	list := func(listing registry.Listing, e *feed.Entry) {
		p.Listing, p.LogSeq, p.RegistryID, standing = listing, e.Seq, e.FeedID, nil
	}
	if listing, listed := next.snapshot[p.AgentID]; listed {
		list(listing, &next.Entries[0])
	} else if next.Adopted {
		standing = ErrNotListed
	}
	for i := range next.Entries {
		e := &next.Entries[i]
		// The canonical form of a DID has no escapes.
		if !bytes.Contains(e.Payload, []byte(p.AgentID)) {
			continue
		}
		switch change, _ := registry.ReadChange(e); {
		case change == nil || change.AgentID != p.AgentID:
		case change.Type == registry.TypeDeregistered:
			standing = fmt.Errorf("%w: entry %d deregistered it (%.80q)", ErrNotListed, e.Seq, change.Reason)
		default:
			list(change.Listing, e)
		}
	}
	return standing
}

// readFeed reads the agent's feed from the relay, then goes on from the
// agent's own URLs, where the registry cannot hold a withdrawal back.
func (p Prover) readFeed(ctx context.Context, h *history) {
	read := func(name, url string, client feedhttp.Client) bool {
		err := h.read(ctx, feedhttp.Follower{Client: client, URL: url, Once: true, AdoptPruned: true})
		if fork := feed.ForkOf(err); fork != nil {
			h.proof.Fork = fork
			h.proof.findf(FindingDiffers, "the agent has signed two histories, which part at or before entry %d", fork.Seq)
		} else if err != nil {
			h.proof.findf(FindingUnchecked, "%s: %v", name, err)
		}
		return err == nil
	}
	read("the registry's relay", feedhttp.Beside(p.Log.URL, "v1/agents/"+h.proof.AgentID+"/feed"), p.Log.Client)
	if p.FeedURL != "" {
		h.proof.FirstHand = read("the feed's given URL", p.FeedURL, feedhttp.Client{HTTP: p.Log.Client.HTTP})
	}
	strangers := guard.Strangers(p.AllowNetwork)
	defer strangers.CloseIdleConnections()
	// A feed may say that it has moved. The record's URL serves until the feed has said where it is.
	const moves = 3
	tried := map[string]bool{"": true, p.FeedURL: true}
	for range moves {
		url := cmp.Or(h.state.FeedURL, h.record.Metadata.Basis.FeedURL)
		if tried[url] {
			break
		}
		tried[url] = true
		// Whoever runs a URL that only the record names, it may be the registry.
		if read("the feed's own URL", url, feedhttp.Client{HTTP: strangers}) && url == h.state.FeedURL {
			h.proof.FirstHand = true
		}
	}
	if !h.proof.FirstHand && h.atSource != nil {
		h.proof.findf(FindingUnchecked, "the feed was not read from the agent itself, so the registry could be holding back entries after %d", h.place.At.Seq)
	}
}
