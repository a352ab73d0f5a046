package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
)

const changesPerPage = 25

type logPage struct {
	Changes      []*change
	Newer, Older string // links
}

func (p *pages) log(r *http.Request) (*page, error) {
	l, before := new(logPage), number(r.URL.Query().Get("before"), newest)
	shown := &page{template: "log", Title: "Log", Tab: "log", JSON: "feed", Live: before == newest, Data: l}
	return p.read(r, shown, func(v *store.View) (err error) {
		if before <= p.site.Log.Seq() {
			l.Newer = fmt.Sprintf("ui/log?before=%d", before+changesPerPage)
		}
		if l.Changes, err = latestChanges(v, before, changesPerPage); len(l.Changes) == 0 {
			return err
		}
		oldest := l.Changes[len(l.Changes)-1].Entry.Seq
		shown.JSON = fmt.Sprintf("feed?since=%d&limit=%d", oldest-1, len(l.Changes))
		first, err := v.FirstSeq()
		if oldest > first {
			l.Older = fmt.Sprintf("ui/log?before=%d", oldest)
		}
		return err
	})
}

// An entryPage shows one link of a chain: ours, or an agent's own.
type entryPage struct {
	*change
	Own            bool   // it is of the agent's own feed
	Previous, Next string // links
	Source         string // the link to the agent's entry on which the record rests
	Proofs         int64  // held of the fork for which it deregisters the agent
}

// along links the entry to those beside it, in a chain held from first to last.
func (e *entryPage) along(chain string, first, last int64) {
	if e.Entry.Seq > first {
		e.Previous = fmt.Sprintf("%s/%d", chain, e.Entry.Seq-1)
	}
	if e.Entry.Seq < last {
		e.Next = fmt.Sprintf("%s/%d", chain, e.Entry.Seq+1)
	}
}

func (p *pages) entry(r *http.Request) (*page, error) {
	e, seq := new(entryPage), number(r.PathValue("seq"), newest)
	shown := &page{template: "entry", Title: fmt.Sprintf("Entry %d", seq), Tab: "log", JSON: entryJSON("feed", seq), Data: e}
	return p.read(r, shown, func(v *store.View) (err error) {
		if e.change, err = readChange(v, seq, registry.MaxRecordSize); e.change == nil || err != nil {
			return cmp.Or(err, notFound("The log has no entry %.20q.", r.PathValue("seq")))
		}
		first, err := v.FirstSeq()
		if err != nil {
			return err
		}
		e.along("ui/log", first, p.site.Log.Seq())
		if e.Said != nil && e.Said.Reason == registry.Equivocation {
			e.Proofs, err = v.CountEvidence(e.Agent.ID)
		}
		if e.Record == nil {
			return err
		}
		// After a reset, the feed may hold another entry at that seq.
		source := e.Record.Metadata.Basis.Source
		_, held, err := agentEntry(v, e.Agent.ID, source.Seq)
		if held != nil && held.Hash == source.Hash {
			e.Source = fmt.Sprintf("%s/entries/%d", e.Agent.Link(), source.Seq)
		}
		return unlessRefused(err)
	})
}

// agentEntry returns an entry of a feed that is relayed, or a refusal.
func agentEntry(v *store.View, anyName string, seq int64) (*store.Feed, *feed.Entry, error) {
	f, err := v.Relayed(anyName)
	if err != nil {
		return nil, nil, err
	}
	e, err := v.Entry(f.N, seq)
	if e == nil && err == nil {
		err = notFound("This registry does not hold that entry of the agent's feed.")
	}
	return f, e, err
}

func (p *pages) agentEntry(r *http.Request) (*page, error) {
	e, seq := &entryPage{Own: true}, number(r.PathValue("seq"), newest)
	shown := &page{template: "entry", Tab: "agents", Data: e}
	return p.read(r, shown, func(v *store.View) error {
		f, entry, err := agentEntry(v, r.PathValue("name"), seq)
		if err != nil {
			return err
		}
		e.change = newChange(entry)
		e.Agent, err = nameOf(v, f.ID)
		e.along(e.Agent.Link()+"/entries", f.FirstSeq, f.Cursor.At.Seq)
		shown.Title, shown.JSON = fmt.Sprintf("Entry %d of %s", seq, e.Agent.Title()), entryJSON("v1/agents/"+url.PathEscape(f.ID)+"/feed", seq)
		return err
	})
}
