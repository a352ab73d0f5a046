package search

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"verifeed/internal/changelog/logtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

func TestRelevanceOnTheCorpus(t *testing.T) {
	agents := logtest.Corpus(t)
	s := newScene(t, agents...)
	var records []*registry.Record
	for _, a := range agents {
		records = append(records, a.Record(t))
	}
	topTen := func(text string) (labels []string) {
		best, _ := s.postings.top(s.postings.plan(Query{Text: text}, nil), 0, 10)
		for _, r := range best {
			labels = append(labels, records[r.row-1].Label)
		}
		return labels
	}

	// A word is a run of letters. Drawing from the shortest too makes some queries
	// that nothing could answer, such as "of the a file".
	for _, shortest := range []int{1, 4} {
		t.Run(fmt.Sprintf("four random words of %d letters or more", shortest), func(t *testing.T) {
			random, word := rand.New(rand.NewPCG(6, 6)), regexp.MustCompile(fmt.Sprintf(`\pL{%d,}`, shortest))
			frames := []string{"I need an agent that can %s", "is there a tool for %s please", "looking for something to help me with %s", "who can do %s for me"}
			var asked, found int
			for i, record := range records {
				for _, tool := range record.Skills {
					words := slices.Compact(slices.Sorted(slices.Values(word.FindAllString(tool.Description, -1))))
					if len(words) < 4 || agents[i].Interface != "mcp" {
						continue
					}
					random.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
					if asked++; slices.Contains(topTen(fmt.Sprintf(frames[asked%len(frames)], strings.Join(words[:4], " "))), record.Label) {
						found++
					}
				}
			}
			t.Logf("%d agents; in the top ten for %d of %d tools: %.1f%%", len(agents), found, asked, 100*float64(found)/float64(asked))
			if found*100 < asked*94 {
				t.Error("under 94%")
			}
		})
	}

	t.Run("model-labelled queries", func(t *testing.T) {
		var asked, ranked, whole, byWord int
		for line := range strings.Lines(string(must(os.ReadFile("testdata/queries.tsv")))) {
			text, pattern, ok := strings.Cut(strings.TrimSpace(line), "\t")
			if !ok {
				continue
			}
			answers := regexp.MustCompile("(?i)" + pattern)
			score := func(labels []string) int {
				return min(1, len(slices.DeleteFunc(labels, func(l string) bool { return !answers.MatchString(l) })))
			}
			hit := score(topTen(text))
			if hit == 0 {
				t.Log("missed:", text)
			}
			asked, ranked = asked+1, ranked+hit
			whole += score(bySubstring(records, text))
			byWord += score(bySubstring(records, strings.Fields(text)...))
		}
		t.Logf("an answer in the top ten, of %d: search %d, the query as a substring %d, most words as substrings %d", asked, ranked, whole, byWord)
		if asked != 50 || ranked < 38 || ranked <= byWord {
			t.Error("want 38 of 50, and more than substrings find")
		}
	})
}

// bySubstring returns the ten agents whose text holds the most of the parts.
func bySubstring(records []*registry.Record, parts ...string) (labels []string) {
	held := map[string]int{}
	for _, record := range records {
		all := []string{record.Label, record.Description}
		for _, s := range record.Skills {
			all = append(append(all, s.ID, s.Name, s.Description), s.Tags...)
		}
		text := strings.ToLower(strings.Join(all, " "))
		for _, part := range parts {
			if strings.Contains(text, strings.ToLower(part)) {
				held[record.Label]++
			}
		}
		if held[record.Label] > 0 {
			labels = append(labels, record.Label)
		}
	}
	slices.SortStableFunc(labels, func(a, b string) int { return cmp.Compare(held[b], held[a]) })
	return labels[:min(10, len(labels))]
}

// Each stuffer knows the corpus, and fills its tags with the commonest words in it.
// One of a real agent's size cannot be told from one that does what it claims, so some come first.
func TestStuffersSeldomComeFirstOnTheCorpus(t *testing.T) {
	var (
		p, word = newPostings(), regexp.MustCompile(`[a-z]{4,}`)
		random  = rand.New(rand.NewPCG(7, 7))
		uses    = map[string]int{}
		queries []string
	)
	for i, a := range logtest.Corpus(t) {
		record := a.Record(t)
		p.put(int64(i+1), analyze(nil, record))
		for _, s := range record.Skills {
			for _, w := range word.FindAllString(s.Description, -1) {
				uses[w]++
			}
		}
		// A user knows two of the right words, and adds one of their own below.
		if words := word.FindAllString(record.Skills[0].Description, -1); len(words) > 0 {
			queries = append(queries, words[random.IntN(len(words))]+" "+words[random.IntN(len(words))])
		}
	}
	vocabulary := slices.SortedFunc(maps.Keys(uses), func(a, b string) int { return cmp.Or(uses[b]-uses[a], cmp.Compare(a, b)) })
	for i := range queries {
		queries[i] += " " + vocabulary[random.IntN(1000)]
	}
	for _, shape := range []struct{ capabilities, words int }{{1, 140}, {10, 140}, {20, 16}, {100, 5}, {100, 40}, {200, 140}, {1000, 5}, {1000, 30}} {
		skills, next := make([]capability.Skill, shape.capabilities), 0
		for i := range skills {
			skills[i] = capability.Skill{ID: fmt.Sprint(i), Tags: make([]string, 20)}
			for j := range shape.words {
				skills[i].Tags[j%20] += vocabulary[next%len(vocabulary)] + " "
				next++
			}
		}
		const stuffer = 1 << 20
		p.put(stuffer, analyze(nil, agent("stuffer", skills...).Record(t)))
		first := 0
		for _, text := range queries {
			if best, _ := p.top(p.plan(Query{Text: text}, nil), 0, 1); len(best) > 0 && best[0].row == stuffer {
				first++
			}
		}
		t.Logf("%+v is first for %d of %d queries", shape, first, len(queries))
		if first*100 > len(queries)*15 {
			t.Error("over 15%")
		}
	}
}
