package issuer_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/issuer"
)

func Example() {
	dir, err := os.MkdirTemp("", "feed")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	f, err := issuer.Create(dir, map[string]string{"type": "example/opened"})
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()

	mux := http.NewServeMux()
	mux.Handle("/verifeed/", issuer.Handler{Dir: dir})
	server := httptest.NewServer(mux)
	defer server.Close()

	if err := f.Append(map[string]string{"type": "example/closed"}); err != nil {
		log.Fatal(err)
	}
	page, err := feedhttp.Client{}.Pull(context.Background(), server.URL+"/verifeed/feed", feedhttp.Query{Since: feed.NoSeq})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Entries[1].Type, page.Verify(f.Log().ID()))
	// Output: example/closed <nil>
}
