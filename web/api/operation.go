package api

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/internal/store"
	"verifeed/web"
)

// A Block is a DID or a domain that is barred.
type Block struct {
	Target string `json:"target" doc:"A DID, or a domain with its subdomains"`
}

// A BlockResult is a block, with what it erased.
type BlockResult struct {
	Block
	Erased int `json:"erased" doc:"How many feeds were erased"`
}

// A Rotation is the result of rotating the log's key.
type Rotation struct {
	FeedID string `json:"feed_id" doc:"The DID that signs the log from now on"`
}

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

func (s feedRoutes) mountOperation() {
	route := func(pattern, summary string) web.Route {
		return web.Route{Pattern: pattern, Access: web.Operator, Tag: "Operation", Summary: summary}
	}
	web.Register(s.Site, route("POST /v1/blocks", "Block a DID or a domain, and erase its agents"),
		func(_ context.Context, in *struct{ Body Block }) (result BlockResult, err error) {
			result.Target, result.Erased, err = s.Block(in.Body.Target)
			return result, err
		})
	web.Register(s.Site, route("GET /v1/blocks", "List blocks"), s.blocks)
	web.Register(s.Site, route("DELETE /v1/blocks/{name}", "Lift the block of a DID or a domain"),
		func(_ context.Context, in *Named) (Done, error) { return Done{}, s.Unblock(in.Name) })
	web.Register(s.Site, route("POST /v1/rotate-key", "Continue the log under a new key"), func(context.Context, *struct{}) (Rotation, error) {
		id, err := s.RotateKey()
		return Rotation{id}, store.Refusal(err)
	})
	web.Register(s.Site, web.Route{Pattern: "GET /v1/evidence", Tag: "Feeds", Summary: "List proven forks"}, s.evidence)
}

func (s feedRoutes) blocks(_ context.Context, q *Paging) (page List[Block], _ error) {
	targets := s.Blocked()
	page.Total = int64(len(targets))
	for _, target := range targets {
		if len(page.Items) == q.Limit {
			page.Next = page.Items[q.Limit-1].Target
		} else if target > q.Cursor {
			page.Items = append(page.Items, Block{target})
		}
	}
	return page, nil
}

func (s feedRoutes) evidence(ctx context.Context, q *evidenceQuery) (page List[Evidence], err error) {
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
