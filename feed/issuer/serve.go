package issuer

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/clock"
)

// watchInterval is how often a waiting request looks for a new head, which
// another process may write.
const watchInterval = 25 * time.Millisecond

// A Handler serves the feed in a directory, as it grows. It needs no key and
// takes no lock. It goes by the end of the path, so it can be mounted anywhere:
//
//	…/feed                 pages and long polls, from the key that since picks
//	…/feed/stream          the same as server-sent events
//	…/<short name>/feed    one key's feed alone
//	…/documents/<hex>      a document
type Handler struct {
	Dir string
	// OnError, if set, hears why a request was answered with a 500.
	OnError func(error)
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		feedhttp.WriteError(w, feedhttp.NewProblem(http.StatusMethodNotAllowed, "method_not_allowed", "A feed is read with GET."))
		return
	}
	route, stream := strings.CutSuffix(path.Clean("/"+r.URL.Path), "/stream")
	parent, name := path.Base(path.Dir(route)), path.Base(route)
	switch {
	case name == "feed":
		h.serveFeed(w, r, "did:key:"+parent, stream)
	case parent == documentsDir && !stream:
		h.serveDocument(w, name)
	default:
		feedhttp.WriteError(w, notFound("The feed is at feed, and its documents at documents/<hex>."))
	}
}

func notFound(detail string) error {
	return feedhttp.NewProblem(http.StatusNotFound, "not_found", "%s", detail)
}

func (h Handler) report(err error) error {
	if err != nil && h.OnError != nil {
		h.OnError(err)
	}
	return err
}

func (h Handler) serveDocument(w http.ResponseWriter, digits string) {
	digest, _ := feed.DigestFromHex(digits)
	switch document, err := directory(h.Dir).document(digest); {
	case errors.Is(err, os.ErrNotExist):
		feedhttp.WriteError(w, notFound("No document has this hash."))
	case err != nil:
		feedhttp.WriteError(w, h.report(err))
	default:
		feedhttp.WriteJSON(w, document)
	}
}

// serveFeed serves the key alone if it is one of the feed's.
func (h Handler) serveFeed(w http.ResponseWriter, r *http.Request, alone string, stream bool) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	var changed <-chan struct{}
	server := feedhttp.Server{
		Page: func(_ context.Context, since int64, limit int) (feedhttp.Served, error) {
			l, err := Read(h.Dir)
			if err != nil {
				return feedhttp.Served{}, h.report(err)
			}
			s := l.spanAfter(since)
			if i := slices.Index(l.IDs(), alone); i >= 0 {
				s = l.spans[i]
			}
			page, err := l.page(s, since, max(since, s.From-1), limit)
			return page, h.report(err)
		},
		Changed: func() <-chan struct{} {
			select {
			case <-changed:
				changed = nil
			default:
			}
			if changed == nil {
				changed = watch(ctx, directory(h.Dir).path(headsFile))
			}
			return changed
		},
	}
	if stream {
		server.ServeStream(w, r)
	} else {
		server.ServeHTTP(w, r)
	}
}

// watch returns a channel that is closed once a small file's content changes.
func watch(ctx context.Context, file string) <-chan struct{} {
	changed := make(chan struct{})
	before, _ := os.ReadFile(file) // a failure shows when the page is read
	go func() {
		for clock.Sleep(ctx, watchInterval) == nil {
			if now, _ := os.ReadFile(file); !slices.Equal(now, before) {
				close(changed)
				return
			}
		}
	}()
	return changed
}
