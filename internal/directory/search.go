package directory

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/search"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

const (
	// maxQuery is the most bytes of text in a query.
	maxQuery = 4096
	// pageBytes ends a page of large records early.
	pageBytes = 4 << 20
)

// A Query selects agents. One capability must have the name, the interface and the tag that are set.
type Query struct {
	Text                       string // natural language, or any name or the endpoint of an agent
	Capability, Interface, Tag string
	Filters                    []search.Filter // any others
}

// A Match is why a search found an agent.
type Match struct {
	Score        float64  `json:"score" doc:"From 0 to 1, which is an exact match or every word in a name"`
	Capabilities []string `json:"capabilities" doc:"Those that matched, best first; none if only the agent's own name or description did"`
}

// First returns the names of all a record's capabilities, with those that matched first. m may be nil.
func (m *Match) First(record *registry.Record) (names []string) {
	matched := map[string]bool{}
	if m != nil {
		for _, name := range m.Capabilities {
			names, matched[name] = append(names, name), true
		}
	}
	for _, skill := range record.Skills {
		if !matched[skill.ID] {
			names = append(names, skill.ID)
		}
	}
	return names
}

// A Page is part of a query's answer.
type Page struct {
	Items []Item
	Total int64          // on all pages
	Next  string         // the cursor of the next page, or "" on the last
	AsOf  *feed.Position // the page reflects the log up to this entry, at least; nil if that is empty

	size int
}

// add takes an item, and reports whether there is room for another.
func (p *Page) add(item Item) bool {
	p.Items, p.size = append(p.Items, item), p.size+len(item.Record)
	return p.size < pageBytes
}

// Search returns a page of up to limit agents: the best first if the query has
// text, and otherwise in the order in which they first registered. The cursor
// is "" or an earlier page's Next. A bad query is a 400 [*feedhttp.Problem].
func (d *Directory) Search(ctx context.Context, q Query, cursor string, limit int) (page Page, err error) {
	from, err := strconv.ParseInt("0"+cursor, 10, 64)
	if err != nil {
		return page, feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "The cursor must be one that an earlier page gave.")
	}
	if strings.TrimSpace(q.Text) == "" && q.Tag == "" && q.Filters == nil {
		err = d.log.View(ctx, func(v *store.View) error {
			return page.list(v, store.Filter{Capability: q.Capability, Interface: q.Interface}, from, limit)
		})
		return page, err
	}
	err = d.ask(ctx, q, func(v *store.View, query search.Query) error { return page.rank(v, d.index, query, from, limit) })
	return page, err
}

// Count returns up to limit of a field's commonest values among the agents
// that a query finds, and the sum of all its values' counts.
func (d *Directory) Count(ctx context.Context, q Query, field search.Field, limit int) (buckets []search.Bucket, sum int, err error) {
	err = d.ask(ctx, q, func(v *store.View, query search.Query) error {
		buckets, sum, err = d.index.Count(v, query, field, limit)
		return err
	})
	return buckets, sum, err
}

// ask calls answer with a query for the index, once that is built and it is this query's turn.
func (d *Directory) ask(ctx context.Context, q Query, answer func(*store.View, search.Query) error) error {
	if len(q.Text) > maxQuery {
		return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "The query is longer than the limit of %d bytes; shorten it.", maxQuery)
	}
	query := search.Query{Text: d.LocalName(strings.TrimSpace(q.Text)), Filters: slices.Clone(q.Filters)}
	for field, value := range map[search.Field]string{search.Capability: q.Capability, search.Interface: q.Interface, search.Tag: q.Tag} {
		if value != "" {
			query.Filters = append(query.Filters, search.Filter{Field: field, Values: []string{value}})
		}
	}
	if err := d.index.Await(ctx); err != nil {
		return err
	}
	if err := d.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.turns.Release(1)
	return d.log.View(ctx, func(v *store.View) error { return answer(v, query) })
}

// list fills the page from the tables.
func (p *Page) list(v *store.View, filter store.Filter, after int64, limit int) error {
	keys, err := v.Keys()
	if err != nil {
		return err
	}
	if key := keys[len(keys)-1]; key.Head != nil {
		p.AsOf = new(key.Tip())
	}
	if p.Total, err = v.CountAgents(filter); err != nil {
		return err
	}
	agents, err := v.Agents(filter, after, limit+1)
	room := true
	for i := range agents {
		if i == limit || !room {
			p.Next = strconv.FormatInt(agents[i-1].N, 10)
			break
		}
		item, err := readItem(v, &agents[i])
		if err != nil {
			return err
		}
		room = p.add(item)
	}
	return err
}

// rank fills the page from the index.
func (p *Page) rank(v *store.View, index *search.Index, q search.Query, from int64, limit int) error {
	last, err := v.LastSeq()
	if err != nil {
		return err
	}
	entry, failed := v.LogEntry(min(last, index.Seq()))
	if failed != nil {
		return failed
	}
	if entry != nil {
		p.AsOf = new(entry.Position())
	}
	total, next, err := index.Search(v, q, from, limit, func(hit search.Hit) bool {
		var item Item
		item, failed = newItem(v, hit.Agent, hit.Body)
		item.facts, item.Match = hit.Record, &Match{math.Round(1000*hit.Relevance) / 1000, hit.Matched}
		return failed == nil && p.add(item)
	})
	if p.Total = int64(total); next > 0 {
		p.Next = strconv.FormatInt(next, 10)
	}
	return errors.Join(err, failed)
}
