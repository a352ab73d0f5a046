package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/web"
)

func (s feedRoutes) mountPush() {
	s.Handle(web.Route{
		Pattern: "POST /v1/push", Access: web.Anyone, Tag: "Push",
		Summary: "Push a page of an agent's feed; answers {seq, missing_documents} once it is committed",
	}, s.push)
	s.Handle(web.Route{
		Pattern: "PUT /v1/documents/{hex}", Access: web.Anyone, Tag: "Push", Summary: "Upload a document that a verified entry names",
	}, s.putDocument)
	s.Handle(web.Route{
		Pattern: "POST /v1/feeds/{name}/documents", Access: web.Anyone, Tag: "Push",
		Summary: "Upload a feed's missing documents at once, one to a line in RFC 8785 form; answers with the feed's status",
	}, s.putDocuments)
}

func (s feedRoutes) push(w http.ResponseWriter, r *http.Request) error {
	body, err := limitedBody(w, r, feedhttp.MaxPushSize)
	if err != nil {
		return err
	}
	receipt, err := s.Push(r.Context(), body, web.CallerOf(r.Context()).Stranger())
	return answer(w, receipt, err)
}

func (s feedRoutes) putDocument(w http.ResponseWriter, r *http.Request) error {
	digest, err := web.PathDigest(r)
	if err != nil {
		return err
	}
	body, err := limitedBody(w, r, feedhttp.MaxDocumentSize)
	if err != nil {
		return err
	}
	return answer(w, Done{}, s.PutDocument(r.Context(), digest, body))
}

func (s feedRoutes) putDocuments(w http.ResponseWriter, r *http.Request) error {
	body, err := limitedBody(w, r, feedhttp.MaxPushSize)
	if err == nil {
		err = s.PutDocuments(r.Context(), r.PathValue("name"), body)
	}
	if err != nil {
		return err
	}
	status, err := s.show(r.Context(), &Named{Name: r.PathValue("name")})
	return answer(w, status, err)
}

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
