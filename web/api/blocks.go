package api

import (
	"context"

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

type blockTarget struct {
	Target string `path:"target" doc:"A DID or a domain"`
}

func (s routes) mountBlocks() {
	web.Register(s.Site, operation.route("POST /v1/blocks", web.Operator, "Block a DID or a domain, and erase its agents"),
		func(_ context.Context, in *struct{ Body Block }) (result BlockResult, err error) {
			result.Target, result.Erased, err = s.Block(in.Body.Target)
			return result, err
		})
	web.Register(s.Site, operation.route("GET /v1/blocks", web.Operator, "List blocks"), s.blocks)
	web.Register(s.Site, operation.route("DELETE /v1/blocks/{target}", web.Operator, "Lift a block"),
		func(_ context.Context, in *blockTarget) (Done, error) { return Done{}, s.Unblock(in.Target) })
}

func (s routes) blocks(_ context.Context, q *Paging) (page List[Block], _ error) {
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
