package store

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// The states of a feed.
const (
	New       = "new"       // nothing has verified or failed yet
	Following = "following" // the last page verified
	Failing   = "failing"   // the last poll did not
	Forked    = "forked"    // it signed two histories
	Paused    = "paused"
	Blocked   = "blocked" // only the DID is left
	Rotated   = "rotated" // it has ended, naming a successor
)

// States lists the states of a feed.
var States = []string{New, Following, Failing, Forked, Paused, Blocked, Rotated}

// A Feed is a subscription to an agent's feed, and how far it has been read.
type Feed struct {
	N  int64 // the row, never reused
	ID string
	// Generation changes whenever work in flight must no longer count.
	Generation int64
	State      string

	URL       string // polled; "" if the feed is only pushed
	Trusted   bool   // the operator gave URL, so it may be private, or hold a secret
	Owner     string // the address of the stranger who added it, or the first DID of the peer; "" for the operator
	Domain    string // the registrable domain whose quota a stranger's feed takes
	Endpoint  string // the operator's
	Alias     string // the operator's
	PullOnly  bool   // reset: an abandoned branch could be replayed, so pushes do not count
	BlockedBy string // the DID or domain

	Cursor    feed.Cursor
	FirstSeq  int64  // the first entry held
	Snapshot  string // the digest of the capabilities at FirstSeq, if that is not 0
	Restoring bool   // the fold does not include that snapshot yet
	Located   string // the URL that the agent has signed
	Successor string // the DID that a rotation named
	Succeeded bool   // the successor has been dealt with
	Foreign   bool   // it has entries that are not agent/* or feed/*, so it is not relayed
	Skipped   int64
	Missing   int // documents named and not in hand

	Validator        string // for the next conditional pull
	Polls            int64
	CheckedAt        time.Time
	DueAt            time.Time
	Failures         int
	DocumentsDueAt   time.Time
	DocumentFailures int
	// ReadyAt advances with each byte stored for the feed. While it is in the
	// future, the feed has used its allowance, and is delayed.
	ReadyAt time.Time
	Problem feedhttp.Trouble
	Hold    *Hold // set by a recovery; replaced, never changed in place
}

// NewFeed returns a subscription that has read nothing.
func NewFeed(id string) *Feed {
	f := &Feed{ID: id, State: New, Cursor: feed.Cursor{FeedID: id}}
	f.NextGeneration()
	return f
}

// Forget leaves only the subscription's settings, to read the feed afresh. See [Tx.ClearFeed].
func (f *Feed) Forget(now time.Time) {
	fresh := NewFeed(f.ID)
	fresh.N, fresh.URL, fresh.Trusted, fresh.Owner, fresh.Domain = f.N, f.URL, f.Trusted, f.Owner, f.Domain
	fresh.Endpoint, fresh.Alias, fresh.DueAt = f.Endpoint, f.Alias, now
	*f = *fresh
}

// NextGeneration disowns the jobs and runs in flight. Generations are random,
// so that one never recurs after a removal or a restore.
func (f *Feed) NextGeneration() { f.Generation = rand.Int64() }

// Rebase moves the feed's times back if the clock has been set back since it
// was checked, so that it does not wait for the clock to catch up.
func (f *Feed) Rebase(now time.Time) {
	step := now.Sub(f.CheckedAt)
	for _, t := range []*time.Time{&f.CheckedAt, &f.DueAt, &f.DocumentsDueAt, &f.ReadyAt} {
		if step < 0 && !t.IsZero() {
			*t = t.Add(step)
		}
	}
}

// Charge returns a [Feed.ReadyAt] advanced by bytes that have been stored, at so many a day. A day's can be used at once.
func Charge(readyAt, now time.Time, size int, daily int64) time.Time {
	const day = 24 * time.Hour
	if full := now.Add(-day); readyAt.Before(full) {
		readyAt = full
	}
	return readyAt.Add(time.Duration(float64(day) * float64(size) / float64(max(daily, 1))))
}

// Active reports whether the feed takes entries.
func (f *Feed) Active() bool { return f.State == New || f.State == Following || f.State == Failing }

// SeeksSuccessor reports whether the feed has ended and its successor is still to be found.
func (f *Feed) SeeksSuccessor() bool { return f.State == Rotated && !f.Succeeded }

// Polled reports whether there is a URL to ask for the feed's news, or for its successor.
func (f *Feed) Polled() bool {
	return f.Active() && (f.URL != "" || f.Located != "") || f.SeeksSuccessor() && f.URL != ""
}

const feedFields = `generation, state, url, trusted, owner, domain, endpoint, alias, pull_only, blocked_by,
	seq, entry_hash, reached, ahead, first_seq, snapshot, restoring, located, successor, succeeded, foreign_types, skipped, missing,
	validator, polls, checked_at, due_at, failures, documents_due_at, document_failures, ready_at,
	problem_code, problem_message, problem_detail, hold`

func (f *Feed) fields() []any {
	return []any{
		&f.Generation, &f.State, &f.URL, &f.Trusted, &f.Owner, &f.Domain, &f.Endpoint, &f.Alias, &f.PullOnly, &f.BlockedBy,
		&f.Cursor.At.Seq, &f.Cursor.At.Hash,
		asJSON[*feed.Head]{&f.Cursor.Reached},
		asJSON[[]feed.Head]{&f.Cursor.Ahead},
		&f.FirstSeq, &f.Snapshot, &f.Restoring, &f.Located, &f.Successor, &f.Succeeded, &f.Foreign, &f.Skipped, &f.Missing,
		&f.Validator, &f.Polls,
		millis{&f.CheckedAt},
		millis{&f.DueAt},
		&f.Failures,
		millis{&f.DocumentsDueAt},
		&f.DocumentFailures,
		millis{&f.ReadyAt},
		&f.Problem.Code, &f.Problem.Message, &f.Problem.Detail,
		asJSON[*Hold]{&f.Hold},
	}
}

func (f *Feed) columns() []any { return append([]any{&f.N, &f.ID, &f.Cursor.FeedID}, f.fields()...) }

const selectFeeds = `SELECT n, id, id, ` + feedFields + ` FROM feeds `

var (
	feedSlots  = strings.Repeat("?, ", strings.Count(feedFields, ",")) + "?"
	insertFeed = `INSERT INTO feeds (` + feedFields + `, id) VALUES (` + feedSlots + `, ?)`
	updateFeed = `UPDATE feeds SET (` + feedFields + `) = (` + feedSlots + `) WHERE n = ?`
)

// Feed returns the subscription to a DID, or nil.
func (v *View) Feed(id string) (*Feed, error) {
	return first(v.conn, selectFeeds+`WHERE id = ?`, args{id}, (*Feed).columns)
}

// FeedByRow returns the subscription with this N, or nil.
func (v *View) FeedByRow(n int64) (*Feed, error) {
	return first(v.conn, selectFeeds+`WHERE n = ?`, args{n}, (*Feed).columns)
}

// FeedByAlias returns the subscription that has an alias, or nil.
func (v *View) FeedByAlias(alias string) (*Feed, error) {
	return first(v.conn, selectFeeds+`WHERE alias = ? AND alias != ''`, args{alias}, (*Feed).columns)
}

// Predecessors returns the feeds that have ended naming id, and await it.
func (v *View) Predecessors(id string) ([]Feed, error) {
	return collect(v.conn, selectFeeds+`WHERE successor = ? AND successor != '' AND +state = 'rotated' AND NOT succeeded`,
		args{id}, (*Feed).columns)
}

// Feeds returns up to limit subscriptions after row n, in one state or, given "", in any.
func (v *View) Feeds(state string, after int64, limit int) ([]Feed, error) {
	if state == "" {
		return collect(v.conn, selectFeeds+`WHERE n > ? ORDER BY n LIMIT ?`, args{after, limit}, (*Feed).columns)
	}
	return collect(v.conn, selectFeeds+`WHERE state = ? AND n > ? ORDER BY n LIMIT ?`, args{state, after, limit}, (*Feed).columns)
}

// EachOutline calls f for every subscription, with only the fields that say
// where it is and when it is due. The value is reused.
func (v *View) EachOutline(f func(*Feed)) error {
	var o Feed
	return v.rows(`SELECT n, id, state, url, located, succeeded, failures, checked_at, due_at, documents_due_at, ready_at FROM feeds`, nil,
		func() bool { f(&o); return true },
		&o.N, &o.ID, &o.State, &o.URL, &o.Located, &o.Succeeded, &o.Failures,
		millis{&o.CheckedAt}, millis{&o.DueAt}, millis{&o.DocumentsDueAt}, millis{&o.ReadyAt})
}

// EachURL calls f with the DID and URLs of every subscription, and then the DID and endpoint of every agent that our log has named.
func (v *View) EachURL(f func(id string, urls ...string)) error {
	var id, url, located string
	return v.rows(`SELECT id, url, located FROM feeds UNION ALL SELECT id, endpoint, '' FROM agents`, nil,
		func() bool { f(id, url, located); return true }, &id, &url, &located)
}

// CountFeeds returns the number of subscriptions in each state.
func (v *View) CountFeeds() (map[string]int64, error) {
	counts := map[string]int64{}
	for _, state := range States {
		n, err := v.count(`SELECT count(*) FROM feeds WHERE state = ?`, state)
		if err != nil {
			return nil, err
		}
		counts[state] = n
	}
	return counts, nil
}

// CountOwned returns the number of feeds that a stranger has added.
func (v *View) CountOwned(owner string) (int64, error) {
	return v.count(`SELECT count(*) FROM feeds WHERE owner = ? AND owner != ''`, owner)
}

// CountInDomain returns the number of strangers' feeds that are polled in a domain.
func (v *View) CountInDomain(domain string) (int64, error) {
	return v.count(`SELECT count(*) FROM feeds WHERE domain = ? AND domain != ''`, domain)
}

// SaveFeed stores a subscription, and gives a new one its N.
func (tx *Tx) SaveFeed(f *Feed) (err error) {
	if f.N == 0 {
		f.N, err = tx.insert(insertFeed, append(f.fields(), f.ID)...)
		return err
	}
	return tx.exec(updateFeed, append(f.fields(), f.N)...)
}

// SaveChanges is [Tx.SaveFeed], given what is stored. A replay then costs no
// write, and a poll that found nothing none to an index.
func (tx *Tx) SaveChanges(f *Feed, was Feed) error {
	polled := f.Polls != was.Polls
	if polled {
		was.Validator, was.Polls, was.CheckedAt, was.DueAt = f.Validator, f.Polls, f.CheckedAt, f.DueAt
	}
	switch {
	case f.N == 0 || !reflect.DeepEqual(f, &was):
		return tx.SaveFeed(f)
	case !polled:
		return nil
	}
	// The other times may have been rebased since they were stored.
	return tx.exec(`UPDATE feeds SET (validator, polls, checked_at, due_at, documents_due_at, ready_at) = (?, ?, ?, ?, ?, ?) WHERE n = ?`,
		f.Validator, f.Polls, millis{&f.CheckedAt}, millis{&f.DueAt}, millis{&f.DocumentsDueAt}, millis{&f.ReadyAt}, f.N)
}

// ClearFeed deletes all that has been read from a feed.
func (tx *Tx) ClearFeed(n int64) error {
	return tx.execEach(args{n},
		`DELETE FROM runs WHERE feed = ?`,
		`DELETE FROM folds WHERE feed = ?`,
		`DELETE FROM skips WHERE feed = ?`,
		`DELETE FROM news WHERE feed = ?`,
		`DELETE FROM documents WHERE feed = ?`)
}

// DeleteFeed deletes a subscription, and all that has been read from it. Its DID is then [View.Removed].
func (tx *Tx) DeleteFeed(n int64) error {
	if err := tx.ClearFeed(n); err != nil {
		return err
	}
	return tx.execEach(args{n}, `INSERT OR IGNORE INTO removed SELECT id FROM feeds WHERE n = ?`, `DELETE FROM feeds WHERE n = ?`)
}

// Removed reports whether a subscription to a DID has ever been deleted. The log
// also knows of those that were added and removed after a backup that has been restored.
func (v *View) Removed(id string) (bool, error) {
	return v.row(`SELECT 1 FROM removed WHERE id = ?1 UNION ALL SELECT 1 FROM agents WHERE id = ?1 AND reason IN ('unsubscribed', 'equivocation')`,
		args{id}, new(int))
}

// DeleteBlocked deletes what is left of the feeds that a DID or domain blocked.
func (tx *Tx) DeleteBlocked(target string) error {
	return tx.exec(`DELETE FROM feeds WHERE state = 'blocked' AND blocked_by = ?`, target)
}
