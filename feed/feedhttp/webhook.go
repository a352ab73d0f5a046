package feedhttp

import "time"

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
	Order        int64      `json:"-"` // later webhooks have larger ones
	ID           string     `json:"id" doc:"Keep it secret: it is all that is needed to see or delete a stranger's webhook"`
	URL          string     `json:"url"`
	Owner        string     `json:"owner,omitempty" doc:"The address of the stranger who added it, shown to the operator alone"`
	State        string     `json:"state" enum:"active,failing,disabled"`
	Seq          int64      `json:"seq" doc:"The last entry that the receiver took, or -1"`
	Lag          int64      `json:"lag" doc:"How many entries it has yet to take"`
	DeliveredAt  *time.Time `json:"delivered_at" doc:"When it last took a page"`
	FailingSince *time.Time `json:"failing_since,omitempty"`
	RetryAt      *time.Time `json:"retry_at,omitempty"`
	Problem      *Trouble   `json:"problem,omitempty" doc:"Why the last try failed"`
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
