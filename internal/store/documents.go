package store

// Document returns an agent's document, whichever feed holds it, or nil.
func (v *View) Document(digest string) (body []byte, err error) {
	_, err = v.row(`SELECT body FROM documents WHERE hash = ? AND body IS NOT NULL`, args{sum(digest)}, &body)
	return body, err
}

// Documents returns the digests that a feed names, and whether each is in hand.
func (v *View) Documents(n int64) (map[string]bool, error) {
	var (
		held   = map[string]bool{}
		digest sum
		inHand bool
	)
	err := v.rows(`SELECT hash, body IS NOT NULL FROM documents WHERE feed = ?`, args{n},
		func() bool { held[string(digest)] = inHand; return true }, &digest, &inHand)
	return held, err
}

// MissingDocuments returns the digests that a feed names and lacks.
func (v *View) MissingDocuments(f *Feed) ([]string, error) {
	if f.Missing == 0 {
		return nil, nil
	}
	return collect(v.conn, `SELECT hash FROM documents WHERE feed = ? AND body IS NULL`, args{f.N},
		func(digest *string) []any { return []any{(*sum)(digest)} })
}

// FeedsMissing returns up to limit feeds that take entries, and name and lack a document.
func (v *View) FeedsMissing(digest string, limit int) ([]Feed, error) {
	return collect(v.conn, selectFeeds+`WHERE n IN (SELECT feed FROM documents WHERE hash = ? AND body IS NULL)
		AND +state IN ('new', 'following', 'failing') LIMIT ?`, args{sum(digest), limit}, (*Feed).columns)
}

// PutDocument notes that a feed names a document. The body is nil while it is missing.
func (tx *Tx) PutDocument(n int64, digest string, body []byte) error {
	return tx.exec(`INSERT INTO documents VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body`, n, sum(digest), body)
}

// DeleteDocument deletes a feed's copy of a document.
func (tx *Tx) DeleteDocument(n int64, digest string) error {
	return tx.exec(`DELETE FROM documents WHERE feed = ? AND hash = ?`, n, sum(digest))
}
