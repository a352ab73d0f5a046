package kit

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/issuer"
)

// Restore is [issuer.Restore] with the documents of the live capabilities. If
// the feed has signed a URL, that must be among the sources: a relay may lag.
func Restore(ctx context.Context, dir string, key *feed.Signer, from issuer.Sources) (*Agent, error) {
	f, err := issuer.Restore(ctx, dir, key, from, func(entries []feed.Entry, fetch func(string) ([]byte, error)) error {
		var folded fold
		for i := range entries {
			if err := folded.apply(&entries[i], fetch); err != nil {
				return err
			}
		}
		switch state := folded.State; {
		case state.FeedURL != "" && state.FeedURL != from.URL:
			return fmt.Errorf("the feed says that it is at %s, which may hold later entries; restore with that URL", state.FeedURL)
		case !state.Located && from.URL == "":
			return errors.New("the feed does not say that it only pushes, so a relay may lag it; restore with its URL")
		}
		var fetches errgroup.Group
		fetches.SetLimit(8)
		for _, digest := range folded.documents() {
			fetches.Go(func() error {
				// The next sync writes a lost document again.
				if _, err := fetch(digest); !errors.Is(err, os.ErrNotExist) {
					return err
				}
				return nil
			})
		}
		return fetches.Wait()
	})
	if err != nil {
		return nil, err
	}
	return load(dir, f)
}
