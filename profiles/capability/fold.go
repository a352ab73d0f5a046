package capability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
	"verifeed/profiles/internal/payload"
)

// An Offer is what an agent has signed about one capability.
type Offer struct {
	FactsHash string `json:"facts_hash"`
	Interface string `json:"interface"`
}

// A Snapshot is an agent's live capabilities by name. The digest of its
// canonical form is a checkpoint's state_digest.
type Snapshot map[string]Offer

// A Capability is a live offer, with what is known about it.
type Capability struct {
	Offer
	Seq int64 `json:"seq"` // of the entry that last announced it
	// Skill is what its document says of it: nil until [State.Describe] has that document.
	Skill *Skill `json:"skill,omitzero"`
}

// A State is the fold of an agent's feed. The zero value is that of an empty
// feed. It can be stored as JSON.
type State struct {
	Capabilities map[string]Capability `json:"capabilities"`
	// Source is the last entry that altered the snapshot or the feed's URL.
	Source feed.Position `json:"source"`
	// Located is whether the agent has consented to be listed, and FeedURL where it says its feed is.
	Located bool   `json:"located,omitzero"`
	FeedURL string `json:"feed_url,omitzero"`
	// Rotation is the first usable key rotation.
	Rotation *feed.Rotation `json:"rotation,omitzero"`
}

// Apply folds the next verified entry. An error means that the entry was
// skipped, and gives the cause; the fold goes on, so that a bad entry cannot
// hold back a later withdrawal. Unknown types and checkpoints change nothing.
func (s *State) Apply(e *feed.Entry) (skipped error) {
	if s.EndedAt(e.Seq - 1) {
		return nil
	}
	switch e.Type {
	case TypeAnnounced:
		if skipped = s.announce(e); skipped != nil {
			// The old interface is no longer what the agent says.
			_ = s.withdraw(e)
		}
	case TypeWithdrawn:
		skipped = s.withdraw(e)
	case TypeLocated:
		skipped = s.locate(e)
	case feed.RotationType:
		skipped = s.rotate(e)
	}
	if skipped != nil {
		return fmt.Errorf("%s: %w", e.Type, skipped)
	}
	return nil
}

// EndedAt reports whether a rotation has ended the feed at or before seq.
func (s *State) EndedAt(seq int64) bool {
	return s.Rotation != nil && seq >= s.Rotation.EffectiveFromSeq-1
}

func (s *State) announce(e *feed.Entry) error {
	var p Announced
	if err := payload.Read(e.Payload, &p); err != nil {
		return err
	}
	return s.put(&p, e.Position())
}

func (s *State) put(p *Announced, at feed.Position) error {
	old, live := s.Capabilities[p.Capability]
	if !live && len(s.Capabilities) >= MaxCapabilities {
		return fmt.Errorf("the agent already has the limit of %d live capabilities", MaxCapabilities)
	}
	c := Capability{Offer: Offer{p.FactsHash, *p.Interface}, Seq: at.Seq}
	if c.FactsHash == old.FactsHash {
		c.Skill = old.Skill
	}
	if c.Offer != old.Offer {
		s.Source = at
	}
	if s.Capabilities == nil {
		s.Capabilities = map[string]Capability{}
	}
	s.Capabilities[p.Capability] = c
	return nil
}

func (s *State) withdraw(e *feed.Entry) error {
	var p struct {
		Capability string `json:"capability" validate:"required"`
	}
	if err := payload.Read(e.Payload, &p); err != nil {
		return err
	}
	if _, live := s.Capabilities[p.Capability]; live {
		delete(s.Capabilities, p.Capability)
		s.Source = e.Position()
	}
	return nil
}

func (s *State) locate(e *feed.Entry) error {
	var p Located
	if err := payload.Read(e.Payload, &p); err != nil {
		return err
	}
	if *p.URL != s.FeedURL {
		s.Source = e.Position()
	}
	s.Located, s.FeedURL = true, *p.URL
	return nil
}

func (s *State) rotate(e *feed.Entry) error {
	rotation, err := e.Rotation()
	if err == nil && s.Rotation == nil {
		s.Rotation = &rotation
	}
	return err
}

// Snapshot returns the live offers.
func (s *State) Snapshot() Snapshot {
	snapshot := make(Snapshot, len(s.Capabilities))
	for name, c := range s.Capabilities {
		snapshot[name] = c.Offer
	}
	return snapshot
}

// Restore returns the state at a checkpoint, from its snapshot document, whose
// digest the caller has checked. What a fold would skip is left out. With no
// snapshot, or one that is not an object, there are no capabilities.
func Restore(checkpoint feed.Position, snapshot []byte) State {
	s := State{Source: checkpoint}
	var offers map[string]jsontext.Value
	if json.Unmarshal(snapshot, &offers) != nil {
		return s
	}
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		var offer struct {
			FactsHash string  `json:"facts_hash"`
			Interface *string `json:"interface"`
		}
		err := json.Unmarshal(offers[name], &offer)
		if p := (Announced{TypeAnnounced, name, offer.Interface, offer.FactsHash}); err == nil && payload.Check(&p) == nil {
			_ = s.put(&p, checkpoint) // past the limit it is left out
		}
	}
	return s
}

// Describe gives each undescribed capability its skill, if facts has its
// document: facts returns nil for a document that is not in hand.
func (s *State) Describe(facts func(digest string) *Facts) {
	var undescribed []string
	for name, c := range s.Capabilities {
		if c.Skill == nil && feed.IsDigest(c.FactsHash) {
			undescribed = append(undescribed, name)
		}
	}
	// In the order of their announcements, so that the one which leads a record is read last.
	slices.SortFunc(undescribed, func(a, b string) int { return cmp.Compare(s.Capabilities[a].Seq, s.Capabilities[b].Seq) })
	var digests []string
	naming := map[string][]string{} // so that each document is read once
	for _, name := range undescribed {
		digest := s.Capabilities[name].FactsHash
		if naming[digest] == nil {
			digests = append(digests, digest)
		}
		naming[digest] = append(naming[digest], name)
	}
	for _, digest := range digests {
		f := facts(digest)
		if f == nil {
			continue
		}
		for _, name := range naming[digest] {
			c := s.Capabilities[name]
			c.Skill = new(f.Skill(name))
			s.Capabilities[name] = c
		}
	}
}

// Documents returns, sorted, the full digests that live capabilities name.
func (s *State) Documents() (named []string) {
	for _, c := range s.Capabilities {
		if feed.IsDigest(c.FactsHash) {
			named = append(named, c.FactsHash)
		}
	}
	slices.Sort(named)
	return slices.Compact(named)
}
