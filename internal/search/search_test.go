package search

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"verifeed/feed"
	"verifeed/internal/changelog/logtest"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
)

// The seed is fixed, unless the command line gives another.
func init() { must(0, flag.Set("rapid.seed", "6")) }

type scene struct {
	*logtest.Writer
	*Index
	t    testing.TB
	stop func()
}

func newScene(t testing.TB, agents ...logtest.Agent) *scene {
	s := &scene{Writer: logtest.New(t), t: t}
	if agents != nil {
		s.Put(agents...)
	}
	s.start()
	s.settle()
	return s
}

func (s *scene) start() {
	x := New(s.DB, s.Log, slog.New(slog.NewTextHandler(s.t.Output(), nil)))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { must(0, x.Run(ctx)) })
	s.Index, s.stop = x, func() { cancel(); running.Wait() }
	s.t.Cleanup(s.stop)
}

func (s *scene) until(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("gave up waiting for", what)
		}
	}
}

func (s *scene) settle() {
	s.until("the index", func() bool { return s.Await(s.t.Context()) == nil && s.Backlog() == 0 })
}

func (s *scene) hits(q Query, limit int) (hits []Hit, total int) {
	must(0, s.Log.View(s.t.Context(), func(v *store.View) (err error) {
		total, _, err = s.Search(v, q, 0, limit, func(hit Hit) bool { hits = append(hits, hit); return true })
		return err
	}))
	return hits, total
}

// found returns "label:capability,capability" for each hit.
func (s *scene) found(text string, filters ...Filter) string {
	hits, _ := s.hits(Query{text, filters}, 100)
	var all []string
	for _, hit := range hits {
		all = append(all, hit.Record.Label+":"+strings.Join(hit.Matched, ","))
	}
	return strings.Join(all, " ")
}

func (s *scene) expect(text, want string, filters ...Filter) {
	s.t.Helper()
	if got := s.found(text, filters...); got != want {
		s.t.Errorf("%q %v found %q, want %q", text, filters, got, want)
	}
}

func (s *scene) saved() (rows int) {
	must(0, s.DB.View(s.t.Context(), func(v *store.View) error {
		return v.EachTerms(func(_ int64, body []byte) bool { rows += min(1, len(body)); return true })
	}))
	return rows
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func skill(id, description string, tags ...string) capability.Skill {
	return capability.Skill{ID: id, Description: description, Tags: tags}
}

var agent = logtest.Described

func TestWordsAreFoundHoweverTheyAreWritten(t *testing.T) {
	s := newScene(t,
		agent("A1", skill("convertPDFPages", "Converts documents into Markdown."), skill("ping", "An agent that needs nothing.")),
		agent("B1", skill("get_stock-quote", "Prices from the Börse in Zürich, Łódź and Straße.")),
		agent("C1", skill("c", "查询城市的天气预报")),
		agent("D1", skill("d", "猫の画像をダウンロードします")),
		agent("E1", skill("who", "Lists GitHub repositories.")),
		agent("F1", skill("f", "A hub for git, with Перевод and cafe\u0301s.")),
	)
	for text, want := range map[string]string{
		"I need an agent that can turn a PDF into markdown": "A1:convertPDFPages",
		"converting a page": "A1:convertPDFPages", "PDFs": "A1:convertPDFPages", "ＰＤＦ": "A1:convertPDFPages",
		"stock quotes": "B1:get_stock-quote", "stockQuote": "B1:get_stock-quote", "StockQuote": "B1:get_stock-quote",
		"ZURICH": "B1:get_stock-quote", "lodz": "B1:get_stock-quote", "STRASSE": "B1:get_stock-quote", "prïces": "B1:get_stock-quote",
		"我想知道明天的天气": "C1:c", "天气": "C1:c", "猫": "D1:d", "ﾀﾞｳﾝﾛｰﾄﾞ": "D1:d",
		"github": "E1:who", "GitHub": "E1:who", "GITHUB": "E1:who", "who": "E1:who",
		"перевод": "F1:f", "CAFÉ": "F1:f", "agent": "A1:ping", "b1": "B1:",
		"I need an agent for xylophones": "", `"*" OR (NEAR -- %`: "", "\xff\x00": "",
		`markdown" AND NOT "pdf*`: "A1:convertPDFPages",
	} {
		s.expect(text, want)
	}
}

func TestNamesAndTagsOutrankDescriptions(t *testing.T) {
	s := newScene(t, agent("A1", skill("one", "Shows a forecast")), agent("B1", skill("forecast", "Shows one")),
		agent("C1", skill("one", "Shows", "forecast")))
	s.expect("forecast", "B1:forecast C1:one A1:one")
}

func TestNobodyWinsByStuffingOrByNumbers(t *testing.T) {
	honest := skill("translate-text", "Translates text between languages.")
	var many []capability.Skill
	for i := range 500 {
		many = append(many, skill(fmt.Sprint("translate-text-", i), "Translates text."))
	}
	s := newScene(t,
		agent("repeats", skill("translate-text", strings.Repeat("translate text ", 100), "translate", "text")),
		agent("translate text", skill("translate-text", "translate text translate text", "translate", "text")),
		agent("lists", skill("translate-text", "weather stocks maps email chess music video images recipes flights hotels")),
		agent("many", many...),
		agent("scatters", skill("translate", ""), skill("text", "")),
		agent("honest", honest),
	)
	hits, total := s.hits(Query{Text: "translate text"}, 10)
	if total != 6 || len(hits) != 6 {
		t.Fatalf("%d hits of %d, want each agent once", len(hits), total)
	}
	// A short label earns what a short capability does, and no more.
	scores, _ := s.postings.top(s.postings.plan(Query{Text: "translate text"}, nil), 0, 10)
	for _, r := range scores {
		if best := scores[slices.IndexFunc(scores, func(r ranked) bool { return r.row == 6 })]; r.score > best.score*1.0001 || r.row != 2 && r.row != 6 && r.score == best.score {
			t.Errorf("agent %d scores %v, and the honest one %v", r.row, r.score, best.score)
		}
	}
}

func TestOneCapabilityPassesAllFilters(t *testing.T) {
	a := agent("A1", skill("fly", "Books trips", "Café"), skill("sleep", "Books hotels", "bed"))
	b := agent("B1", skill("fly", "Books kites"))
	b.Interface = "a2a"
	s := newScene(t, a, b)
	is := func(f Field, values ...string) Filter { return Filter{Field: f, Values: values} }
	s.expect("books", "B1:fly", is(Interface, "a2a"))
	s.expect("books", "A1:sleep", is(Capability, "sleep"))
	s.expect("hotels", "", is(Capability, "fly"))
	s.expect("", "A1:fly", is(Tag, "CAFE"))
	s.expect("", "A1:fly,sleep", is(Tag, "cafe", "bed"))
	s.expect("", "", is(Tag, "bed"), is(Capability, "fly"))
	s.expect("trips", "A1:fly", Filter{Tag, []string{"bed"}, true}, is(Capability, "fly"))
	s.expect("", "A1:fly,sleep B1:fly")

	must(0, s.Log.View(t.Context(), func(v *store.View) error {
		buckets, sum, err := s.Count(v, Query{Text: "books"}, Capability, 1)
		if diff := cmp.Diff([]Bucket{{"fly", 2}}, buckets); diff != "" || sum != 3 {
			t.Errorf("sum %d\n%s", sum, diff)
		}
		return err
	}))
}

func TestANameOrEndpointFindsItsAgentExactly(t *testing.T) {
	a, b := agent("A1", skill("x", "Something else")), agent("B1", skill("weather", "did key https example com weather"))
	a.Alias, a.Endpoint, b.Endpoint = "weather", "https://example.com/weather", "https://example.com/weather2"
	s := newScene(t, b, a, logtest.Agent{Name: "bare", Interface: "mcp", Skills: []string{"sumNumbers"}})
	s.expect(logtest.ID("A1"), "A1:")
	s.expect(feed.ShortName(logtest.ID("A1")), "A1:")
	s.expect("Weather", "A1: B1:weather")
	s.expect("https://example.com/weather/", "A1:x")
	s.expect(logtest.ID("nobody"), "")
	s.expect(logtest.ID("A1"), "", Filter{Field: Capability, Values: []string{"weather"}})
	s.expect("sum", feed.ShortName(logtest.ID("bare"))+":sumNumbers")
}

func TestATrailingIndexShowsNothingWithdrawn(t *testing.T) {
	fly, sleep := skill("fly", "Books flights", "air"), skill("sleep", "Books hotels")
	s := newScene(t, agent("A1", fly, sleep), agent("B1", fly), agent("C1", fly))
	s.stop()
	s.Put(agent("A1", sleep), agent("B1"))
	s.Block("C1")
	s.expect("flights", "")
	s.expect("", "", Filter{Field: Tag, Values: []string{"air"}})
	s.expect("books", "A1:sleep")
	if s.Backlog() != 3 {
		t.Errorf("the backlog is %d, want 3", s.Backlog())
	}
}

func TestARecordThatComesLateIsFound(t *testing.T) {
	s := newScene(t, agent("A1", skill("old", "")))
	deliver := s.PutLate(agent("A1", skill("new", "")))
	s.settle()
	s.expect("old new", "")
	deliver()
	s.until("the record", func() bool { return s.found("new") == "A1:new" })
}

func TestAStartUsesSavedTermsAndReadsTheRest(t *testing.T) {
	s := newScene(t, agent("A1", skill("kept", "")), agent("B1", skill("old", "")), agent("C1", skill("gone", "")))
	s.until("the terms to be saved", func() bool { return s.saved() == 3 })
	s.stop()
	s.Put(agent("B1", skill("new", "")), agent("C1"), agent("D1", skill("added", "")))
	if s.saved() != 1 {
		t.Errorf("%d agents' terms are saved, want only the unchanged one's", s.saved())
	}
	s.start()
	must(0, s.Await(t.Context()))
	s.expect("kept old new gone added", "A1:kept B1:new D1:added")
}

func TestASearchWaitsForAnIndexThatIsFarBehind(t *testing.T) {
	s := newScene(t)
	s.stop()
	s.PutFleet(nearHead + batch)
	ctx, cancel := context.WithCancel(t.Context())
	if cancel(); s.Await(ctx) == nil {
		t.Error("it did not wait")
	}
	must(0, s.follow(t.Context()))
	must(0, s.Await(ctx))
	if _, total := s.hits(Query{}, 1); total != nearHead+batch {
		t.Errorf("%d agents are indexed", total)
	}
}

func TestAnUnbuiltIndexDoesNotAnswer(t *testing.T) {
	w := logtest.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := New(w.DB, w.Log, slog.Default()).Await(ctx); err == nil {
		t.Error("an index that never ran is ready")
	}
}

func TestABlockedAgentsTermsLeaveTheDisk(t *testing.T) {
	a := agent("A1", skill("x", "zanzibar"))
	terms := encode(analyze(nil, a.Record(t)))
	s := newScene(t, a)
	onDisk := func() (found bool) {
		for _, path := range must(filepath.Glob(filepath.Join(s.Dir, store.FileName+"*"))) {
			data := must(os.ReadFile(path))
			found = found || bytes.Contains(data, terms)
		}
		return found
	}
	s.until("the terms to be saved", func() bool { return s.saved() == 1 })
	s.stop()
	if !onDisk() {
		t.Fatal("the test cannot see saved terms")
	}
	s.Block("A1")
	s.unsaved[1] = store.Terms{Agent: 1, Seq: 0, Body: terms} // a save that was under way
	s.save(1)
	if onDisk() {
		t.Error("the terms are still on disk")
	}
}

func TestOneAgentAddsBoundedTerms(t *testing.T) {
	var skills []capability.Skill
	for i := range 200 {
		var text strings.Builder
		for j := range 400 {
			fmt.Fprintf(&text, "%x ", i*400+j)
		}
		skills = append(skills, skill(fmt.Sprint("name", i), text.String()))
	}
	a := agent("A1", skills...)
	if n := len(analyze(nil, a.Record(t))); n > maxWords+4*len(skills) {
		t.Errorf("%d terms", n)
	}
	newScene(t, a).expect("name199", "A1:name199")
}

// Updates, sweeps and paging change no ranking: it is that of a new index of the same records.
func TestAnUpdatedIndexRanksAsANewOneDoes(t *testing.T) {
	vocabulary := rapid.SampledFrom(strings.Fields("red green blue cat dog fish 天气 getRed"))
	text := rapid.Map(rapid.SliceOfN(vocabulary, 0, 8), func(w []string) string { return strings.Join(w, " ") })
	skills := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) capability.Skill {
		return skill(vocabulary.Draw(t, "id"), text.Draw(t, "description"), vocabulary.Draw(t, "tag"))
	}), 0, 3)
	rapid.Check(t, func(r *rapid.T) {
		updated, fresh, last := newPostings(), newPostings(), map[int64]logtest.Agent{}
		put := func(p *postings, row int64) {
			if p.put(row, nil); last[row].Skills != nil {
				p.put(row, analyze(nil, last[row].Record(t)))
			}
		}
		for range rapid.IntRange(1, 15).Draw(r, "steps") {
			row := rapid.Int64Range(1, 8).Draw(r, "row")
			last[row] = agent(text.Draw(r, "label"), skills.Draw(r, "skills")...)
			if put(updated, row); rapid.Bool().Draw(r, "sweep") {
				updated.sweep()
			}
		}
		for row := range last {
			put(fresh, row)
		}
		q := Query{Text: text.Draw(r, "query")}
		if rapid.Bool().Draw(r, "filtered") {
			q.Filters = []Filter{{Tag, []string{vocabulary.Draw(r, "tag")}, rapid.Bool().Draw(r, "anywhere")}}
		}
		pl := fresh.plan(q, nil)
		want, total := fresh.top(pl, 0, 8)
		n := rapid.IntRange(1, 8).Draw(r, "n")
		got, gotTotal := updated.top(updated.plan(q, nil), 0, n)
		if !slices.Equal(got, want[:min(n, total)]) || gotTotal != total {
			r.Fatalf("got %v of %d, want %v", got, gotTotal, want)
		}
		for row, a := range last {
			_, matches := pl.match(Hit{Agent: &store.Agent{N: row}, Record: a.Record(t)})
			if matches != slices.ContainsFunc(want, func(r ranked) bool { return r.row == row }) {
				r.Fatalf("the index and the record disagree on agent %d", row)
			}
		}
	})
}

func FuzzTextFindsItself(f *testing.F) {
	for _, seed := range []string{"getHTTPStatus", "天気 ﾀﾞ", "İstanbul ǅ ß", "the", "\xffa\u0301\u200b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		record := agent("A1", skill("x", "")).Record(t)
		record.Skills[0].Name = capability.Clip(text, 255)
		p := newPostings()
		p.put(1, decode(nil, encode(analyze(nil, record))))
		for _, term := range p.queryTerms(record.Skills[0].Name) {
			if p.lists.of(term) == nil {
				t.Errorf("%q asks for a word that it does not hold", text)
			}
		}
	})
}
