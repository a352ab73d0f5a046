package bus

import (
	"context"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/clock"
)

// pageHeartbeat is the time between the empty pages of a quiet log, by which a subscriber finds that it has missed one.
const pageHeartbeat = 15 * time.Second

// LogSubject returns the subject of [Bus.PublishLog].
func (b *Bus) LogSubject() string { return b.subject(logSubject) }

// PublishLog publishes the log's entries after since, as ordinary pages, until
// ctx ends. NATS keeps none: a subscriber that sees a gap fills it over HTTP.
func (b *Bus) PublishLog(ctx context.Context, log *changelog.Log, since int64) error {
	for limit := feedhttp.DefaultLimit; ctx.Err() == nil; {
		changed := log.Changed()
		page, err := log.Page(ctx, since, limit)
		if err == nil && len(page.JSON) > maxMessage && limit > 1 {
			limit /= 2
			continue
		}
		if err != nil || b.conn.Publish(b.LogSubject(), page.JSON) != nil {
			_ = clock.Sleep(ctx, retryPause)
			continue
		}
		if since, limit = page.Last, feedhttp.DefaultLimit; since >= log.Seq() {
			select {
			case <-changed:
			case <-time.After(pageHeartbeat):
			case <-ctx.Done():
			}
		}
	}
	return nil
}
