package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
)

func TestAListGoesOnPastAnEmptyPageAndIsAsOfItsFirst(t *testing.T) {
	pages := map[string]string{"": `{"items": [], "next": "1", "as_of": {"seq":1}}`, "1": `{"items": ["found"], "next": "1", "as_of": {"seq":2}}`}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, pages[r.FormValue("cursor")]) }))
	defer registry.Close()
	var (
		flags listFlags
		items []string
	)
	flags.Server = registry.URL
	all, err := readList(t.Context(), &flags, "/v1/agents", url.Values{}, func(page []string) { items = append(items, page...) })
	if err != nil || !slices.Equal(items, []string{"found"}) || string(all.AsOf) != `{"seq":1}` {
		t.Errorf("listed %q as of %s (%v)", items, all.AsOf, err)
	}
}
