package store

import (
	"strings"
	"time"

	"verifeed/profiles/registry"
)

// An Agent is what our log last said of an agent.
type Agent struct {
	N      int64 // the row: agents are listed in the order in which they first registered
	ID     string
	Seq    int64 // of the last entry about it
	Listed bool
	registry.Listing
	Reason string // why it was deregistered
}

func (a *Agent) columns() []any {
	return []any{&a.N, &a.ID, &a.Seq, &a.Listed, &a.FactsHash, &a.Endpoint, &a.Reason}
}

const (
	agentColumns = `n, id, seq, listed, facts_hash, endpoint, reason`
	selectAgents = `SELECT ` + agentColumns + ` FROM agents `
)

// Agent returns the agent with an id, listed or deregistered, or nil.
func (v *View) Agent(id string) (*Agent, error) {
	return first(v.conn, selectAgents+`WHERE id = ?`, args{id}, (*Agent).columns)
}

// AgentNamed returns the agent that has this id, short name or alias, or nil.
func (v *View) AgentNamed(name string) (*Agent, error) {
	agent, err := v.Agent(FullName(name))
	if agent != nil || err != nil {
		return agent, err
	}
	return first(v.conn, selectAgents+`WHERE alias = ? ORDER BY seq DESC`, args{strings.ToLower(name)}, (*Agent).columns)
}

// A Filter selects agents that have one capability which matches all its set fields.
type Filter struct{ Capability, Interface string }

// offers returns a query for the distinct agents after ?1 that pass the filter, in order.
func (f Filter) offers(after int64) (string, args) {
	const query = `SELECT DISTINCT agent FROM offers WHERE agent > ?1 AND `
	switch {
	case f.Interface == "":
		return query + `capability = ?2 ORDER BY agent`, args{after, f.Capability}
	case f.Capability == "":
		return query + `interface = ?2 ORDER BY agent`, args{after, f.Interface}
	}
	return query + `capability = ?2 AND +interface = ?3 ORDER BY agent`, args{after, f.Capability, f.Interface}
}

// Agents returns up to limit listed agents after row n.
func (v *View) Agents(filter Filter, after int64, limit int) ([]Agent, error) {
	if filter == (Filter{}) {
		return collect(v.conn, selectAgents+`WHERE n > ? AND listed ORDER BY n LIMIT ?`, args{after, limit}, (*Agent).columns)
	}
	query, params := filter.offers(after)
	return collect(v.conn, selectAgents+`WHERE n IN (`+query+` LIMIT ?) ORDER BY n`, append(params, limit), (*Agent).columns)
}

// CountAgents returns the number of listed agents that pass a filter.
func (v *View) CountAgents(filter Filter) (int64, error) {
	if filter == (Filter{}) {
		totals, err := v.Totals()
		return totals.Agents, err
	}
	query, params := filter.offers(0)
	return v.count(`SELECT count(*) FROM (`+query+`)`, params...)
}

// eachAgent calls next for every agent that our log has named, in byte order
// of id, until it returns false. The value is reused.
func (v *View) eachAgent(next func(*Agent) bool) error {
	var a Agent
	return v.rows(selectAgents+`ORDER BY id`, nil, func() bool { return next(&a) }, a.columns()...)
}

// foldChange is the fold of the registry profile, on tables.
func (tx *Tx) foldChange(seq int64, change *registry.Change, now time.Time) (*Agent, error) {
	was, err := tx.Agent(change.AgentID)
	if err != nil {
		return nil, err
	}
	if was == nil {
		was = new(Agent)
	}
	a := &Agent{was.N, change.AgentID, seq, change.Type != registry.TypeDeregistered, change.Listing, change.Reason}
	if !a.Listed {
		a.Endpoint = was.Endpoint
	}
	if was.Listed {
		if err := tx.supersede(was, now); err != nil {
			return nil, err
		}
	}
	if a.Listed != was.Listed {
		if err := tx.exec(`UPDATE totals SET agents = agents + ? - ?`, a.Listed, was.Listed); err != nil {
			return nil, err
		}
	}
	if a.N == 0 {
		a.N, err = tx.insert(`INSERT INTO agents VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)`, a.columns()[1:]...)
		return a, err
	}
	return a, tx.exec(`UPDATE agents SET (seq, listed, facts_hash, endpoint, reason, alias) = (?, ?, ?, ?, ?, NULL) WHERE n = ?`,
		append(a.columns()[2:], a.N)...)
}

// FullName returns the DID that a short name stands for, and any other name as it is.
func FullName(name string) string {
	if strings.HasPrefix(name, "z6Mk") {
		return "did:key:" + name
	}
	return name
}

// RowAfterListed returns the row after which all but the first count listed agents are.
func (v *View) RowAfterListed(count int64) (int64, error) {
	return v.count(`SELECT coalesce((SELECT n - 1 FROM agents INDEXED BY agents_listed WHERE listed ORDER BY n LIMIT 1 OFFSET ?),
		(SELECT max(n) FROM agents), 0)`, count)
}
