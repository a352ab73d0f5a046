package transport

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
	"verifeed/web"
)

// documentCaching is short, though a document never changes, so that a block also empties caches.
const documentCaching = "max-age=3600"

func (s routes) document(w http.ResponseWriter, r *http.Request) error {
	digest, err := web.PathDigest(r)
	if err != nil {
		return err
	}
	var (
		body     []byte
		known    bool
		snapshot *store.Snapshot
	)
	err = s.Log.View(r.Context(), func(v *store.View) (err error) {
		if body, known, err = v.Record(digest); err == nil && body == nil {
			body, err = v.Document(digest)
		}
		if err == nil && body == nil {
			snapshot, err = v.Snapshot(digest)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case body != nil:
		w.Header().Set("Cache-Control", documentCaching)
		feedhttp.WriteJSON(w, body)
	case snapshot != nil:
		s.stream(w, r, snapshot)
	case known:
		return feedhttp.NewProblem(http.StatusGone, "record_gone", "That record has been erased, or was superseded over 30 days ago; a later entry of the log replaces it.")
	default:
		return feedhttp.NewProblem(http.StatusNotFound, "unknown_document", "No document with that hash is held.")
	}
	return nil
}

// records answers for as many of the digests as fit a page, and the caller asks again for the rest.
func (s routes) records(w http.ResponseWriter, r *http.Request) error {
	digests, err := readDigests(w, r)
	if err != nil {
		return err
	}
	var lines []byte
	err = s.Log.View(r.Context(), func(v *store.View) error {
		for i := 0; i < len(digests) && len(lines) < feedhttp.PageBytes; i++ {
			body, _, err := v.Record(digests[i])
			if err != nil {
				return err
			}
			lines = append(append(lines, body...), '\n')
		}
		return nil
	})
	if err == nil {
		w.Header().Set("Content-Type", feedhttp.BulkType)
		_, _ = w.Write(lines) // fails only if the client has gone
	}
	return err
}

func readDigests(w http.ResponseWriter, r *http.Request) (digests []string, err error) {
	const room = 100 * feedhttp.MaxBulk
	err = json.UnmarshalRead(http.MaxBytesReader(w, r.Body, room), &digests)
	if err != nil || len(digests) > feedhttp.MaxBulk || slices.ContainsFunc(digests, func(s string) bool { return !feed.IsDigest(s) }) {
		return nil, feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter",
			`The body must be a JSON array of 1000 digests at most, each "sha256:" and 64 lower-case hex digits.`)
	}
	return digests, nil
}

// stream reads each part afresh, so that a slow client holds no transaction
// open. If the snapshot is dropped meanwhile, the client sees a short body.
func (s routes) stream(w http.ResponseWriter, r *http.Request, snapshot *store.Snapshot) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.FormatInt(snapshot.Size, 10))
	w.Header().Set("Cache-Control", documentCaching)
	for i := 0; ; i++ {
		part, err := changelog.Read(r.Context(), s.Log, func(v *store.View) ([]byte, error) { return v.SnapshotPart(snapshot.Seq, i) })
		if s.Problem(r.Context(), "a snapshot", err) != nil || part == nil {
			return
		}
		if _, err := w.Write(part); err != nil {
			return
		}
	}
}
