package examples_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"verifeed/feed/feedhttp"
	"verifeed/internal/peertest"
	"verifeed/profiles/capability"
)

func TestPythonAgent(t *testing.T) {
	python, state, site := peertest.Python(t, "sm_feed", "jcs"), t.TempDir(), t.TempDir()
	// The test cache knows only of files that this process has looked at.
	if _, err := os.Stat("python/agent.py"); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(site)))
	defer server.Close()
	var (
		reader = feedhttp.Follower{URL: server.URL + "/feed", Once: true}
		place  feedhttp.Place
		fold   capability.State
	)
	for _, step := range []struct {
		skills string
		seq    int64
		live   int
	}{
		{`{"id": "a", "description": "é😀"}, {"id": "b"}`, 2, 2},
		{`{"id": "b"}, {"description": "é😀", "id": "a"}`, 2, 2},
		{`{"id": "a", "description": "é😀", "price": 1.0}`, 4, 1},
	} {
		card := filepath.Join(t.TempDir(), "card.json")
		if err := os.WriteFile(card, []byte("\uFEFF"+`{"name": "A", "url": "https://a.example", "skills": [`+step.skills+`]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		out, err := exec.CommandContext(t.Context(), python, "python/agent.py", state, site, reader.URL, card).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		err = reader.Follow(t.Context(), place, func(run feedhttp.Run) error {
			place = run.Place
			for i := range run.Entries {
				if err := fold.Apply(&run.Entries[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || place.FeedID != strings.TrimSpace(string(out)) || place.At.Seq != step.seq || len(fold.Capabilities) != step.live || fold.FeedURL != reader.URL {
			t.Fatalf("after %s: %v, at %d, %+v", step.skills, err, place.At.Seq, fold)
		}
		document, err := reader.Document(t.Context(), place.FeedID, fold.Capabilities["a"].FactsHash, feedhttp.MaxDocumentSize)
		if err != nil || capability.ReadFacts(document).Skill("a").Description != "é😀" {
			t.Fatalf("%v: %s", err, document)
		}
	}
}
