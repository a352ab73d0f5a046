package ui

import (
	"context"
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/web/api"
)

// A Section is a table that another part of the registry adds to the operator's page.
type Section struct {
	Title   string
	About   string   // a sentence under the title
	Command string   // adds the first row
	JSON    string   // the route that lists the rows, such as v1/webhooks
	Columns []string // the headings of each row's cells
	// Rows returns up to limit rows, unless they are always few, and how many there are in all.
	Rows func(ctx context.Context, limit int) (rows []Row, total int64, err error)
}

// A Row is one row of a [Section]. Its text is shown as text.
type Row struct {
	Name    string // a URL or a DID
	State   string // one word; style.css gives the known ones a colour
	Cells   []string
	Problem *feedhttp.Trouble
}

// AddSection adds a section to the operator's page. Call it before the site serves.
func (p *Pages) AddSection(s Section) { p.sections = append(p.sections, s) }

type filledSection struct {
	Section
	Shown []Row
	More  int64
}

// Webhooks returns the section that lists webhooks, those with a problem first.
func Webhooks(hooks api.Webhooks) Section {
	return Section{
		Title: "Webhooks", About: "to which the log's pages are sent", JSON: "v1/webhooks",
		Command: "registry webhooks add https://subscriber.example/hook", Columns: []string{"Lag", "Delivered"},
		Rows: func(_ context.Context, limit int) ([]Row, int64, error) {
			var troubled, sound []Row
			all := hooks.List()
			for _, w := range all {
				row := Row{Name: w.URL, State: w.State, Cells: []string{count(w.Lag, "entry"), "never"}, Problem: w.Problem}
				if w.DeliveredAt != nil {
					row.Cells[1] = ago(*w.DeliveredAt)
				}
				if w.Problem != nil {
					troubled = append(troubled, row)
				} else {
					sound = append(sound, row)
				}
			}
			return slices.Concat(troubled, sound)[:min(limit, len(all))], int64(len(all)), nil
		},
	}
}

// Peers returns the section that lists peers.
func Peers(peers api.Peers) Section {
	return Section{
		Title: "Peers", About: "whose logs are verified here, and with which heads are exchanged", JSON: "v1/peers",
		Command: "registry peers add https://registry.example", Columns: []string{"Log", "Verified", "Gossiped", "Agents", "Pending"},
		Rows: func(ctx context.Context, _ int) (rows []Row, total int64, _ error) {
			all, err := peers.List(ctx) // few enough to show whole
			for _, p := range all {
				verified, gossiped, agents := "nothing", "never", "not adopted"
				if p.Seq != nil {
					verified = fmt.Sprintf("to entry %d", *p.Seq)
				}
				if p.GossipedAt != nil {
					gossiped = ago(*p.GossipedAt)
				}
				if p.Adopt {
					agents = "adopted"
				}
				cells := []string{fmt.Sprintf("%.14s…", feed.ShortName(p.FeedID)), verified, gossiped, agents, count(p.Pending, "feed")}
				rows = append(rows, Row{Name: p.URL, State: p.State, Cells: cells, Problem: p.Problem})
			}
			return rows, int64(len(all)), err
		},
	}
}
