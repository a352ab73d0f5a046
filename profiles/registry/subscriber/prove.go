package subscriber

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry"
)

// The verdicts of a [Proof].
const (
	Proved               = "proved"
	ProvedFromCheckpoint = "proved from checkpoint"
	Differs              = "differs"
	FeedUnavailable      = "feed unavailable"
)

// The kinds of [Finding].
const (
	FindingDiffers     = "differs"     // the listing is not what the agent signed
	FindingUnavailable = "unavailable" // something that the proof needs could not be had
	FindingOperator    = "operator"    // the operator's word, not the agent's
	FindingLater       = "later"       // the agent signed a change after the record's source
	FindingSkipped     = "skipped"     // a signed entry has a payload that no fold can use
	FindingUnchecked   = "unchecked"   // a limit of the proof
)

// ErrNotListed says that a registry's log does not list an agent.
var ErrNotListed = errors.New("the log does not list the agent")

// A Proof is the outcome of checking one listing.
type Proof struct {
	Verdict string `json:"verdict"`
	AgentID string `json:"agent_id"`
	// RegistryID signed the listing, in the entry LogSeq.
	RegistryID string `json:"registry_id"`
	LogSeq     int64  `json:"log_seq"`
	registry.Listing
	// Source is the entry of the agent's feed that the record says it rests on.
	Source feed.Position `json:"source"`
	// Checkpoint is set if the agent's feed could be read only from that seq.
	Checkpoint *int64 `json:"checkpoint,omitzero"`
	// FirstHand says that the feed was read from the agent, not only through the
	// registry, which could hold back its latest entries.
	FirstHand bool      `json:"first_hand"`
	Findings  []Finding `json:"findings"`
	// Fork is set if the agent has signed two histories.
	Fork *feed.Fork `json:"fork,omitzero"`
}

// A Finding is one thing that a proof has to say. Its text may quote an agent or a registry.
type Finding struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// OK reports whether the listing is proved.
func (p *Proof) OK() bool { return p.Verdict == Proved || p.Verdict == ProvedFromCheckpoint }

func (p *Proof) findf(kind, format string, args ...any) {
	p.Findings = append(p.Findings, Finding{kind, fmt.Sprintf(format, args...)})
}

func (p *Proof) conclude() {
	p.Verdict = Proved
	if p.Checkpoint != nil {
		p.Verdict = ProvedFromCheckpoint
	}
	for _, finding := range p.Findings {
		switch finding.Kind {
		case FindingDiffers:
			p.Verdict = Differs
			return
		case FindingUnavailable:
			p.Verdict = FeedUnavailable
		}
	}
}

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
	// Strangers fetches from the URL that the agent or its record names, and
	// should refuse private addresses. If it is nil, that URL is not fetched.
	Strangers *http.Client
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
		err := p.Log.Follow(ctx, place, func(run feedhttp.Run) error {
			place = run.Place
			if run.Adopted {
				directory, err := Snapshot(ctx, p.Log, &run.Entries[0])
				if err != nil {
					return err
				}
				standing = ErrNotListed
				if listing, listed := directory[proof.AgentID]; listed {
					proof.Listing, proof.LogSeq, proof.RegistryID, standing = listing, run.Entries[0].Seq, run.Entries[0].FeedID, nil
				}
			}
			for i := range run.Entries {
				e := &run.Entries[i]
				// The canonical form of a DID has no escapes.
				if !bytes.Contains(e.Payload, []byte(proof.AgentID)) {
					continue
				}
				switch change, _ := registry.ReadChange(e); {
				case change == nil || change.AgentID != proof.AgentID:
				case change.Type == registry.TypeDeregistered:
					standing = fmt.Errorf("%w: entry %d deregistered it (%.80q)", ErrNotListed, e.Seq, change.Reason)
				default:
					proof.Listing, proof.LogSeq, proof.RegistryID, standing = change.Listing, e.Seq, e.FeedID, nil
				}
			}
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
	// A feed may say that it has moved. The record's URL serves until the feed has said where it is.
	const moves = 3
	tried := map[string]bool{"": true, p.FeedURL: true}
	for range moves {
		url := cmp.Or(h.state.FeedURL, h.record.Metadata.Basis.FeedURL)
		if tried[url] || p.Strangers == nil {
			break
		}
		tried[url] = true
		// Whoever runs a URL that only the record names, it may be the registry.
		if read("the feed's own URL", url, feedhttp.Client{HTTP: p.Strangers}) && url == h.state.FeedURL {
			h.proof.FirstHand = true
		}
	}
	if !h.proof.FirstHand && h.atSource != nil {
		h.proof.findf(FindingUnchecked, "the feed was not read from the agent itself, so the registry could be holding back entries after %d", h.place.At.Seq)
	}
}
