package api

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/internal/store"
	"verifeed/web"
)

// Evidence is a proven fork.
type Evidence struct {
	FeedID  string         `json:"feed_id"`
	Seq     int64          `json:"seq"`
	FoundAt time.Time      `json:"found_at"`
	Proof   jsontext.Value `json:"proof" doc:"Two signed objects that disagree; registry verify checks it"`
}

type evidenceQuery struct {
	Limit  int    `query:"limit" default:"20" minimum:"1" maximum:"100"`
	Cursor string `query:"cursor" doc:"The next of the page before"`
	FeedID string `query:"feed_id" doc:"Only the proofs against this DID"`
}

func (s routes) mountEvidence() {
	web.Register(s.Site, feeds.route("GET /v1/evidence", web.Public, "List proven forks"), s.evidence)
}

func (s routes) evidence(ctx context.Context, q *evidenceQuery) (page List[Evidence], err error) {
	after, err := Paging{Cursor: q.Cursor}.after()
	if err != nil {
		return page, err
	}
	id := store.FullName(q.FeedID)
	err = s.Log.View(ctx, func(v *store.View) error {
		rows, err := v.Evidence(id, after, q.Limit+1)
		if err != nil {
			return err
		}
		rows, page.Next = cut(rows, q.Limit, func(e *store.Evidence) int64 { return e.N })
		for _, e := range rows {
			page.Items = append(page.Items, Evidence{e.FeedID, e.Seq, e.FoundAt, e.Proof})
		}
		page.Total, err = v.CountEvidence(id)
		return err
	})
	return page, err
}
