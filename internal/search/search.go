// Package search finds agents by what they say they can do.
//
// The index is in memory, and holds hashes rather than text. It follows the
// log in the background, so it serves a mirror as it does a registry. Each
// agent's terms are also kept in the database until its record changes, so
// that a start need not read the records. Whatever the index finds is tested
// again on the current record, so trailing the log can miss an agent but never
// show what was withdrawn.
package search

import (
	"cmp"
	"slices"

	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

// A Hit is an agent that a query found.
type Hit struct {
	Agent     *store.Agent
	Record    *registry.Record
	Body      []byte   // the record's canonical form
	Relevance float64  // from 0 to 1
	Matched   []string // capabilities, best first; none if only the agent's own name or text matched

	saved []byte // the record's terms, which are deleted with it, or nil
}

// terms analyses the record only if that has not been done and saved.
func (h Hit) terms() []term {
	if h.saved == nil {
		return analyze(nil, h.Record)
	}
	return decode(make([]term, 0, len(h.saved)/8), h.saved)
}

// drift is how many places an agent may move between two pages of a search, and still mark where the first ended.
const drift = 200

// Search calls next with up to limit agents from a cursor on, until it returns
// false. It passes over any that no longer match. It returns how many there are
// in all, and the cursor to go on from, or 0. Call [Index.Await] first.
//
// A cursor is the row of the page's last agent, so that paging neither skips
// nor repeats when others come and go. With text, it has the next rank below that.
func (x *Index) Search(v *store.View, q Query, cursor int64, limit int, next func(Hit) bool) (total int, rest int64, err error) {
	var (
		best        []ranked
		rank, after = int(uint32(cursor)), int64(0)
	)
	if q.Text == "" {
		rank, after = 0, cursor
	}
	pl, err := x.ask(v, q, func(p *postings, pl *plan) { best, total = p.top(pl, after, rank+min(rank, 1)*drift+limit+1) })
	if err != nil {
		return 0, 0, err
	}
	if rank > 0 {
		rank = resume(best, rank, cursor>>32)
	}
	for end, more := min(rank+limit, len(best)), true; more && rank < end; rank++ {
		hit, err := current(v, best[rank].row)
		if err != nil {
			return 0, 0, err
		}
		if hit.Record == nil {
			continue
		}
		var found bool
		if hit.Matched, found = pl.match(hit); found {
			hit.Relevance = pl.relevance(best[rank].score)
			more = next(hit)
		}
	}
	switch {
	case rank >= len(best):
		return total, 0, nil
	case q.Text == "":
		return total, best[rank-1].row, nil
	}
	return total, best[rank-1].row<<32 | int64(rank), nil
}

// resume returns the rank after that of a row, which was just before this one. If it has gone, another has its place.
func resume(best []ranked, rank int, row int64) int {
	for i := max(0, rank-drift); i < min(rank+drift, len(best)); i++ {
		if best[i].row == row {
			return i + 1
		}
	}
	return rank - 1
}

// ask plans a query, and calls answer while the index stands still.
func (x *Index) ask(v *store.View, q Query, answer func(*postings, *plan)) (*plan, error) {
	named, err := v.AgentNamed(q.Text)
	if err != nil {
		return nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	pl := x.postings.plan(q, named)
	answer(x.postings, pl)
	return pl, nil
}

// current reads the agent in a row. The record is nil unless it is listed and its record is in hand.
func current(v *store.View, row int64) (hit Hit, err error) {
	if hit.Agent, hit.Body, hit.saved, err = v.AgentInRow(row); hit.Body != nil && err == nil {
		hit.Record, err = registry.ParseRecord(hit.Body)
	}
	return hit, err
}

// A Bucket is how many agents have a value.
type Bucket struct {
	Value string
	Count int
}

type termCount struct {
	term   term
	count  int
	holder int64 // the row of an agent that has it
}

// Count returns up to limit of a field's commonest values among the agents
// that a query finds, and the sum of all its values' counts. Call [Index.Await] first.
func (x *Index) Count(v *store.View, q Query, field Field, limit int) (buckets []Bucket, sum int, err error) {
	var counts []termCount
	if _, err := x.ask(v, q, func(p *postings, pl *plan) { counts = p.count(pl, field) }); err != nil {
		return nil, 0, err
	}
	slices.SortFunc(counts, func(x, y termCount) int { return cmp.Or(y.count-x.count, cmp.Compare(x.term, y.term)) })
	spellings := map[int64]map[term]string{}
	for i, c := range counts {
		if sum += c.count; i >= limit {
			continue
		}
		if spellings[c.holder] == nil {
			if spellings[c.holder], err = spell(v, c.holder, field); err != nil {
				return nil, 0, err
			}
		}
		if value, ok := spellings[c.holder][c.term]; ok {
			buckets = append(buckets, Bucket{value, c.count})
		}
	}
	slices.SortFunc(buckets, func(x, y Bucket) int { return cmp.Or(y.Count-x.Count, cmp.Compare(x.Value, y.Value)) })
	return buckets, sum, nil
}

func (p *postings) count(pl *plan, field Field) (counts []termCount) {
	rows := make([]int64, len(p.documents))
	p.each(pl, func(m *member, _ float32) { rows[m.first] = m.row })
	for t, list := range p.lists.ofField(field) {
		if n, holder := p.agents(list, func(own int32) bool { return rows[own] != 0 }); n > 0 {
			counts = append(counts, termCount{t, n, rows[holder]})
		}
	}
	return counts
}

// spell returns the values that an agent has for a field now.
func spell(v *store.View, row int64, field Field) (map[term]string, error) {
	hit, err := current(v, row)
	spelled := map[term]string{}
	for i := 0; hit.Record != nil && i <= len(hit.Record.Skills); i++ {
		for f, value := range values(hit.Record, i) {
			if f == field {
				spelled[newTerm(f, value)] = value
			}
		}
	}
	return spelled, err
}
