package subscriber

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// maxSkips is how many skipped entries a proof names.
const maxSkips = 20

// maxAgentSnapshotSize is above the largest that the limits on an agent allow.
const maxAgentSnapshotSize = 16 << 20

// A history is the fold of an agent's feed, as far as any server has shown it.
type history struct {
	proof  *Proof
	record *registry.Record

	servers []feedhttp.Follower // that were asked for it
	place   feedhttp.Place
	state   capability.State
	skips   int

	atSource *capability.State // the fold at the record's source, once that is passed
	// reannounced is the capabilities announced again, unchanged, after the
	// source. That moves no source, and may change which document leads the record.
	reannounced map[string]bool
}

func newHistory(proof *Proof, record *registry.Record) *history {
	return &history{proof: proof, record: record, place: feedhttp.Start(proof.AgentID), reannounced: map[string]bool{}}
}

var errEnded = errors.New("a key rotation has ended the feed")

// read folds whatever a server has beyond the entries already folded.
func (h *history) read(ctx context.Context, server feedhttp.Follower) error {
	h.servers = append(h.servers, server)
	if h.ended() {
		return nil
	}
	err := server.Follow(ctx, h.place, func(run feedhttp.Run) error {
		if run.Adopted {
			if err := h.adopt(ctx, &run.Entries[0]); err != nil {
				return err
			}
		}
		for i := range run.Entries {
			h.apply(&run.Entries[i])
		}
		if h.place = run.Place; h.ended() {
			return errEnded
		}
		return nil
	})
	if errors.Is(err, errEnded) {
		return nil
	}
	return err
}

func (h *history) ended() bool { return h.place.FeedID != h.proof.AgentID }

func (h *history) adopt(ctx context.Context, e *feed.Entry) error {
	checkpoint, err := e.Checkpoint()
	if err != nil {
		return err
	}
	snapshot, err := feed.Marshal(h.record.Metadata.Basis.Capabilities)
	if err != nil || feed.Digest(snapshot) != checkpoint.StateDigest {
		if snapshot, err = h.document(ctx, checkpoint.StateDigest, maxAgentSnapshotSize); err != nil {
			return fmt.Errorf("the snapshot of checkpoint %d: %w", e.Seq, err)
		}
	}
	located := h.state.FeedURL
	h.state = capability.Restore(e.Position(), snapshot)
	h.state.FeedURL = located
	if h.atSource == nil {
		h.proof.Checkpoint = new(e.Seq)
	}
	return nil
}

func (h *history) apply(e *feed.Entry) {
	if err := h.state.Apply(e); err != nil {
		if h.skips++; h.skips <= maxSkips {
			h.proof.findf(FindingSkipped, "entry %d: %v", e.Seq, err)
		}
	}
	switch source := h.proof.Source; {
	case h.atSource == nil && e.Seq >= source.Seq:
		if e.Seq == source.Seq && e.Hash != source.Hash {
			h.proof.findf(FindingDiffers, "the record's source is not the agent's entry %d", e.Seq)
		}
		h.atSource = new(h.state)
		h.atSource.Capabilities = maps.Clone(h.state.Capabilities)
	case h.atSource != nil && h.state.Source == h.atSource.Source && e.Type == capability.TypeAnnounced:
		for name, c := range h.state.Capabilities {
			if c.Seq == e.Seq {
				h.reannounced[name] = true
			}
		}
	}
}

// document asks each server for a document, until one has it.
func (h *history) document(ctx context.Context, digest string, maxSize int) (data []byte, err error) {
	for _, server := range h.servers {
		if data, err = server.Document(ctx, h.proof.AgentID, digest, maxSize); err == nil {
			break
		}
	}
	return data, err
}

// compare notes each way in which the record departs from the feed.
func (h *history) compare(ctx context.Context, record []byte) {
	proof, basis := h.proof, h.record.Metadata.Basis
	if h.skips > maxSkips {
		proof.findf(FindingSkipped, "%d more entries", h.skips-maxSkips)
	}
	if h.atSource == nil {
		proof.findf(FindingUnavailable, "no server has shown the agent's feed as far as the record's source, entry %d", proof.Source.Seq)
		return
	}
	listed, signed, latest := Routes{Capabilities: basis.Capabilities}, Routes{Capabilities: h.atSource.Snapshot()}, Routes{Capabilities: h.state.Snapshot()}
	wrong := difference("", 0, signed, listed, "")
	for _, event := range wrong {
		proof.findf(FindingDiffers, map[EventKind]string{
			Gained:  "the record lists %q, which the agent does not offer as of entry %d",
			Changed: "the record gives %q another interface or document than the agent does as of entry %d",
			Lost:    "the record leaves out %q, which the agent offers as of entry %d",
		}[event.Kind], event.Capability, max(proof.Source.Seq, h.atSource.Source.Seq))
	}
	// A registry that lags and one that drops a withdrawal list the same wrong thing.
	for _, event := range difference("", 0, signed, latest, "") {
		if event.Kind == Gained {
			proof.findf(FindingLater, "after the record's source the agent announced %q", event.Capability)
		} else {
			proof.findf(FindingDiffers, "after the record's source the agent %s %q: the registry is behind, or has dropped that entry",
				map[EventKind]string{Changed: "replaced", Lost: "withdrew"}[event.Kind], event.Capability)
		}
	}
	if h.ended() {
		proof.findf(FindingDiffers, "the agent has rotated its key to %s, and this DID is still listed", h.place.FeedID)
	}
	if h.state.FeedURL != h.atSource.FeedURL {
		proof.findf(FindingLater, "after the record's source the agent moved its feed to %q", h.state.FeedURL)
	}
	switch {
	case basis.FeedURL == h.atSource.FeedURL:
	case proof.Checkpoint != nil && !h.atSource.Located:
		proof.findf(FindingUnchecked, "the feed does not repeat its URL after the checkpoint, so feed_url is the registry's word")
	default:
		proof.findf(FindingDiffers, "the record gives the feed's URL as %q, and the agent as %q", basis.FeedURL, h.atSource.FeedURL)
	}
	if basis.Alias != "" {
		proof.findf(FindingOperator, "the alias %q", basis.Alias)
	}
	if len(wrong) == 0 {
		h.compareText(ctx, record, slices.Sorted(maps.Keys(signed.Capabilities)))
	}
}
