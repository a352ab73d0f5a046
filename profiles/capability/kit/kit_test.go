package kit

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"verifeed/feed"
	"verifeed/feed/issuer"
	"verifeed/internal/peertest"
	"verifeed/profiles/capability"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

func create(t testing.TB, feedURL string) *Agent {
	a := must(Create(t.TempDir(), feedURL))
	t.Cleanup(func() { a.Close() })
	return a
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/feed"
}

// tools returns capabilities by name, whose documents differ with the text.
func tools(text string, names ...string) (list []Capability) {
	for _, name := range names {
		list = append(list, Capability{name, "mcp", must(withSkill(object{}, object{"id": name, "description": text}))})
	}
	return list
}

func snapshotOf(list []Capability) capability.Snapshot {
	snapshot := capability.Snapshot{}
	for _, c := range list {
		snapshot[c.Name] = capability.Offer{FactsHash: feed.Digest(c.Document), Interface: c.Interface}
	}
	return snapshot
}

func TestTheFoldSurvivesAnyHistory(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir := must(os.MkdirTemp(root, ""))
		a, want, saved := must(Create(dir, "https://a.example/feed")), capability.Snapshot{}, []byte("{")
		defer func() { a.Close() }()
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 6), 1, 6).Draw(t, "steps") {
			switch step {
			case 0, 1:
				check(a.Checkpoint(step == 1))
			case 2:
				check(a.Rotate())
			case 3: // open again, with the saved fold damaged or as it was at the last opening
				check(a.Close())
				check(os.WriteFile(filepath.Join(dir, foldFile), saved, 0o600))
				a = must(Open(dir, nil))
				saved = must(os.ReadFile(filepath.Join(dir, foldFile)))
			default:
				list := tools(fmt.Sprint(step%2), rapid.SliceOfDistinct(rapid.StringMatching("[abc]"), rapid.ID).Draw(t, "names")...)
				before, differ := want, 0
				want = snapshotOf(list)
				for _, name := range []string{"a", "b", "c"} {
					if before[name] != want[name] {
						differ++
					}
				}
				if seq := a.Log().Tip().Seq; len(must(a.Sync(list))) != differ || a.Log().Tip().Seq != seq+int64(differ) {
					t.Fatalf("%d capabilities differ, and %d entries were appended", differ, a.Log().Tip().Seq-seq)
				}
			}
			if !maps.Equal(a.Capabilities(), want) || a.fold.State.FeedURL != "https://a.example/feed" {
				t.Fatalf("folded to %+v; want %v", a.fold.State, want)
			}
			for _, offer := range want {
				must(a.Log().Document(offer.FactsHash))
			}
		}
	})
}

func TestTheReferenceAndRestoreReadAllThatIsPublished(t *testing.T) {
	python, site := peertest.Python(t, "sm_feed"), t.TempDir()
	static := serve(t, http.FileServer(http.Dir(site)))
	a := create(t, static)
	first, served := a.Log().ID(), serve(t, issuer.Handler{Dir: a.dir})
	verify := func(feedID string, folder string) {
		t.Helper()
		must(Export(a.dir, site))
		follow := func(url string) {
			out, err := exec.CommandContext(t.Context(), python, "testdata/reference.py", strings.TrimSuffix(url, "feed")+folder+"feed", feedID).CombinedOutput()
			var got capability.Snapshot
			if err != nil || json.Unmarshal(out, &got) != nil || !maps.Equal(got, a.Capabilities()) {
				t.Fatalf("%s: %v\n%s", url, err, out)
			}
		}
		follow(served)
		follow(static)
		key := must(feed.ParseKey(string(must(os.ReadFile(filepath.Join(a.dir, "key"))))))
		restored := must(Restore(t.Context(), t.TempDir(), key, issuer.Sources{URL: static}))
		defer restored.Close()
		if restored.Log().Tip() != a.Log().Tip() || !maps.Equal(restored.Capabilities(), a.Capabilities()) {
			t.Fatalf("restored %v at %v", restored.Capabilities(), restored.Log().Tip())
		}
		fresh := t.TempDir()
		must(Export(restored.dir, fresh))
		follow(serve(t, http.FileServer(http.Dir(fresh))))
		if _, err := Restore(t.Context(), t.TempDir(), key, issuer.Sources{URL: served}); err == nil || !strings.Contains(err.Error(), "restore with that URL") {
			t.Fatalf("restoring without the signed URL: %v", err)
		}
	}
	must(a.Sync(tools("one\u2028<&>", "é", "😀", "\uFB33", "a/b c")))
	must(a.Withdraw("gone \x00", "é"))
	check(a.Checkpoint(true))
	must(a.Announce(tools("two", "😀", "new")...))
	check(a.Checkpoint(false))
	check(a.Rotate())
	must(a.Withdraw("", "new"))
	check(a.Rotate())
	verify(first, "")
	check(a.Checkpoint(true))
	verify(a.Log().ID(), feed.ShortName(a.Log().ID())+"/")
}

func TestSyncKeepsWithinTheLimitAtEveryEntry(t *testing.T) {
	a := create(t, "")
	numbered := func(prefix string) (list []Capability) {
		for i := range capability.MaxCapabilities {
			list = append(list, Capability{fmt.Sprint(prefix, i), "mcp", []byte(`{}`)})
		}
		return list
	}
	must(a.Sync(numbered("a")))
	must(a.Sync(numbered("b")))
	if !maps.Equal(a.Capabilities(), snapshotOf(numbered("b"))) {
		t.Fatal("an announcement was skipped")
	}
	for want, list := range map[string][]Capability{
		"limit of 1000":  tools("", "c"),
		"listed twice":   tools("", "b1", "b1"),
		"canonical JSON": {{"b1", "", []byte(`{ }`)}},
	} {
		if _, err := a.Announce(list...); err == nil || !strings.Contains(err.Error(), want) || a.Log().Tip().Seq != 3000 {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestEveryFormatGivesNameEndpointAndSkill(t *testing.T) {
	const url, skills = "https://a.example/rpc", `"skills": [{"id": "x", "description": "Does x"}]`
	for file, iface := range map[string]string{
		`{"name": "A", "url": "` + url + `", ` + skills + `}`:                                                            "a2a",
		`{"name": "A", "url": "` + url + `", "skills": [{"name": "x", "description": "Does x"}]}`:                        "a2a",
		`{"name": "A", "supportedInterfaces": [{"url": "` + url + `"}], "signatures": [], ` + skills + `}`:               "a2a",
		"\uFEFF" + `{"agent_name": "a", "label": "A", "endpoints": {"static": ["` + url + `"]},` + "\r\n" + skills + `}`: url,
		`{"result": {"tools": [{"name": "x", "title": "X", "description": "Does x"}], "nextCursor": null}}`:              "mcp",
		`[{"name": " x ", "description": "Does x"}]`:                                                                     "mcp",
	} {
		for _, override := range []Override{{}, {"B", "https://b.example/"}} {
			want, wantIface := override, iface
			if override.Name == "" && iface != "mcp" {
				want = Override{"A", url}
			}
			if iface == url {
				wantIface = want.Endpoint
			}
			c := must(ReadCapabilities([]byte(file), override))[0]
			facts := capability.ReadFacts(c.Document)
			if (Override{facts.Label, facts.Endpoint}) != want || c.Name != "x" || c.Interface != wantIface ||
				facts.Skill("x").Description != "Does x" || bytes.Contains(c.Document, []byte("signatures")) {
				t.Errorf("%s with %v gave %s", file, override, c)
			}
		}
	}
}

// A file that is misread as empty would withdraw everything.
var badFiles = map[string]string{
	``:                                       "it is empty",
	`{}`:                                     `no array "skills"`,
	`{"Skills": []}`:                         `its keys are ["Skills"]`,
	`{"skills": null, "tools": []}`:          `no array "skills"`,
	`{"error": {"code": -32601}}`:            `its keys are ["error"]`,
	`{"tools": [], "nextCursor": "2"}`:       "only one page",
	`{"skills": ["x"]}`:                      `item 1 of "skills" has no`,
	"{\"skills\": [],\n\"skills\": []}":      "line 2",
	"{\x00}\x00":                             "not UTF-8",
	"{\"tools\": [{\"name\": \"caf\xe9\"}]}": "not UTF-8",
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	for file, want := range badFiles {
		if _, err := ReadCapabilities([]byte(file), Override{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", file, err, want)
		}
	}
}

func FuzzReadCapabilities(f *testing.F) {
	for file := range badFiles {
		f.Add([]byte(file))
	}
	f.Add([]byte(`{"name": "A", "supportedInterfaces": [{"url": "https://a.example"}], "skills": [{"id": "x"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, _ := ReadCapabilities(data, Override{"B", "https://b.example"})
		for _, c := range list {
			facts := capability.ReadFacts(c.Document)
			if !bytes.Equal(must(feed.Canonical(c.Document)), c.Document) || facts.Label != "B" || facts.Endpoint != "https://b.example" || facts.Skills[0].ID != c.Name {
				t.Fatalf("%s gave %s", data, c.Document)
			}
		}
	})
}

func TestEveryFileOfTheCorpusSyncs(t *testing.T) {
	corpus, a, total := peertest.Corpus(t), create(t, ""), 0
	for name, iface := range map[string]string{"a2a-cards.jsonl": "a2a", "mcp-tools.jsonl": "mcp"} {
		for line := range bytes.Lines(must(os.ReadFile(filepath.Join(corpus, name)))) {
			var file struct {
				Skills []any `json:"skills"`
				Tools  []any `json:"tools"`
			}
			check(json.Unmarshal(line, &file))
			list := must(ReadCapabilities(line, Override{}))
			must(a.Sync(list))
			if len(list) != len(file.Skills)+len(file.Tools) || list[0].Interface != iface || !maps.Equal(a.Capabilities(), snapshotOf(list)) || len(must(a.Diff(list))) > 0 {
				t.Fatalf("%.200s gave %v", line, a.Capabilities())
			}
			total += len(list)
		}
	}
	t.Log(total, "capabilities")
}

// BenchmarkCommands opens the directory afresh for each change, as a command does.
func BenchmarkCommands(b *testing.B) {
	names := strings.Split("a b c d e f g h i j", " ")
	for _, entries := range []int{10, 100_000} {
		a, out, run := create(b, ""), b.TempDir(), 0
		list := tools("", names...)
		history := make([]any, entries)
		for i := range history {
			history[i] = must(list[i%len(list)].announcement())
		}
		check(a.write(func() error { return a.feed.Append(history...) }))
		must(a.Sync(list))
		check(a.Close())
		measure := func(name string, command func(*Agent)) {
			b.Run(fmt.Sprintf("%s/%d", name, entries), func(b *testing.B) {
				for b.Loop() {
					a := must(Open(a.dir, nil))
					run++
					command(a)
					check(a.Close())
				}
			})
		}
		measure("export", func(a *Agent) { must(Export(a.dir, out)) })
		measure("announce", func(a *Agent) { must(a.Announce(tools(fmt.Sprint(run), "a")...)) })
		measure("sync", func(a *Agent) { must(a.Sync(tools(fmt.Sprint(run), names...))) })
	}
}
