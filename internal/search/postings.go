package search

import "slices"

// sweepAfter is how many dead postings are never worth a sweep.
const sweepAfter = 1 << 16

// A posting is a document's number, shifted left, and its term's prominent bit.
type posting uint32

func (p posting) document() int32 { return int32(p >> 1) }

// A document is an agent's own text, or one capability's.
type document struct {
	own     int32   // the first document of its agent, or dead
	damping float32 // BM25's measure of its length
}

const dead = -1

// A member is an agent in the index. Its documents are numbered consecutively.
type member struct {
	row        int64
	first, end int32
	terms      int32
	crowding   float32 // see [crowding]
}

// postings is an inverted index. An update appends the agent's documents and
// leaves its old ones dead, so every list is in order of document.
type postings struct {
	lists     lists
	documents []document
	members   []member        // dead ones too
	byRow     map[int64]int32 // the live members
	live      int             // terms of live members
	dead      int
}

func newPostings() *postings {
	return &postings{lists: newLists(), byRow: map[int64]int32{}}
}

func (p *postings) alive(m *member) bool { return p.documents[m.first].own != dead }

// put replaces an agent's documents. With no terms, it removes the agent.
func (p *postings) put(row int64, terms []term) {
	p.remove(row)
	if len(terms) == 0 {
		return
	}
	first := int32(len(p.documents))
	for _, t := range terms {
		if t.field() == opening {
			p.documents = append(p.documents, document{first, damping(t.length())})
		} else {
			p.lists.add(t.key(), posting(len(p.documents)-1)<<1|posting(t&prominent))
		}
	}
	end := int32(len(p.documents))
	p.byRow[row] = int32(len(p.members))
	p.members = append(p.members, member{row, first, end, int32(len(terms)), crowding(int(end-first-1), terms[0].breadth())})
	p.live += len(terms)
}

func (p *postings) remove(row int64) {
	i, ok := p.byRow[row]
	if !ok {
		return
	}
	m := p.members[i]
	delete(p.byRow, row)
	for d := m.first; d < m.end; d++ {
		p.documents[d].own = dead
	}
	p.live, p.dead = p.live-int(m.terms), p.dead+int(m.terms)
	if p.dead > sweepAfter+p.live/2 {
		p.sweep()
	}
}

// sweep drops what is dead, and renumbers the rest in the same order.
func (p *postings) sweep() {
	p.members = slices.DeleteFunc(p.members, func(m member) bool { return !p.alive(&m) })
	moved := make([]int32, len(p.documents))
	documents := make([]document, 0, len(p.documents))
	for i := range p.members {
		m := &p.members[i]
		first := int32(len(documents))
		for d := m.first; d < m.end; d++ {
			moved[d] = int32(len(documents))
			documents = append(documents, document{first, p.documents[d].damping})
		}
		m.first, m.end, p.byRow[m.row] = first, int32(len(documents)), int32(i)
	}
	p.lists.rewrite(func(list []posting) []posting {
		kept := list[:0]
		for _, at := range list {
			if p.documents[at.document()].own != dead {
				kept = append(kept, posting(moved[at.document()])<<1|at&1)
			}
		}
		return kept
	})
	p.documents, p.dead = documents, 0
}

// holds reports whether a live agent has a term.
func (p *postings) holds(t term) bool {
	return slices.ContainsFunc(p.lists.of(t), func(at posting) bool { return p.documents[at.document()].own != dead })
}

// agents counts the live agents in a list that pass a test, which is given
// their first document. last is the first document of one of them.
func (p *postings) agents(list []posting, pass func(own int32) bool) (count int, last int32) {
	last = dead
	for _, at := range list {
		if own := p.documents[at.document()].own; own != dead && own != last && (pass == nil || pass(own)) {
			count, last = count+1, own
		}
	}
	return count, last
}
