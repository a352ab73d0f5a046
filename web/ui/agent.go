package ui

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

const offersPerPage, historyPerPage = 20, 10

// A subject is a DID that our log has named, or whose feed we subscribe to, or both.
type subject struct {
	id      string
	Listing *store.Agent
	feed    *store.Feed
}

// Listed reports whether the agent is in the directory now.
func (s *subject) Listed() bool { return s.Listing != nil && s.Listing.Listed }

// findAgent returns nil for a name that is not known.
func findAgent(v *store.View, anyName string) (*subject, error) {
	agent, err := v.AgentNamed(anyName)
	if err != nil {
		return nil, err
	}
	if agent != nil {
		f, err := v.Feed(agent.ID)
		return &subject{agent.ID, agent, f}, err
	}
	f, err := v.Subscribed(anyName)
	if f == nil {
		return nil, unlessRefused(err)
	}
	agent, err = v.Agent(f.ID) // a deregistered agent's alias is only in its feed
	return &subject{f.ID, agent, f}, err
}

// unlessRefused drops an error that only says that something is not there to be shown.
func unlessRefused(err error) error {
	if _, refused := errors.AsType[*feedhttp.Problem](err); refused {
		return nil
	}
	return err
}

type agentPage struct {
	*subject
	Agent   name
	Why     string // it was deregistered
	Record  *registry.Record
	Feed    *feedRow
	Relayed bool
	Forks   int64
	Offers  []offer
	History []*change

	EarlierOffers, MoreOffers, Older string // links
}

// An offer is a live capability.
type offer struct {
	capability.Skill
	capability.Offer
	Seq int64 // of the agent's entry that announced it, or feed.NoSeq if we cannot show that
}

func (p *pages) agent(r *http.Request) (*page, error) {
	a, query := new(agentPage), r.URL.Query()
	shown := &page{template: "agent", Tab: "agents", Live: true, Data: a}
	return p.read(r, shown, func(v *store.View) (err error) {
		if a.subject, err = findAgent(v, p.site.Directory.LocalName(r.PathValue("name"))); a.subject == nil || err != nil {
			return cmp.Or(err, notFound("No agent %.80q is known here.", r.PathValue("name")))
		}
		if a.Agent, err = nameOf(v, a.id); err != nil {
			return err
		}
		if a.Forks, err = v.CountEvidence(a.id); err != nil {
			return err
		}
		if a.feed != nil {
			if a.Feed, err = readFeedRow(v, a.feed, p.operates(r)); err != nil {
				return err
			}
			if a.Relayed, err = relayed(v, a.id); err != nil {
				return err
			}
		}
		shown.JSON = "v1/feeds/" + url.PathEscape(a.id)
		if a.Listing != nil {
			shown.JSON, a.Why = "v1/agents/"+url.PathEscape(a.id), why(a.Listing.Reason)
			err = cmp.Or(a.readOffers(v, number(query.Get("from"), 0)), a.readHistory(v, number(query.Get("before"), newest)))
		}
		shown.Title = a.Agent.Title()
		return err
	})
}

func relayed(v *store.View, id string) (bool, error) {
	f, err := v.Relayed(id)
	return f != nil && f.Cursor.At.Hash != "", unlessRefused(err)
}

func (a *agentPage) readOffers(v *store.View, from int64) (err error) {
	if a.Record, err = recordAt(v, a.Listing.Seq, registry.MaxRecordSize); a.Record == nil || err != nil {
		return err
	}
	a.Agent = nameIn(a.id, a.Record)
	fold := new(capability.State)
	if a.Relayed {
		if fold, err = v.Fold(a.feed.N); err != nil {
			return err
		}
	}
	skills := a.Record.Skills[min(from, int64(len(a.Record.Skills))):]
	if from > 0 {
		a.EarlierOffers = fmt.Sprintf("%s?from=%d", a.Agent.Link(), max(from-offersPerPage, 0))
	}
	if len(skills) > offersPerPage {
		skills, a.MoreOffers = skills[:offersPerPage], fmt.Sprintf("%s?from=%d", a.Agent.Link(), from+offersPerPage)
	}
	for _, skill := range skills {
		o := offer{skill, a.Record.Metadata.Basis.Capabilities[skill.ID], feed.NoSeq}
		// The fold is ahead of the record until the cursor reaches a signed head.
		if live, ok := fold.Capabilities[skill.ID]; ok && live.Offer == o.Offer {
			o.Seq = live.Seq
		}
		a.Offers = append(a.Offers, o)
	}
	return nil
}

func (a *agentPage) readHistory(v *store.View, before int64) error {
	seqs, err := v.SeqsAbout(a.Listing.N, before, historyPerPage+1)
	if err != nil {
		return err
	}
	if len(seqs) > historyPerPage {
		seqs, a.Older = seqs[:historyPerPage], fmt.Sprintf("%s?before=%d#history", a.Agent.Link(), seqs[historyPerPage-1])
	}
	a.History, err = readChanges(v, seqs)
	return err
}
