package main

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"verifeed/internal/store"
	"verifeed/web/api"
)

type blockTarget struct {
	Target string `arg:"" name:"did" help:"The agent's DID or short name, or with --domain a domain."`
	Domain bool   `help:"It is a domain: every agent whose feed or endpoint is there, or in a subdomain."`
}

// Validate keeps a mistyped DID, or an alias, from being taken for a domain.
func (c *blockTarget) Validate() error {
	if c.Domain == strings.HasPrefix(store.FullName(c.Target), "did:") {
		return usagef("give a DID, or a domain with --domain")
	}
	return nil
}

type feedsBlockCmd struct {
	blockTarget
	reportFlags
}

func (c *feedsBlockCmd) Run(ctx context.Context) error {
	return report(ctx, &c.reportFlags, http.MethodPost, "/v1/blocks", api.Block{Target: c.Target}, func(result api.BlockResult) error {
		printf("blocked %s; feeds erased: %d", result.Target, result.Erased)
		return nil
	})
}

type feedsUnblockCmd struct {
	blockTarget
	serverFlags
}

func (c *feedsUnblockCmd) Run(ctx context.Context) error {
	return c.remove(ctx, "/v1/blocks/"+url.PathEscape(c.Target), "unblocked %s; what was erased can be added again", c.Target)
}

type feedsBlocksCmd struct{ listFlags }

func (c *feedsBlocksCmd) Run(ctx context.Context) error {
	return printList(ctx, &c.listFlags, "/v1/blocks", url.Values{}, "No blocks.", []string{"BLOCKED"}, func(b api.Block) []string { return []string{b.Target} })
}
