package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/store"
)

// maxUploadFeeds is how many of the feeds that lack a document one upload serves.
const maxUploadFeeds = 100

// PutDocument takes a document that a verified entry names.
func (in *Intake) PutDocument(ctx context.Context, digest string, body io.Reader) error {
	if err := in.Signer.Err(); err != nil {
		return store.Refusal(err)
	}
	var feeds []store.Feed
	err := in.DB.View(ctx, func(v *store.View) (err error) {
		if feeds, err = v.FeedsMissing(digest, maxUploadFeeds); err != nil || len(feeds) > 0 {
			return err
		}
		if held, err := v.Document(digest); err != nil || held != nil {
			return err
		}
		return feedhttp.NewProblem(http.StatusNotFound, "document_not_named", "No live entry names that document; push the entry first.")
	})
	if err != nil || len(feeds) == 0 {
		return err
	}
	return in.read(ctx, body, func(data []byte) error {
		canonical, err := feedhttp.CheckDocument(data, digest, feedhttp.MaxDocumentSize)
		if err != nil {
			return wrongDocument(err)
		}
		if feeds = slices.DeleteFunc(feeds, func(f store.Feed) bool { err = in.checkAllowance(&f); return err != nil }); len(feeds) == 0 {
			return err
		}
		runs := make([]*bus.Run, len(feeds))
		for i, f := range feeds {
			runs[i] = &bus.Run{FeedID: f.ID, Generation: f.Generation, Documents: []bus.Document{{Digest: digest, Body: canonical}}}
		}
		_, err = in.commit(ctx, runs...)
		return err
	})
}

// PutDocuments takes documents that one feed names, one to a line in canonical
// form. Sent together, they make one change of its record rather than one each.
// Other lines are passed over, since a fetch may have got there first.
func (in *Intake) PutDocuments(ctx context.Context, name string, body io.Reader) error {
	var (
		f       *store.Feed
		missing []string
	)
	err := in.DB.View(ctx, func(v *store.View) (err error) {
		if f, err = v.Subscribed(name); err == nil {
			missing, err = v.MissingDocuments(f)
		}
		return err
	})
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := cmp.Or(store.Refusal(in.Signer.Err()), in.checkAllowance(f)); err != nil {
		return err
	}
	slices.Sort(missing)
	return in.read(ctx, body, func(data []byte) error {
		var runs []*bus.Run
		room := 0
		for line := range bytes.Lines(data) {
			line = bytes.TrimRight(line, "\r\n")
			i, lacks := slices.BinarySearch(missing, feed.Digest(line))
			if !lacks {
				continue
			}
			canonical, err := feedhttp.CheckDocument(line, missing[i], feedhttp.MaxDocumentSize)
			if err != nil {
				return wrongDocument(err)
			}
			d := bus.Document{Digest: missing[i], Body: canonical}
			if missing = slices.Delete(missing, i, i+1); room < d.Size() {
				runs, room = append(runs, &bus.Run{FeedID: f.ID, Generation: f.Generation}), bus.RunSize
			}
			last := runs[len(runs)-1]
			last.Documents, room = append(last.Documents, d), room-d.Size()
		}
		if runs == nil {
			return nil
		}
		_, err := in.commit(ctx, runs...)
		return err
	})
}

func wrongDocument(err error) error {
	if errors.Is(err, feedhttp.ErrWrongDocument) {
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, "wrong_document", "The SHA-256 of the document's RFC 8785 form is not the one named.")
	}
	return err
}
