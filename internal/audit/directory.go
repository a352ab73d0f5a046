package audit

import (
	"maps"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// compareAgents compares the directory's tables with the fold of the log.
func (l *logAudit) compareAgents() {
	for after, more := int64(0), true; more && l.current(func(v *store.View) error {
		agents, err := v.AllAgents(after, rowsAtOnce)
		for i := 0; i < len(agents) && err == nil; i++ {
			after, err = agents[i].N, l.compareAgent(v, &agents[i])
		}
		if more = len(agents) == rowsAtOnce; !more && err == nil && !l.damaged {
			for id, word := range l.agents {
				if !word.compared {
					l.fault(Directory, "", word.seq, "%s is not in the directory", id)
				}
			}
		}
		return err
	}); {
	}
}

func (l *logAudit) compareAgent(v *store.View, a *store.Agent) error {
	word, named := l.agents[a.ID]
	want := store.Agent{N: a.N, ID: a.ID, Seq: word.seq, Reason: word.reason}
	want.Listing, want.Listed = l.listed[a.ID]
	want.Endpoint, word.compared = word.endpoint, true
	l.agents[a.ID] = word
	switch {
	case l.damaged:
	case !named:
		l.fault(Directory, "", a.Seq, "the log never names %s", a.ID)
	case *a != want:
		l.fault(Directory, "", word.seq, "the directory does not say of %s what this entry does", a.ID)
	}
	if !a.Listed {
		return l.compareIndexed(v, a, new(registry.Basis))
	}
	body, err := v.RecordAt(a.Seq)
	if err != nil {
		return err
	}
	if l.signer {
		if err := l.checkSubscribed(v, a, body != nil); err != nil {
			return err
		}
	}
	record := new(registry.Record)
	if body != nil {
		if feed.Digest(body) != a.FactsHash {
			return nil // named with its entry, or with the directory
		}
		if parsed, err := registry.ParseRecord(body); err == nil { // a mirror may hold another registry's documents
			record = parsed
		}
	}
	return l.compareIndexed(v, a, &record.Metadata.Basis)
}

func (l *logAudit) checkSubscribed(v *store.View, a *store.Agent, hasRecord bool) error {
	state, _, err := v.FeedState(a.ID)
	if err == nil && state == "" {
		l.fault(Directory, "", a.Seq, "%s is listed, and its feed is not subscribed to", a.ID)
	}
	if !hasRecord {
		l.fault(Record, "", a.Seq, "the current record of %s is missing", a.ID)
	}
	return err
}

func (l *logAudit) compareIndexed(v *store.View, a *store.Agent, basis *registry.Basis) error {
	alias, offers, err := v.Indexed(a.N)
	same := maps.EqualFunc(offers, basis.Capabilities, func(iface string, o capability.Offer) bool { return iface == o.Interface })
	if err == nil && (!same || alias != basis.Alias) {
		l.fault(Directory, "", a.Seq, "%s is not indexed under the alias and capabilities of its record", a.ID)
	}
	return err
}
