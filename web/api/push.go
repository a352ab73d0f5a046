package api

import (
	"net/http"

	"verifeed/feed/feedhttp"
	"verifeed/web"
)

func (s routes) mountPush() {
	s.Handle(push.route("POST /v1/push", web.Anyone, "Push a page of an agent's feed; answers {seq, missing_documents} once it is committed"), s.push)
	s.Handle(push.route("PUT /v1/documents/{hex}", web.Anyone, "Upload a document that a verified entry names"), s.putDocument)
	s.Handle(push.route("POST /v1/feeds/{name}/documents", web.Anyone,
		"Upload a feed's missing documents at once, one to a line in RFC 8785 form; answers with the feed's status"), s.putDocuments)
}

func (s routes) push(w http.ResponseWriter, r *http.Request) error {
	body, err := limitedBody(w, r, feedhttp.MaxPushSize)
	if err != nil {
		return err
	}
	receipt, err := s.Push(r.Context(), body, web.CallerOf(r.Context()).Stranger())
	return answer(w, receipt, err)
}

func (s routes) putDocument(w http.ResponseWriter, r *http.Request) error {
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

func (s routes) putDocuments(w http.ResponseWriter, r *http.Request) error {
	body, err := limitedBody(w, r, feedhttp.MaxPushSize)
	if err == nil {
		err = s.PutDocuments(r.Context(), r.PathValue("name"), body)
	}
	if err != nil {
		return err
	}
	_, status, err := s.find(r.Context(), r.PathValue("name"))
	return answer(w, status, err)
}
