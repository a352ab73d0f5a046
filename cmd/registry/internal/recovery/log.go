package recovery

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
)

// A logCopy is one place that holds some of the log.
type logCopy struct {
	name string
	// read passes take its entries, from the tip or before it.
	read func(take func([]feed.Entry) error) error
}

// gather makes the longest log that the copies can, each carrying on where another stops.
func (r *recovery) gather(tx *store.Tx) error {
	if err := tx.ClearLog(); err != nil {
		return err
	}
	if len(r.databases) > 0 {
		// An empty log has no entry to say whose it is.
		if keys, _ := store.Read(r.ctx, r.databases[0], (*store.View).Keys); len(keys) > 0 && r.backupEnd == feed.NoSeq {
			r.signer = keys[0].FeedID
		}
	}
	if err := tx.SetFirstKey(r.signer, 0); err != nil {
		return err
	}
	copies := r.copies()
	stops := make([]error, len(copies))
	for i, idle := 0, 0; idle < len(copies); i, idle = (i+1)%len(copies), idle+1 {
		before := r.tip
		stops[i] = copies[i].read(func(entries []feed.Entry) error {
			if n := len(entries); n > 0 {
				r.sighted = append(r.sighted, feed.Signed{Entry: new(entries[0])}, feed.Signed{Entry: new(entries[n-1])})
			}
			return r.extend(tx, entries)
		})
		// A copy that stops short is of use as far as it goes. One that cannot be read may hold more.
		if _, refused := errors.AsType[*feed.Error](stops[i]); stops[i] != nil && !refused && !errors.Is(stops[i], feedhttp.ErrWithheld) {
			return fmt.Errorf("reading %s: %w", copies[i].name, stops[i])
		}
		if r.tip != before {
			idle = 0
		}
	}
	for i, stop := range stops {
		if stop != nil {
			r.Notef("%s goes no further: %v", copies[i].name, stop)
		}
	}
	return tx.EndLogAt(r.tip.Since())
}

func (r *recovery) copies() (copies []logCopy) {
	for i, db := range r.databases {
		name := "the database in --data"
		if i == 0 && r.Backup != "" {
			name = r.Backup
		}
		copies = append(copies, logCopy{name, func(take func([]feed.Entry) error) error { return r.readDatabase(db, take) }})
	}
	for _, path := range r.Files {
		copies = append(copies, logCopy{path, func(take func([]feed.Entry) error) error { return r.readFile(path, take) }})
	}
	for i, url := range r.URLs {
		// A URL may hold a secret.
		copies = append(copies, logCopy{fmt.Sprintf("URL %d of --from", i+1), func(take func([]feed.Entry) error) error { return r.readURL(url, take) }})
	}
	return copies
}

func (r *recovery) readDatabase(db *store.DB, take func([]feed.Entry) error) error {
	const atOnce = 4096
	for {
		var values [][]byte
		if err := db.View(r.ctx, func(v *store.View) error {
			return v.EachLogEntry(r.tip.Since(), func(_ int64, entry []byte) bool {
				values = append(values, bytes.Clone(entry))
				return len(values) < atOnce
			})
		}); err != nil {
			r.Notef("a database cannot be read past entry %d: %v", r.tip.Since(), err)
		}
		before := r.tip
		entries, fault := feed.ParseEntries(values)
		if err := cmp.Or(take(entries), fault); err != nil || r.tip == before {
			return err
		}
		r.Progress(r.tip.Seq, r.backupEnd)
	}
}

func (r *recovery) readFile(path string, take func([]feed.Entry) error) error {
	file, err := r.OpenFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	begun := false
	err = feed.ReadEntries(file, func(entries []feed.Entry) error { begun = true; return take(entries) })
	if !begun {
		return fmt.Errorf("it is not what `registry follow` prints, an entry to a line (%v)", err) //nolint:errorlint // no verdict on the log
	}
	return err
}

func (r *recovery) follower(url string) feedhttp.Follower {
	return feedhttp.Follower{Client: r.Client, URL: url, Once: true, Progress: r.Progress}
}

func (r *recovery) readURL(url string, take func([]feed.Entry) error) error {
	from := feedhttp.Place{Cursor: feed.Cursor{FeedID: r.signer, At: r.tip}}
	err := r.follower(url).Follow(r.ctx, from, func(run feedhttp.Run) error { return take(run.Entries) })
	if slices.Contains([]feed.Reason{feed.MalformedJSON, feed.NotAnObject, feed.FieldSetMismatch}, feed.ReasonOf(err)) {
		return fmt.Errorf("it is not a feed; a mirror's URL ends in /feed (%v)", err) //nolint:errorlint // no verdict on the log
	}
	return err
}

// extend appends the entries after the tip, as far as they verify.
func (r *recovery) extend(tx *store.Tx, entries []feed.Entry) error {
	for room := len(entries); len(entries) > 0 && r.ctx.Err() == nil; {
		if entries[0].Seq <= r.tip.Since() {
			entries = entries[1:]
			continue
		}
		// A run is of one key, and ends before an overlap.
		n := 1
		for n < min(room, len(entries)) && entries[n-1].Type != feed.RotationType && entries[n].Seq > entries[n-1].Seq {
			n++
		}
		if err := feed.VerifyEntries(cmp.Or(r.signer, entries[0].FeedID), r.tip, entries[:n]); err != nil {
			if room = n / 2; room == 0 {
				return err
			}
			continue
		}
		if err := r.append(tx, entries[:n]); err != nil {
			return err
		}
		entries = entries[n:]
	}
	return r.ctx.Err()
}

func (r *recovery) append(tx *store.Tx, run []feed.Entry) error {
	last := &run[len(run)-1]
	if run[0].Seq == 0 {
		if err := tx.SetFirstKey(last.FeedID, 0); err != nil {
			return err
		}
	}
	r.tip, r.signer = last.Position(), last.FeedID
	if rotation, err := last.Rotation(); err == nil {
		r.signer = rotation.SuccessorFeedID
	}
	for i := range run {
		if run[i].Seq > r.backupEnd {
			r.note(&run[i])
		}
	}
	return mirror.Copier{Keep: true}.Append(tx, run, r.now)
}
