package store

import (
	"cmp"
	"database/sql"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
)

// A Peer is another registry, whose log we verify and with which we exchange heads.
type Peer struct {
	N     int64  // the row, never reused
	URL   string // the operator's, so it may be private, or hold a secret
	Adopt bool
	Share bool           // anyone may read our copy of its log
	Place feedhttp.Place // in its log
	Heard int64          // how far we have read its news
	Told  int64          // how far we have sent it ours
}

func (p *Peer) columns() []any {
	return []any{&p.N, &p.URL, &p.Adopt, &p.Share, asJSON[feedhttp.Place]{&p.Place}, &p.Heard, &p.Told}
}

// Keys returns the DIDs of the peer's log, the oldest first.
func (p *Peer) Keys() []string { return slices.Concat(p.Place.Predecessors, []string{p.Place.FeedID}) }

// Peers returns the peers, in the order in which they were added.
func (v *View) Peers() ([]Peer, error) {
	return collect(v.conn, `SELECT * FROM peers ORDER BY n`, nil, (*Peer).columns)
}

// Peer returns the peer with this N, or nil.
func (v *View) Peer(n int64) (*Peer, error) {
	return first(v.conn, `SELECT * FROM peers WHERE n = ?`, args{n}, (*Peer).columns)
}

// PeerNamed returns the peer whose log has had a DID or short name, or nil. A key that
// a rotation names counts only once it has signed, since anyone can name any key.
func (v *View) PeerNamed(name string) (*Peer, error) {
	return first(v.conn, `SELECT * FROM peers WHERE n IN (SELECT peer FROM peer_keys WHERE feed_id = ?) ORDER BY n`, args{FullName(name)}, (*Peer).columns)
}

// AddPeer stores a peer of whose log nothing has been read, and returns its N.
func (tx *Tx) AddPeer(want resource.PeerRequest) (int64, error) {
	n, err := tx.insert(`INSERT INTO peers VALUES (NULL, ?, ?, ?, ?, 0, 0)`,
		want.URL, want.Adopt, want.Share, asJSON[feedhttp.Place]{new(feedhttp.Start(want.FeedID))})
	if err != nil {
		return 0, err
	}
	return n, tx.exec(`INSERT INTO peer_keys VALUES (?, ?, NULL)`, want.FeedID, n)
}

// ConfigurePeer changes a peer's settings. Its news is then read again from the start.
func (tx *Tx) ConfigurePeer(n int64, want resource.PeerRequest) error {
	if err := tx.exec(`UPDATE peers SET (url, adopt, share, heard) = (?, ?, ?, 0) WHERE n = ?`, want.URL, want.Adopt, want.Share, n); err != nil {
		return err
	}
	return tx.exec(`DELETE FROM errands WHERE peer = ? AND adopts AND NOT ?`, n, want.Adopt)
}

// SetGossip notes how far news has been exchanged with a peer.
func (tx *Tx) SetGossip(p *Peer) error {
	return tx.exec(`UPDATE peers SET (heard, told) = (?, ?) WHERE n = ?`, p.Heard, p.Told, p.N)
}

// DeletePeer deletes a peer and our copy of its log. Evidence against it stays.
func (tx *Tx) DeletePeer(n int64) error {
	return tx.execEach(args{n},
		`DELETE FROM peers WHERE n = ?`,
		`DELETE FROM peer_keys WHERE peer = ?`,
		`DELETE FROM peer_log WHERE peer = ?`,
		`DELETE FROM errands WHERE peer = ?`)
}

// ClearPeerLog drops our copy of a peer's log, which is then read again from the start of its first key.
func (tx *Tx) ClearPeerLog(n int64, feedID string) error {
	return cmp.Or(
		tx.execEach(args{n}, `DELETE FROM peer_log WHERE peer = ?`, `DELETE FROM peer_keys WHERE peer = ?`),
		tx.exec(`INSERT INTO peer_keys VALUES (?, ?, NULL)`, feedID, n),
		tx.exec(`UPDATE peers SET place = ? WHERE n = ?`, asJSON[feedhttp.Place]{new(feedhttp.Start(feedID))}, n))
}

// A PeerKey is a key that has signed a peer's log.
type PeerKey struct {
	FeedID string
	Peer   int64
	Head   *feed.Head // its latest that has been reached, or nil
}

func (k *PeerKey) columns() []any { return []any{&k.FeedID, &k.Peer, asJSON[*feed.Head]{&k.Head}} }

// PeerKey returns the key with a DID, or nil.
func (v *View) PeerKey(feedID string) (*PeerKey, error) {
	return first(v.conn, `SELECT * FROM peer_keys WHERE feed_id = ? ORDER BY peer`, args{feedID}, (*PeerKey).columns)
}

// PeerFork returns a proof against any key of a peer's log, or nil.
func (v *View) PeerFork(n int64) (fork *feed.Fork, err error) {
	_, err = v.row(`SELECT proof FROM evidence WHERE feed_id IN (SELECT feed_id FROM peer_keys WHERE peer = ?) ORDER BY n`,
		args{n}, asJSON[*feed.Fork]{&fork})
	return fork, err
}

// AppendPeerLog stores the next entries of a peer's log, with the heads that name them, and returns the bytes that took.
func (tx *Tx) AppendPeerLog(n int64, run feedhttp.Run) (size int, err error) {
	var latest []byte
	for i := range run.Entries {
		e := &run.Entries[i]
		head := headOf(e, run.Head, run.Place.Reached)
		if head != nil {
			latest = head
		}
		tx.scratch = e.AppendJSON(tx.scratch[:0])
		if err := tx.exec(`INSERT INTO peer_log VALUES (?, ?, ?, ?)`, n, e.Seq, tx.scratch, head); err != nil {
			return 0, err
		}
		size += len(tx.scratch) + len(head)
	}
	err = tx.exec(`INSERT INTO peer_keys VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET head = coalesce(excluded.head, head)`,
		run.Entries[0].FeedID, n, latest)
	if err != nil {
		return 0, err
	}
	return size, tx.exec(`UPDATE peers SET place = ? WHERE n = ?`, asJSON[feedhttp.Place]{&run.Place}, n)
}

// PeerEntry returns an entry of a peer's log and the head that names it. Either may be nil.
func (v *View) PeerEntry(n, seq int64) (e *feed.Entry, head *feed.Head, err error) {
	var data []byte
	_, err = v.row(`SELECT entry, head FROM peer_log WHERE peer = ? AND seq = ?`, args{n, seq}, &data, asJSON[*feed.Head]{&head})
	e, err = parseEntry(data, err)
	return e, head, err
}

// PeerPage returns a page of our copy of a peer's log, by the key that signed the entry after since.
func (v *View) PeerPage(p *Peer, since int64, limit int) (feedhttp.Served, error) {
	keys, err := collect(v.conn, `SELECT * FROM peer_keys WHERE peer = ? ORDER BY rowid`, args{p.N}, (*PeerKey).columns)
	if err != nil {
		return feedhttp.Served{}, err
	}
	for len(keys) > 1 && (keys[0].Head == nil || keys[0].Head.Seq <= since) {
		keys = keys[1:]
	}
	page := newPageBuilder(keys[0].FeedID, since, limit, keys[0].Head)
	err = v.EachPeerEntry(p.N, since, func(seq int64, entry, _ []byte) bool { return page.add(seq, entry) })
	return page.finish(), err
}

// EachPeerEntry calls next with the entries of a peer's log after since, and the
// heads that name them or nil, until it returns false. The bytes are valid for that call.
func (v *View) EachPeerEntry(n, since int64, next func(seq int64, entry, head []byte) bool) error {
	var (
		seq         int64
		entry, head sql.RawBytes
	)
	return v.rows(`SELECT seq, entry, head FROM peer_log WHERE peer = ? AND seq > ? ORDER BY seq`, args{n, since},
		func() bool { return next(seq, entry, head) }, &seq, &entry, &head)
}

// An Errand is an agent's feed that is still to be read from a peer's relay.
type Errand struct {
	FeedID string
	Adopts bool // we do not subscribe to it yet
	Tries  int
	DueAt  time.Time
}

func (e *Errand) columns() []any { return []any{&e.FeedID, &e.Adopts, &e.Tries, millis{&e.DueAt}} }

// Errands returns up to limit of a peer's errands that are due, and that adopt or do not.
func (v *View) Errands(peer int64, adopts bool, now time.Time, limit int) ([]Errand, error) {
	return collect(v.conn, `SELECT feed_id, adopts, tries, due_at FROM errands WHERE peer = ? AND adopts = ? AND due_at <= ? ORDER BY due_at LIMIT ?`,
		args{peer, adopts, millis{&now}, limit}, (*Errand).columns)
}

// CountErrands returns the number of a peer's errands.
func (v *View) CountErrands(peer int64) (int64, error) {
	return v.count(`SELECT count(*) FROM errands WHERE peer = ?`, peer)
}

// CountAdopted returns the number of feeds that have been adopted from a peer, or wait to be.
func (v *View) CountAdopted(p *Peer) (int64, error) {
	return v.count(`SELECT (SELECT count(*) FROM feeds WHERE owner = ? AND owner != '') + (SELECT count(*) FROM errands WHERE peer = ? AND adopts)`, p.Keys()[0], p.N)
}

// PutErrand stores an errand, in place of any for the same feed.
func (tx *Tx) PutErrand(peer int64, e *Errand) error {
	return tx.exec(`INSERT OR REPLACE INTO errands VALUES (?, ?, ?, ?, ?)`, append(args{peer}, e.columns()...)...)
}

// DeleteErrand deletes an errand.
func (tx *Tx) DeleteErrand(peer int64, feedID string) error {
	return tx.exec(`DELETE FROM errands WHERE peer = ? AND feed_id = ?`, peer, feedID)
}
