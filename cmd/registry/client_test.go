package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func TestAListGoesOnPastAnEmptyPage(t *testing.T) {
	pages := map[string]string{"": `{"items": [], "next": "1"}`, "1": `{"items": ["found"], "next": "1"}`}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, pages[r.FormValue("cursor")]) }))
	defer registry.Close()
	var got string
	err := printList(t.Context(), &listFlags{reportFlags: reportFlags{serverFlags: serverFlags{Server: registry.URL}}}, "/v1/agents", url.Values{}, "", nil,
		func(item string) []string { got += item; return nil })
	if err != nil || got != "found" {
		t.Errorf("listed %q (%v)", got, err)
	}
}
