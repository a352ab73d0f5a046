package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"verifeed/feed"
	"verifeed/internal/store"
)

// maxClues is how many of a query's words are used: the rarest.
const maxClues = 24

// A Query asks for agents. With no text, it finds all that pass its filters, oldest first.
type Query struct {
	Text    string   // natural language, or a DID, short name, alias or endpoint
	Filters []Filter // at most 32; one capability must pass them all
}

// A Filter passes a capability that has any one of the values.
type Filter struct {
	Field  Field
	Values []string
	// Anywhere passes all of an agent's capabilities if one has a value.
	Anywhere bool
}

// filler is the words with which people ask for an agent, whatever it is for.
var filler = func() map[term]bool {
	set := map[term]bool{}
	for run := range strings.FieldsSeq(`able agent anyone anything could d find hello help hi let like ll looking m may might must
		need please re somebody someone something thanks tool ve want would`) {
		set[newWord(run).term] = true
	}
	return set
}()

// A clue is a word of a query, and its inverse document frequency.
type clue struct {
	term   term
	weight float32
}

// A plan is a query in the index's terms.
type plan struct {
	clues   []clue
	filters []sieve
	named   int64 // the row of the agent that the text names, which comes first
	all     bool  // whatever passes the filters is found
}

type sieve struct {
	terms    map[term]bool
	anywhere bool
}

// required has a bit for each filter.
func (pl *plan) required() uint32 { return 1<<len(pl.filters) - 1 }

func (pl *plan) filter(f Filter) {
	s := sieve{map[term]bool{}, f.Anywhere}
	for _, value := range f.Values {
		s.terms[newTerm(f.Field, value)] = true
	}
	pl.filters = append(pl.filters, s)
}

// plan reads a query. named is the agent that its text names, or nil.
func (p *postings) plan(q Query, named *store.Agent) *plan {
	pl := &plan{all: q.Text == ""}
	for _, f := range q.Filters {
		pl.filter(f)
	}
	if named != nil {
		pl.named = named.N
	}
	if _, err := feed.PublicKey(store.FullName(q.Text)); err == nil {
		return pl
	}
	if !pl.all && p.holds(newTerm(endpoint, q.Text)) {
		pl.filter(Filter{Field: endpoint, Values: []string{q.Text}})
		pl.all = true
		return pl
	}
	terms := p.queryTerms(q.Text)
	slices.SortFunc(terms, func(a, b term) int { return cmp.Or(len(p.lists.of(a))-len(p.lists.of(b)), cmp.Compare(a, b)) })
	for _, t := range slices.Compact(terms) {
		// Agents are counted, not capabilities, so that no one agent can make a word look common.
		if n, _ := p.agents(p.lists.of(t), nil); n > 0 {
			rarity := math.Log(1 + (float64(len(p.byRow)-n)+0.5)/(float64(n)+0.5))
			if pl.clues = append(pl.clues, clue{t, float32(rarity)}); len(pl.clues) == maxClues {
				break
			}
		}
	}
	// Scores are summed in an order that dead postings do not affect.
	slices.SortFunc(pl.clues, func(a, b clue) int { return cmp.Compare(a.term, b.term) })
	return pl
}

// queryTerms returns the words of a query that say the most: filler only if
// there is nothing else, and stop words only if there is no filler either.
func (p *postings) queryTerms(text string) []term {
	var telling, fill, stop []term
	take := func(w word) {
		switch {
		case w.stop:
			stop = append(stop, w.term)
		case filler[w.term]:
			fill = append(fill, w.term)
		default:
			telling = append(telling, w.term)
		}
	}
	eachRun(text, func(run string, c class) {
		if c == unspaced {
			eachPair(run, func(single, pair string) {
				if pair != "" || single == run {
					telling = append(telling, newTerm(words, cmp.Or(pair, single)))
				}
			})
			return
		}
		w := newWord(run)
		take(w)
		// "GitHub" is a name, and asks for what "github" does. "getWeather" is two words.
		if parts := humps(run); parts != nil && (unicode.IsLower([]rune(run)[0]) || !p.holds(w.term)) {
			for _, part := range parts {
				take(newWord(part))
			}
		}
	})
	for _, terms := range [][]term{telling, fill} {
		if terms != nil {
			return terms
		}
	}
	return stop
}
