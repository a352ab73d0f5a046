// Package resource has what the HTTP API lets a caller add to a registry:
// subscriptions, peers and webhooks. The routes, the stages behind them and the
// commands share these bodies.
package resource

import (
	"time"

	"verifeed/feed/feedhttp"
)

// A Subscription asks a registry to read a feed.
type Subscription struct {
	URL      string `json:"url,omitempty" doc:"Where the feed is polled; leave it out for a feed that is only pushed"`
	FeedID   string `json:"feed_id,omitempty" doc:"The feed's DID; if left out, it is read from the URL"`
	Endpoint string `json:"endpoint,omitempty" doc:"The endpoint to list in place of the agent's own; the operator's alone"`
}

// A PeerRequest asks a registry to peer with another.
type PeerRequest struct {
	URL    string `json:"url" doc:"The other registry's base URL"`
	FeedID string `json:"feed_id,omitempty" required:"false" doc:"Its log's DID. Without it, the one at the URL is taken"`
	Adopt  bool   `json:"adopt,omitempty" required:"false" doc:"Subscribe to its agents"`
	Share  bool   `json:"share,omitempty" required:"false" doc:"Let anyone read our copy of its log, and name us its witness, although its URL is private"`
}

// A Peer is how another registry stands with this one. It is for the operator alone.
type Peer struct {
	FeedID     string            `json:"feed_id" doc:"The DID that signs its log now"`
	URL        string            `json:"url"`
	Adopt      bool              `json:"adopt"`
	Share      bool              `json:"share" doc:"Anyone may read our copy of its log"`
	State      string            `json:"state" enum:"new,following,failing,forked"`
	Seq        *int64            `json:"seq" doc:"The last entry of its log that has been verified"`
	GossipedAt *time.Time        `json:"gossiped_at" doc:"When heads were last exchanged"`
	Pending    int64             `json:"pending" doc:"How many feeds are still to be read from its relay"`
	Problem    *feedhttp.Trouble `json:"problem,omitempty"`
	Order      int64             `json:"-"` // in which peers were added
}

// GossipItemSize is how many bytes of gossip count as one more item of a stranger's rate.
const GossipItemSize = 8 << 10

// A WebhookRequest asks a registry to POST the pages of its log to a URL.
type WebhookRequest struct {
	URL   string `json:"url" doc:"Where pages are POSTed"`
	Since *int64 `json:"since,omitempty" doc:"The last seq held, or -1. If left out, a new webhook starts at the first entry, and a known one where it was"`
}

// The states of a [Webhook].
const (
	WebhookActive   = "active"
	WebhookFailing  = "failing"
	WebhookDisabled = "disabled"
)

// A Webhook is how a registry's deliveries to one URL stand.
type Webhook struct {
	Order        int64             `json:"-"` // later webhooks have larger ones
	ID           string            `json:"id" doc:"Keep it secret: it is all that is needed to see or delete a stranger's webhook"`
	URL          string            `json:"url"`
	Owner        string            `json:"owner,omitempty" doc:"The address of the stranger who added it, shown to the operator alone"`
	State        string            `json:"state" enum:"active,failing,disabled"`
	Seq          int64             `json:"seq" doc:"The last entry that the receiver took, or -1"`
	Lag          int64             `json:"lag" doc:"How many entries it has yet to take"`
	DeliveredAt  *time.Time        `json:"delivered_at" doc:"When it last took a page"`
	FailingSince *time.Time        `json:"failing_since,omitempty"`
	RetryAt      *time.Time        `json:"retry_at,omitempty"`
	Problem      *feedhttp.Trouble `json:"problem,omitempty" doc:"Why the last try failed"`
}

// ChallengeType is the type of a [Challenge].
const ChallengeType = "registry/webhook-challenge"

// A Challenge is POSTed to a stranger's URL before any page is. A receiver that
// wants the pages answers 2xx, with the value of Challenge as the whole body.
type Challenge struct {
	Type      string `json:"type"`
	FeedID    string `json:"feed_id"` // the DID that signs the log now
	Challenge string `json:"challenge"`
}
