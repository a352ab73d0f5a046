package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
)

type forkPage struct {
	store.Evidence
	Agent   name
	Sides   []side
	Earlier bool // there is an older proof against the same key
}

// A side is one of the two signed objects of a fork.
type side struct {
	Title, Hash string
	Lines       []line
}

type line struct {
	Text    string
	Differs bool
}

// evidence returns the proof that a request names, the latest by default, and the one before it if there is one.
func evidence(v *store.View, r *http.Request) ([]store.Evidence, error) {
	proofs, err := v.LatestEvidence(store.FullName(r.PathValue("name")), number(r.URL.Query().Get("before"), newest), 2)
	if len(proofs) == 0 {
		return nil, cmp.Or(err, notFound("No fork of %.80q has been proven here.", r.PathValue("name")))
	}
	return proofs, err
}

func (p *pages) fork(r *http.Request) (*page, error) {
	f := new(forkPage)
	shown := &page{template: "fork", Tab: "agents", Data: f}
	return p.read(r, shown, func(v *store.View) error {
		proofs, err := evidence(v, r)
		if err != nil {
			return err
		}
		f.Evidence, f.Earlier = proofs[0], len(proofs) > 1
		if f.Agent, err = nameOf(v, f.FeedID); err != nil {
			return err
		}
		shown.Title, shown.JSON = "Fork of "+f.Agent.Title(), link("v1/evidence", "feed_id", f.FeedID)
		fork, err := feed.ParseFork(f.Proof)
		if err != nil {
			return err
		}
		f.Sides, err = sides(fork)
		return err
	})
}

// sides sets out both objects, marking the lines that the other lacks.
func sides(fork *feed.Fork) ([]side, error) {
	both, has := make([]side, 2), [2]map[string]bool{{}, {}}
	for i, object := range []feed.Signed{fork.A, fork.B} {
		text, err := indent(object)
		if err != nil {
			return nil, err
		}
		for text := range strings.SplitSeq(text, "\n") {
			both[i].Lines, has[i][text] = append(both[i].Lines, line{Text: text}), true
		}
		for _, claim := range object.Claims() {
			if claim.Seq == fork.Seq {
				both[i].Hash = claim.Hash
			}
		}
		if both[i].Title = fmt.Sprintf("A signed head at entry %d", fork.Seq); object.Entry != nil {
			both[i].Title = fmt.Sprintf("A signed entry %d", object.Entry.Seq)
		}
	}
	for i, s := range both {
		for j := range s.Lines {
			s.Lines[j].Differs = !has[1-i][s.Lines[j].Text]
		}
	}
	return both, nil
}

func (p *pages) downloadEvidence(w http.ResponseWriter, r *http.Request) {
	proofs, err := changelog.Read(r.Context(), p.site.Log, func(v *store.View) ([]store.Evidence, error) { return evidence(v, r) })
	if err != nil {
		feedhttp.WriteError(w, p.site.Problem(r.Context(), r.Pattern, err))
		return
	}
	w.Header().Set("Content-Disposition", `attachment; filename="evidence.json"`)
	feedhttp.WriteJSON(w, proofs[0].Proof)
}
