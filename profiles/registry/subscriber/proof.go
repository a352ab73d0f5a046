package subscriber

import (
	"fmt"

	"verifeed/feed"
	"verifeed/profiles/registry"
)

// A Verdict is the conclusion of a [Proof].
type Verdict string

// The verdicts.
const (
	Proved               Verdict = "proved"
	ProvedFromCheckpoint Verdict = "proved from checkpoint"
	Differs              Verdict = "differs"
	FeedUnavailable      Verdict = "feed unavailable"
)

// A FindingKind is how a [Finding] bears on the verdict.
type FindingKind string

// The kinds of finding.
const (
	FindingDiffers     FindingKind = "differs"     // the listing is not what the agent signed
	FindingUnavailable FindingKind = "unavailable" // something that the proof needs could not be had
	FindingOperator    FindingKind = "operator"    // the operator's word, not the agent's
	FindingLater       FindingKind = "later"       // the agent signed a change after the record's source
	FindingSkipped     FindingKind = "skipped"     // a signed entry has a payload that no fold can use
	FindingUnchecked   FindingKind = "unchecked"   // a limit of the proof
)

// A Proof is the outcome of checking one listing.
type Proof struct {
	Verdict Verdict `json:"verdict"`
	AgentID string  `json:"agent_id"`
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
	Kind FindingKind `json:"kind"`
	Text string      `json:"text"`
}

// OK reports whether the listing is proved.
func (p *Proof) OK() bool { return p.Verdict == Proved || p.Verdict == ProvedFromCheckpoint }

func (p *Proof) findf(kind FindingKind, format string, args ...any) {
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
