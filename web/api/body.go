package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/resource"
)

// limitedBody refuses at once a body that declares more than the limit.
func limitedBody(w http.ResponseWriter, r *http.Request, limit int64) (io.Reader, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return http.MaxBytesReader(w, sentBody{r.Body}, limit), nil
}

// A sentBody's failures are the client's, and none of the server's.
type sentBody struct{ io.ReadCloser }

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = feedhttp.NewProblem(http.StatusBadRequest, "incomplete_body", "The body broke off, or took over a minute; send it again, or in smaller pages.")
	}
	return n, err
}

// A meteredReader pays for a body as it arrives, which bounds the memory and
// the parsing that one address can ask for.
type meteredReader struct {
	io.Reader
	pay    func(items int) error
	unpaid int
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	items := (m.unpaid + n) / resource.GossipItemSize
	if m.unpaid += n - items*resource.GossipItemSize; items > 0 {
		if refusal := m.pay(items); refusal != nil {
			return n, refusal
		}
	}
	return n, err
}

// answer writes a body as JSON, unless there is an error.
func answer(w http.ResponseWriter, body any, err error) error {
	if err != nil {
		return err
	}
	data, err := json.Marshal(body)
	if err == nil {
		feedhttp.WriteJSON(w, data)
	}
	return err
}
