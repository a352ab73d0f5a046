package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"verifeed/feed"
)

// checkDID refuses an argument that is given and is not a usable DID.
func checkDID(what, did string) error {
	_, err := feed.PublicKey(did)
	if refusal, refused := errors.AsType[*feed.Error](err); refused && did != "" {
		return usagef("%s: %s", what, refusal.Message)
	}
	return nil
}

// openText opens a user's file, or standard input for "-". A byte-order mark
// chooses the encoding, and is dropped; without one the bytes pass unchanged.
func openText(path string) (io.ReadCloser, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(file, unicode.BOMOverride(transform.Nop)), file}, nil
}

// readText reads the whole of what openText opens, up to a limit in bytes.
func readText(path string, limit int64) ([]byte, error) {
	file, err := openText(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
	}
	return data, err
}
