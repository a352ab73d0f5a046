package federation

import (
	"context"
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
)

// Attest returns what we have seen of a feed, with our cosignature of the
// entry at seq, or of the latest head if that is no later or seq is feed.NoSeq.
// It makes one signature at most.
func (g *Federation) Attest(ctx context.Context, name string, seq int64) (a feedhttp.Attestation, err error) {
	id := store.FullName(name)
	s, err := changelog.Read(ctx, g.Log, func(v *store.View) (sighting, error) { return g.look(v, id, seq) })
	switch a.Head, a.Evidence = s.latest, s.fork; {
	case err != nil || a.Evidence != nil:
		return a, err
	case s.agent != nil && s.agent.State == store.Forked:
		return a, feedhttp.NewProblem(http.StatusConflict, store.Forked, "The feed has forked, and the proof was lost in a restore.")
	case a.Head == nil:
		return a, feedhttp.NewProblem(http.StatusNotFound, "unknown_feed", "This registry has verified no head of %.80q.", name)
	}
	vouched := a.Head.Position()
	if s.at != nil && seq < vouched.Seq {
		claims := s.at.Claims()
		a.At, vouched = s.at, claims[len(claims)-1]
	}
	if a.Cosignature, err = g.Publisher.Cosign(id, vouched); err != nil {
		return a, store.Refusal(err)
	}
	// Read after signing, the rotations reach the key that signed.
	if keys := g.Log.Keys(); len(keys) > 1 {
		a.Rotations, err = changelog.Read(ctx, g.Log, func(v *store.View) ([]feed.Entry, error) { return rotations(v, keys) })
	}
	return a, err
}

func rotations(v *store.View, keys []store.Key) (entries []feed.Entry, _ error) {
	for _, key := range keys[1:] {
		e, err := v.LogEntry(key.FirstSeq - 1)
		if e == nil || err != nil {
			return nil, err
		}
		entries = append(entries, *e)
	}
	return entries, nil
}
