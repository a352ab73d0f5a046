package subscriber

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// compareText makes the record again from the agent's documents, and notes
// where the registry's differs. Their capabilities, these names, already agree.
func (h *history) compareText(ctx context.Context, record []byte, names []string) {
	all := h.facts(ctx)
	// A capability is listed bare until the registry has its document.
	described := map[string]*capability.Facts{}
	for _, skill := range h.record.Skills {
		digest := h.atSource.Capabilities[skill.ID].FactsHash
		switch {
		case !feed.IsDigest(digest):
		case same(skill, capability.Skill{ID: skill.ID}):
			if f := all[digest]; f != nil && !same(skill, f.Skill(skill.ID)) {
				h.proof.findf(FindingUnchecked, "%q is listed without the description that its document gives", skill.ID)
			}
		case all[digest] == nil:
			h.proof.findf(FindingUnavailable, "no server has the document that describes %q, so the record's text is not checked", skill.ID)
			return
		default:
			described[digest] = all[digest]
		}
	}
	// A document that says nothing of its skill still names the agent, if the registry has it.
	silent := maps.Clone(described)
	for name, c := range h.atSource.Capabilities {
		if f := all[c.FactsHash]; f != nil && same(f.Skill(name), capability.Skill{ID: name}) {
			silent[c.FactsHash] = f
		}
	}
	var (
		best      *registry.Record
		bestScore = math.MaxInt
	)
	for _, inHand := range []map[string]*capability.Facts{silent, described} {
		for _, lead := range h.leads(names) {
			if bestScore == 0 {
				break
			}
			made := h.remake(inHand, lead)
			score := 2 * len(differing(outline(made), outline(h.record)))
			if made.Endpoint() != h.record.Endpoint() {
				score++
			}
			if score < bestScore {
				best, bestScore = made, score
			}
		}
	}
	if endpoint := h.record.Endpoint(); endpoint != "" && endpoint != best.Endpoint() {
		h.proof.findf(FindingOperator, "the endpoint %q; the agent's own is %q", endpoint, best.Endpoint())
		best.Endpoints.Static = []string{endpoint}
	}
	for _, field := range differing(best, jsontext.Value(record)) {
		h.proof.findf(FindingDiffers, "the record's %q is not what the agent's documents say", field)
	}
}

// facts fetches the documents that the capabilities at the source name.
func (h *history) facts(ctx context.Context) map[string]*capability.Facts {
	var (
		facts = map[string]*capability.Facts{}
		mu    sync.Mutex
		group errgroup.Group
	)
	group.SetLimit(fetches)
	named := h.atSource.Documents()
	for _, digest := range named {
		group.Go(func() error {
			if data, err := h.document(ctx, digest, feedhttp.MaxDocumentSize); err == nil {
				f := capability.ReadFacts(data)
				mu.Lock()
				defer mu.Unlock()
				facts[digest] = f
			}
			return nil
		})
	}
	_ = group.Wait() // a document that is missing is judged by the caller
	return facts
}

// leads returns the capabilities that the registry may rightly hold to be the
// latest announced, after "" for the order at the source. A checkpoint does
// not keep the order of the capabilities in it.
func (h *history) leads(names []string) []string {
	leads, seen := []string{""}, map[string]bool{}
	for _, name := range names {
		c := h.atSource.Capabilities[name]
		if !seen[c.FactsHash] && (h.reannounced[name] || h.proof.Checkpoint != nil && c.Seq == *h.proof.Checkpoint) {
			leads, seen[c.FactsHash] = append(leads, name), true
		}
	}
	return leads
}

// remake returns the record at the source. Its source, feed URL and alias are
// the registry's own, since those are judged apart.
func (h *history) remake(inHand map[string]*capability.Facts, lead string) *registry.Record {
	basis := h.record.Metadata.Basis
	state := capability.State{Capabilities: maps.Clone(h.atSource.Capabilities), Source: basis.Source, FeedURL: basis.FeedURL}
	if c, ok := state.Capabilities[lead]; ok {
		c.Seq = math.MaxInt64
		state.Capabilities[lead] = c
	}
	facts := func(digest string) *capability.Facts { return inHand[digest] }
	return registry.NewRecord(h.proof.AgentID, &state, facts, registry.Settings{Alias: basis.Alias})
}

// outline is the part of a record that the leading document decides, less the endpoint.
func outline(r *registry.Record) registry.Record {
	o := *r
	o.Skills, o.Endpoints, o.Metadata.Basis.Capabilities = nil, registry.Endpoints{}, nil
	return o
}

// differing returns the members in which two JSON objects differ.
func differing(a, b any) (fields []string) {
	left, right := members(a), members(b)
	either := maps.Clone(left)
	maps.Copy(either, right)
	for _, field := range slices.Sorted(maps.Keys(either)) {
		if !bytes.Equal(left[field], right[field]) {
			fields = append(fields, field)
		}
	}
	return fields
}

func same(a, b any) bool { return len(differing(a, b)) == 0 }

func members(object any) map[string]jsontext.Value {
	fields := map[string]jsontext.Value{}
	// Every object here was read from JSON within the limits, or made of such.
	canonical, _ := feed.Marshal(object)
	_ = json.Unmarshal(canonical, &fields)
	return fields
}
