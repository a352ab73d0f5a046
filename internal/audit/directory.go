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
	after, more := int64(0), true
	compareSome := func(v *store.View) error {
		agents, err := v.AllAgents(after, rowsAtOnce)
		for i := 0; i < len(agents) && err == nil; i++ {
			after, err = agents[i].N, l.compareAgent(v, &agents[i])
		}
		more = len(agents) == rowsAtOnce
		return err
	}
	for more {
		if !l.current(compareSome) {
			return
		}
	}
	for id, word := range l.agents {
		if !word.compared && !l.damaged {
			l.fault(Directory, "", word.seq, "%s is not in the directory", id)
		}
	}
}

func (l *logAudit) compareAgent(v *store.View, a *store.Agent) error {
	word, named := l.agents[a.ID]
	if word.seq == seeded {
		word.seq = -1 - a.N
	}
	want := store.Agent{N: a.N, ID: a.ID, Seq: word.seq, Reason: word.reason}
	want.Listing, want.Listed = l.listed[a.ID]
	want.Endpoint, word.compared = word.endpoint, true
	l.agents[a.ID] = word
	switch {
	case l.damaged || l.unseeded && (!named || !a.Listed):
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
		l.checkSubscribed(v, a, body != nil)
	}
	record := new(registry.Record)
	if body != nil {
		if feed.Digest(body) != a.FactsHash {
			if a.Seq < 0 { // any other is named with its entry
				l.fault(Record, "", l.keys[0].FirstSeq, "the record of %s is not the one that the snapshot commits to", a.ID)
			}
			return nil
		}
		if parsed, err := registry.ParseRecord(body); err == nil { // a mirror may hold another registry's documents
			record = parsed
		}
	}
	return l.compareIndexed(v, a, &record.Metadata.Basis)
}

func (l *logAudit) checkSubscribed(v *store.View, a *store.Agent, hasRecord bool) {
	if state, _, _ := v.FeedState(a.ID); state != "" && hasRecord {
		return
	}
	f, err := v.Feed(a.ID)
	if err != nil {
		return // named with the feeds
	}
	if f == nil {
		l.fault(Directory, "", a.Seq, "%s is listed, and its feed is not subscribed to", a.ID)
	}
	if !hasRecord && (f == nil || f.Hold == nil) {
		l.fault(Record, "", a.Seq, "the current record of %s is missing", a.ID)
	}
}

func (l *logAudit) compareIndexed(v *store.View, a *store.Agent, basis *registry.Basis) error {
	alias, offers, err := v.Indexed(a.N)
	same := maps.EqualFunc(offers, basis.Capabilities, func(iface string, o capability.Offer) bool { return iface == o.Interface })
	if err == nil && (!same || alias != basis.Alias) {
		l.fault(Directory, "", a.Seq, "%s is not indexed under the alias and capabilities of its record", a.ID)
	}
	return err
}
