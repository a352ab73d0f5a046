package store

import (
	"time"

	"verifeed/feed"
)

// A News is a feed that has changed, as it stands now.
type News struct {
	N      int64
	FeedID string
	// Public is whether our log has named the agent.
	Public bool
	Forked bool
	Head   *feed.Head // the latest reached, or nil
}

// AddNews moves a feed to the end of the news.
func (tx *Tx) AddNews(n int64, now time.Time) error {
	return tx.exec(`INSERT OR REPLACE INTO news VALUES (max(?, coalesce((SELECT max(n) + 1 FROM news), 1)), ?)`, now.UnixMicro(), n)
}

// News returns up to limit feeds that have changed after row n, in that order.
func (v *View) News(after int64, limit int) ([]News, error) {
	return collect(v.conn, `SELECT news.n, id, id IN (SELECT id FROM agents), state = 'forked', reached
		FROM news CROSS JOIN feeds ON feeds.n = feed WHERE news.n > ? ORDER BY news.n LIMIT ?`, args{after, limit},
		func(n *News) []any { return []any{&n.N, &n.FeedID, &n.Public, &n.Forked, asJSON[*feed.Head]{&n.Head}} })
}

// CountNews returns how many rows [View.News] would.
func (v *View) CountNews(after int64, limit int) (int64, error) {
	return v.count(`SELECT count(*) FROM (SELECT 1 FROM news WHERE n > ? LIMIT ?)`, after, limit)
}
