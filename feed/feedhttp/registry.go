package feedhttp

import (
	"context"
	"net/http"
	"time"
)

// MaxPushSize is the limit on a pushed page, in bytes.
const MaxPushSize = 8 << 20

// A Receipt is a registry's answer to a push that it has committed.
type Receipt struct {
	Seq              int64    `json:"seq" doc:"The last seq held, or -1"`
	MissingDocuments []string `json:"missing_documents" doc:"Digests of the documents to upload"`
}

// A Status is how a registry sees one feed.
type Status struct {
	FeedID           string     `json:"feed_id"`
	State            string     `json:"state" enum:"new,following,failing,forked,paused,blocked,rotated"`
	Seq              *int64     `json:"seq" doc:"The last entry verified"`
	EntryHash        string     `json:"entry_hash,omitempty" doc:"The hash of that entry"`
	HeadSeq          *int64     `json:"head_seq" doc:"The newest signed head seen"`
	CompleteFrom     int64      `json:"complete_from" doc:"The first seq held: above 0 if the feed was joined at a checkpoint"`
	CheckedAt        *time.Time `json:"checked_at" doc:"When the feed was last polled or pushed"`
	Skipped          int64      `json:"skipped" doc:"How many signed entries had an unusable payload"`
	Skips            []Skip     `json:"skips,omitempty" doc:"The latest of them"`
	MissingDocuments int        `json:"missing_documents" doc:"How many documents are named and not in hand"`
	Problem          *Trouble   `json:"problem,omitempty"`
	Successor        string     `json:"successor,omitempty" doc:"The DID that a key rotation named"`
	URL              string     `json:"url,omitempty" doc:"Shown to the operator alone"`
	Endpoint         string     `json:"endpoint,omitempty" doc:"The operator's setting, shown to the operator alone"`
	Alias            string     `json:"alias,omitempty"`
}

// A Skip is a signed entry whose payload could not be used.
type Skip struct {
	Seq   int64  `json:"seq"`
	Cause string `json:"cause"`
}

// A Trouble is what is wrong with a feed, and what to do about it.
type Trouble struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty" doc:"The underlying error, shown to the operator alone"`
}

// Push sends a page to the registry at a base URL, and returns once it is
// committed. A page that starts too late gets a 409 [*Problem] with Seq set.
func (c Client) Push(ctx context.Context, registryURL string, page []byte) (receipt Receipt, err error) {
	err = c.Call(ctx, http.MethodPost, Route(registryURL, "/v1/push"), page, &receipt)
	return receipt, err
}

// PutDocuments uploads documents that one feed names, up to [MaxPushSize] in
// all: canonical, and one to a line. They make one change of the agent's record.
func (c Client) PutDocuments(ctx context.Context, registryURL, feedID string, lines []byte) error {
	return c.Call(ctx, http.MethodPost, Route(registryURL, "/v1/feeds/"+feedID+"/documents"), lines, nil)
}

// Status asks a registry how it sees a feed. An unknown feed gets a 404 [*Problem].
func (c Client) Status(ctx context.Context, registryURL, feedID string) (status Status, err error) {
	err = c.Call(ctx, http.MethodGet, Route(registryURL, "/v1/feeds/"+feedID), nil, &status)
	return status, err
}
