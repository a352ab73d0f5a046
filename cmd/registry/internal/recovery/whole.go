package recovery

import (
	"errors"
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
)

// This file decides whether the rebuilt log is ours, and all that was released.

// checkIdentity refuses a log that only its own source says is ours.
func (r *recovery) checkIdentity(keys []store.Key) error {
	ours := r.ownIDs()
	if slices.ContainsFunc(keys, func(k store.Key) bool { return k.FeedID != "" && slices.Contains(ours, k.FeedID) }) {
		return nil
	}
	if keys[0].FeedID == "" {
		return errors.New("no copy holds the start of the log; name a backup with --backup, or a copy that begins at seq 0 with --from")
	}
	return fmt.Errorf("nothing shows that the log of %s is this registry's; if it is, give that DID with --id", keys[0].FeedID)
}

// ownIDs returns the DID that the operator gave, or else those in the registry's own files.
func (r *recovery) ownIDs() (ids []string) {
	if r.ID != "" {
		return []string{r.ID}
	}
	if key, _ := r.state.Key(); key != nil {
		ids = append(ids, key.ID())
	}
	if marked, _ := r.state.Mark().Head(); marked != nil {
		ids = append(ids, marked.FeedID)
	}
	for _, key := range r.oldKeys() {
		ids = append(ids, key.FeedID)
	}
	return ids
}

// gap returns why the log in hand may not be all that was released, or "".
func (r *recovery) gap() string {
	marked, err := r.state.Mark().Certain()
	switch last := r.tip.Since(); {
	case err != nil:
		return fmt.Sprintf("%v, so nothing shows how far the log went", err)
	case marked == nil && last == feed.NoSeq || marked != nil && marked.Position() == r.tip:
		return ""
	case marked == nil || marked.Seq < last:
		return fmt.Sprintf("the mark is behind the log's entry %d, as an old copy of it would be, so nothing shows how far the log went", last)
	case marked.Seq == last:
		return fmt.Sprintf("entry %d is not the one that the mark says was released", last)
	default:
		return fmt.Sprintf("entries up to %d were released, and no copy supplies entry %d", marked.Seq, last+1)
	}
}

// lacking returns how a copy shows that the log in hand is not all that was signed, or "".
// The mark cannot, if it was rolled back together with the database.
func (r *recovery) lacking(tx *store.Tx, keys []store.Key) (string, error) {
	objects := slices.Clone(r.sighted)
	for _, key := range r.oldKeys() {
		objects = append(objects, feed.Signed{Head: key.Head})
	}
	for _, url := range r.URLs {
		objects = append(objects, feed.Signed{Head: r.headAt(url, r.tip.Since())})
	}
	for _, object := range objects {
		if object == (feed.Signed{}) || !slices.ContainsFunc(keys, func(k store.Key) bool { return k.FeedID == object.FeedID() }) {
			continue
		}
		claims := object.Claims()
		claim := claims[len(claims)-1]
		held, err := tx.LogEntry(claim.Seq)
		if err != nil {
			return "", err
		}
		if (held == nil || held.Hash != claim.Hash) && object.Verify() == nil {
			return fmt.Sprintf("a copy shows a signed entry %d that the recovered log lacks", claim.Seq), nil
		}
	}
	return "", nil
}

// findHeads gives each key the head of its last entry, and says which it cannot find.
func (r *recovery) findHeads(tx *store.Tx, keys []store.Key) (lacking string, err error) {
	marked, _ := r.state.Mark().Head()
	known := []*feed.Head{marked}
	for _, key := range r.oldKeys() {
		known = append(known, key.Head)
	}
	for i, key := range keys {
		end := r.tip.Since()
		if i+1 < len(keys) {
			end = keys[i+1].FirstSeq - 1
		}
		last, err := tx.LogEntry(end)
		if last == nil {
			return lacking, err
		}
		fits := func(h *feed.Head) bool {
			return h != nil && h.FeedID == key.FeedID && h.Position() == last.Position() && h.Verify() == nil
		}
		for _, url := range r.URLs {
			if !slices.ContainsFunc(known, fits) {
				known = append(known, r.headAt(url, end-1))
			}
		}
		if at := slices.IndexFunc(known, fits); at < 0 {
			lacking = fmt.Sprintf("no copy has the last head of %s, which only a database or a served log keeps", key.FeedID)
		} else if err := tx.SetHead(known[at]); err != nil {
			return "", err
		}
	}
	return lacking, nil
}

// oldKeys returns the keys, with their heads, that can be read from the old databases.
func (r *recovery) oldKeys() (keys []store.Key) {
	for _, db := range r.databases {
		old, _ := store.Read(r.ctx, db, (*store.View).Keys) // others may have what this has lost
		keys = append(keys, old...)
	}
	return keys
}

// headAt returns the unverified head that a URL serves with the entry after since, or nil.
func (r *recovery) headAt(url string, since int64) *feed.Head {
	page, err := r.Client.Pull(r.ctx, url, feedhttp.Query{Since: since, Limit: 1})
	if err != nil {
		return nil
	}
	return page.Head
}
