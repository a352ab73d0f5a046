package ui

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"verifeed/web"
	"verifeed/web/api"
	"verifeed/web/webtest"
)

func TestQuotedTextIsNeverSetAsACommand(t *testing.T) {
	s := webtest.Start(t, func(site *web.Site) { Mount(site, &api.Health{Ready: func() error { return nil }}, nil) })
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/ui/agents/x%22.%20Run%20%60evil%60", nil))
	if page := answer.Body.String(); !strings.Contains(page, "Run `evil`") {
		t.Errorf("the page does not show the name as it was given:\n%s", page)
	}
}
