package feedhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"verifeed/feed"
)

const (
	answerTimeout = 30 * time.Second // until an answer begins, beyond any long poll
	bodyTimeout   = 5 * time.Minute
)

// Ceilings on the pause after a failure: our own, and one that a server asks for.
const (
	maxBackoff    = time.Minute
	maxRetryAfter = 15 * time.Minute
)

// Transient reports whether a [Follower]'s request may succeed if it is
// repeated: the network failed, or the server is busy or broken.
func Transient(err error) bool {
	_, network := errors.AsType[transportError](err)
	status := StatusOf(err)
	return network || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func absent(err error) bool { return StatusOf(err) == http.StatusNotFound }

// Backoff returns the pause after the nth failure in a row: it doubles, with
// jitter, up to a minute, and is at least what the server asked for.
func (f Follower) Backoff(err error, n int) time.Duration {
	pause := min(min(cmp.Or(f.Interval, DefaultInterval), time.Second)<<min(n-1, 20), maxBackoff)
	pause -= rand.N(pause/4 + 1)
	if problem, ok := errors.AsType[*Problem](err); ok {
		pause = max(pause, min(problem.RetryAfter, maxRetryAfter))
	}
	return pause
}

func (f Follower) fetch(ctx context.Context, feedURL string, q Query) (page *feed.Page, validator string, err error) {
	var data []byte
	err = receive(ctx, q.Wait, func(ctx context.Context) (body io.ReadCloser, err error) {
		body, validator, err = f.Client.OpenPage(ctx, feedURL, q)
		return body, err
	}, into(&data))
	if err == nil {
		page, err = feed.ParsePage(data)
	}
	return page, validator, err
}

// receive makes one request under the follower's deadlines, and marks the
// failures that are the network's.
func receive(ctx context.Context, wait time.Duration, open func(context.Context) (io.ReadCloser, error), read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(wait+answerTimeout, func() { cancel(errors.New("the server took too long to answer")) })
	defer deadline.Stop()
	body, err := open(ctx)
	if StatusOf(err) != 0 || errors.Is(err, ErrNotModified) {
		return err
	}
	if err != nil {
		return transportError{cmp.Or(context.Cause(ctx), err)}
	}
	defer body.Close()
	deadline.Reset(bodyTimeout)
	return read(transportReader{body})
}

func into(data *[]byte) func(io.Reader) error {
	return func(r io.Reader) (err error) {
		*data, err = io.ReadAll(r)
		return err
	}
}

// A transportError is a request that got no whole answer.
type transportError struct{ error }

func (e transportError) Unwrap() error { return e.error }

type transportReader struct{ io.Reader }

func (r transportReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && feed.ReasonOf(err) == "" {
		err = transportError{err}
	}
	return n, err
}
