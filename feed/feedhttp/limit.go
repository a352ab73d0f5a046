package feedhttp

import (
	"fmt"
	"io"
	"net/http"

	"verifeed/feed"
)

// A limitedBody fails with too_large once more than its limit has been read,
// after decompression, or at once if the answer declares more.
type limitedBody struct {
	io.ReadCloser
	what      string
	max, left int64
}

func limit(resp *http.Response, what string, maxSize int64) io.ReadCloser {
	body := &limitedBody{resp.Body, what, maxSize, maxSize}
	if resp.ContentLength > maxSize {
		body.left = -1
	}
	return body
}

func (b *limitedBody) Read(p []byte) (n int, err error) {
	if b.left >= 0 {
		n, err = b.ReadCloser.Read(p)
		b.left -= int64(n)
	}
	if b.left < 0 {
		return 0, tooLarge(b.what, b.max)
	}
	return n, err
}

func tooLarge(what string, maxSize int64) error {
	size := fmt.Sprintf("%d KiB", maxSize>>10)
	if maxSize%(1<<20) == 0 {
		size = fmt.Sprintf("%d MiB", maxSize>>20)
	}
	return &feed.Error{Reason: feed.TooLarge, Seq: feed.NoSeq, Message: "the " + what + " is larger than the limit of " + size}
}

func readAll(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	return io.ReadAll(body)
}
