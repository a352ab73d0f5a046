package ui

import (
	"net/http"
	"time"

	"verifeed/internal/store"
	"verifeed/web/api"
)

// What the overview shows of each list.
const overviewChanges, overviewProblems, overviewForks = 8, 3, 3

type overview struct {
	api.Summary
	Problems  []*feedRow // the operator's alone
	Troubled  int64
	Chart     *chart
	Changes   []*change
	Forks     []forkRow
	ForkCount int64
}

type forkRow struct {
	Agent name
	store.Evidence
}

func (p *pages) overview(r *http.Request) (*page, error) {
	summary, err := p.health.Summary(r.Context(), p.site.Log)
	if err != nil {
		return nil, err
	}
	o := &overview{Summary: summary, Troubled: troubled(summary.FeedsByState)}
	shown := &page{template: "overview", Title: "Overview", Tab: "overview", JSON: "v1/status", Live: true, Data: o}
	if p.copying() {
		return shown, nil
	}
	return p.read(r, shown, func(v *store.View) (err error) {
		if p.operates(r) {
			if o.Problems, err = readProblems(v, overviewProblems); err != nil {
				return err
			}
		}
		if o.Chart, err = readChart(v, r.URL.Query().Get("span"), time.Now()); err != nil {
			return err
		}
		if o.Changes, err = latestChanges(v, newest, overviewChanges); err != nil {
			return err
		}
		return o.readForks(v)
	})
}

func (o *overview) readForks(v *store.View) error {
	proofs, err := v.LatestEvidence("", newest, overviewForks)
	if err != nil {
		return err
	}
	for _, proof := range proofs {
		agent, err := nameOf(v, proof.FeedID)
		if err != nil {
			return err
		}
		o.Forks = append(o.Forks, forkRow{agent, proof})
	}
	o.ForkCount, err = v.CountEvidence("")
	return err
}
