package search

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// BM25's parameters are low, so that having more of the words matters most. The
// usual length is fixed, so that no agent can shift another's score by its own.
const (
	k1          = 0.6
	b           = 0.3
	usualLength = 20 // words
	// shortLength is the length below which brevity earns nothing more.
	shortLength = 6
)

// frequency is what a word counts for in a description, and in a name or tag.
var frequency = [2]float32{1, 2}

func damping(length int) float32 {
	return k1 * (1 - b + b*float32(max(length, shortLength))/usualLength)
}

// What keyword lists cost. A claim is a distinct word in a name or tag.
const (
	usualClaims  = 12   // in one document
	padding      = 8    // words of length for each further claim
	claimBreadth = 3    // added to an agent's breadth for each claim
	broad        = 2500 // the breadth that halves a score: twice that of the broadest real agent
)

// crowding scales an agent's score down a little for each doubling of its
// capabilities, and steeply once its words are broader than any real agent's:
// each is another chance to match.
func crowding(capabilities, breadth int) float32 {
	return float32(1 / (1 + 0.002*math.Log2(float64(max(1, capabilities))) + math.Pow(float64(breadth)/broad, 3)))
}

func (c clue) score(place int, damping float32) float32 {
	return c.weight * frequency[place] * (k1 + 1) / (frequency[place] + damping)
}

// A tally is what a query has found in one document.
type tally struct {
	score  float32 // of a capability: beyond what its agent's own text scores
	passed uint32  // a bit for each filter
}

var tallies = sync.Pool{New: func() any { return new([]tally) }}

// each calls found for every agent that a plan finds. An agent scores what its
// best capability does, taking each word from that or from the agent's own text.
func (p *postings) each(pl *plan, found func(m *member, score float32)) {
	kept := tallies.Get().(*[]tally)
	defer tallies.Put(kept)
	*kept = append((*kept)[:0], make([]tally, len(p.documents))...)
	sheet := *kept
	for _, c := range pl.clues {
		p.score(sheet, c)
	}
	for i, s := range pl.filters {
		p.sift(sheet, s, 1<<i)
	}
	required := pl.required()
	for i := range p.members {
		m := &p.members[i]
		own, best := sheet[m.first], float32(-1)
		for _, t := range sheet[m.first+1 : m.end] {
			if t.score > best && t.passed|own.passed == required {
				best = t.score
			}
		}
		switch {
		case best < 0 || !p.alive(m):
		case m.row == pl.named:
			found(m, math.MaxFloat32)
		case pl.all || own.score+best > 0:
			found(m, (own.score+best)*m.crowding)
		}
	}
}

func (p *postings) score(sheet []tally, c clue) {
	agent, floor := int32(dead), float32(0)
	for _, at := range p.lists.of(c.term) {
		d := p.documents[at.document()]
		score := c.score(int(at&1), d.damping)
		if d.own == at.document() {
			agent, floor = d.own, score
		} else if d.own == agent {
			score = max(0, score-floor)
		}
		sheet[at.document()].score += score
	}
}

func (p *postings) sift(sheet []tally, s sieve, bit uint32) {
	for t := range s.terms {
		for _, at := range p.lists.of(t) {
			d := at.document()
			if own := p.documents[d].own; s.anywhere && own != dead {
				d = own
			}
			sheet[d].passed |= bit
		}
	}
}

type ranked struct {
	row   int64
	score float32
}

func better(x, y ranked) int { return cmp.Or(cmp.Compare(y.score, x.score), cmp.Compare(x.row, y.row)) }

// top returns in order the best n agents after a row, and how many there are in all.
func (p *postings) top(pl *plan, after int64, n int) (best []ranked, total int) {
	trim := func() {
		slices.SortFunc(best, better)
		best = best[:min(n, len(best))]
	}
	bar := ranked{score: -1}
	p.each(pl, func(m *member, score float32) {
		total++
		if r := (ranked{m.row, score}); m.row > after && score >= bar.score && better(r, bar) < 0 {
			if best = append(best, r); len(best) == 2*n {
				trim()
				bar = best[n-1]
			}
		}
	})
	trim()
	return best, total
}

// relevance puts a score between 0 and 1, which is every word in a name of the usual length.
func (pl *plan) relevance(score float32) float64 {
	var ideal float32
	for _, c := range pl.clues {
		ideal += c.score(1, damping(usualLength))
	}
	if score >= ideal {
		return 1
	}
	return float64(score / ideal)
}

// match tests an agent's current record, which the index may not have seen.
// It returns the capabilities that score at least half of the best, best first.
func (pl *plan) match(hit Hit) (names []string, found bool) {
	var (
		sheet     []tally
		documents []document
	)
	for _, t := range hit.terms() {
		if t.field() == opening {
			sheet, documents = append(sheet, tally{}), append(documents, document{damping: damping(t.length())})
		} else {
			pl.count(t, sheet, documents[len(documents)-1].damping)
		}
	}
	var passing []ranked // rows are skills here
	for i, t := range sheet[1:] {
		if t.passed|sheet[0].passed == pl.required() {
			passing = append(passing, ranked{int64(i), t.score})
		}
	}
	slices.SortFunc(passing, better)
	for _, r := range passing {
		if (r.score > 0 || pl.all) && r.score >= passing[0].score/2 {
			names = append(names, hit.Record.Skills[r.row].ID)
		}
	}
	return names, names != nil || passing != nil && (sheet[0].score > 0 || hit.Agent.N == pl.named)
}

// count adds a term to the last document of a sheet.
func (pl *plan) count(t term, sheet []tally, damping float32) {
	last := &sheet[len(sheet)-1]
	if t.field() == words {
		if i := slices.IndexFunc(pl.clues, func(c clue) bool { return c.term == t.key() }); i >= 0 {
			last.score += pl.clues[i].score(int(t&prominent), damping)
		}
		return
	}
	for i, s := range pl.filters {
		if s.terms[t] && s.anywhere {
			sheet[0].passed |= 1 << i
		} else if s.terms[t] {
			last.passed |= 1 << i
		}
	}
}
