package feedhttp

// A Subscription asks a registry to read a feed.
type Subscription struct {
	URL      string `json:"url,omitempty" doc:"Where the feed is polled; leave it out for a feed that is only pushed"`
	FeedID   string `json:"feed_id,omitempty" doc:"The feed's DID; if left out, it is read from the URL"`
	Endpoint string `json:"endpoint,omitempty" doc:"The endpoint to list in place of the agent's own; the operator's alone"`
}
