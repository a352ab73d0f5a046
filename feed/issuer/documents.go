package issuer

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/durable"
)

// atOnce is how many documents are synced at a time.
const atOnce = 8

// Document returns the document with a digest, or an error that is [os.ErrNotExist].
func (l *Log) Document(digest string) ([]byte, error) { return l.dir.document(digest) }

func (d directory) document(digest string) ([]byte, error) {
	digits, ok := feed.DigestHex(digest)
	if !ok {
		return nil, os.ErrNotExist
	}
	data, err := os.ReadFile(d.path(documentsDir, digits))
	if err == nil && feed.Digest(data) != digest {
		return nil, fmt.Errorf("%s is damaged, so the %w", d.path(documentsDir, digits), os.ErrNotExist)
	}
	return data, err
}

// Store keeps documents, which are in canonical form, under their digests.
func (f *Feed) Store(documents ...[]byte) error {
	if f.failed != nil {
		return f.failed
	}
	for _, document := range documents {
		if len(document) > feedhttp.MaxDocumentSize {
			return fmt.Errorf("a document of %d KiB is larger than the limit of %d KiB", len(document)>>10, feedhttp.MaxDocumentSize>>10)
		}
	}
	var writes errgroup.Group
	writes.SetLimit(atOnce)
	for _, document := range documents {
		writes.Go(func() error {
			digest := feed.Digest(document)
			if _, err := f.dir.document(digest); err == nil {
				return nil
			}
			digits, _ := feed.DigestHex(digest)
			return durable.WriteFile(f.dir.path(documentsDir, digits), document)
		})
	}
	return writes.Wait()
}

// Retain deletes every document but those with these digests.
func (f *Feed) Retain(digests []string) error {
	if f.failed != nil {
		return f.failed
	}
	files, err := os.ReadDir(f.dir.path(documentsDir))
	if err != nil {
		return err
	}
	keep := slices.Sorted(slices.Values(digests))
	for _, file := range files {
		digest, isDocument := feed.DigestFromHex(file.Name())
		if _, kept := slices.BinarySearch(keep, digest); isDocument && !kept {
			if err := os.Remove(f.dir.path(documentsDir, file.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}
