package ui

import (
	"net/http"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
)

// maxPaste is the limit on what is checked: a page of the default size fits.
const maxPaste = 1 << 20

var errTooLarge = feedhttp.NewProblem(http.StatusRequestEntityTooLarge, "too_large",
	"That is larger than this page's limit of 1 MiB. `registry verify FILE` checks pages of up to 64 MiB.")

type verifyPage struct {
	Text string
	feed.Expected
	Verdict *feed.Verdict
}

func (v *verifyPage) page() *page {
	return &page{template: "verify", Title: "Verify", Tab: "verify", Data: v}
}

func (p *pages) verifyForm(*http.Request) (*page, error) { return new(verifyPage).page(), nil }

func (p *pages) verify(r *http.Request) (*page, error) {
	v := new(verifyPage)
	if err := p.attempt(r); err != nil {
		return v.page(), err
	}
	text := pasted(r, "text")
	if len(text) > maxPaste {
		return v.page(), errTooLarge
	}
	v.Text, v.FeedID, v.PrevHash = text, pasted(r, "id"), pasted(r, "prev_hash")
	if err := v.checkFields(); err != nil {
		return v.page(), err
	}
	select {
	case p.checking <- struct{}{}:
		defer func() { <-p.checking }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	v.Verdict = new(feed.Check([]byte(v.Text), v.Expected))
	return v.page(), nil
}

// checkFields keeps a slip in the form from passing for a fault of the object.
func (v *verifyPage) checkFields() error {
	_, badID := feed.PublicKey(v.FeedID)
	isHash := feed.IsDigest(v.PrevHash)
	var fault string
	switch {
	case v.Text == "":
		fault = "Paste a page, an entry, a head or the evidence of a fork."
	case v.FeedID != "" && badID != nil:
		fault = "The feed's DID must be did:key:z6Mk and 44 more characters."
	case v.PrevHash != "" && !isHash:
		fault = "The previous hash must be sha256: and 64 lower-case hex digits."
	default:
		return nil
	}
	return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "%s", fault)
}
