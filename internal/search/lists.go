package search

import "iter"

// lists holds each term's postings. Most terms, such as names and endpoints,
// have one. That stands in the map, where the collector has no pointer to follow.
type lists struct {
	heads map[term]head
	long  [][]posting
}

// A head is a term's only posting or, if long is not 0, one more than the place of its list.
type head struct {
	only posting
	long int32
}

func newLists() lists { return lists{heads: map[term]head{}} }

func (l *lists) add(t term, at posting) {
	switch h, known := l.heads[t]; {
	case !known:
		l.heads[t] = head{only: at}
	case h.long == 0:
		l.long = append(l.long, []posting{h.only, at})
		l.heads[t] = head{long: int32(len(l.long))}
	default:
		l.long[h.long-1] = append(l.long[h.long-1], at)
	}
}

func (l *lists) of(t term) []posting {
	switch h, known := l.heads[t]; {
	case !known:
		return nil
	case h.long == 0:
		return []posting{h.only}
	default:
		return l.long[h.long-1]
	}
}

// ofField yields the terms of one field, with their postings.
func (l *lists) ofField(field Field) iter.Seq2[term, []posting] {
	return func(yield func(term, []posting) bool) {
		for t := range l.heads {
			if t.field() == field && !yield(t, l.of(t)) {
				return
			}
		}
	}
}

// rewrite replaces each list with what edit makes of it in place, and drops the terms that are left with none.
func (l *lists) rewrite(edit func([]posting) []posting) {
	var long [][]posting
	for t := range l.heads {
		switch list := edit(l.of(t)); len(list) {
		case 0:
			delete(l.heads, t)
		case 1:
			l.heads[t] = head{only: list[0]}
		default:
			long = append(long, list)
			l.heads[t] = head{long: int32(len(long))}
		}
	}
	l.long = long
}
