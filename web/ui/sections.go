package ui

import (
	"context"
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/web/api"
)

// A section is a table on the operator's page.
type section struct {
	Title   string
	About   string   // a sentence under the title
	Command string   // adds the first row
	JSON    string   // the route that lists the rows, such as v1/webhooks
	Columns []string // the headings of each row's cells
	// Rows returns up to limit rows, unless they are always few, and how many there are in all.
	Rows func(ctx context.Context, limit int) (rows []sectionRow, total int64, err error)
}

type sectionRow struct {
	Name    string // a URL or a DID
	State   string // one word; style.css gives the known ones a colour
	Cells   []string
	Problem *feedhttp.Trouble
}

type filledSection struct {
	section
	Shown []sectionRow
	More  int64
}

// ShowWebhooks lists webhooks to the operator, those with a problem first. Call it before the site serves.
func (p *Pages) ShowWebhooks(hooks api.Webhooks) {
	p.sections = append(p.sections, section{
		Title: "Webhooks", About: "to which the log's pages are sent", JSON: "v1/webhooks",
		Command: "registry webhooks add https://subscriber.example/hook", Columns: []string{"Lag", "Delivered"},
		Rows: func(_ context.Context, limit int) ([]sectionRow, int64, error) {
			var troubled, sound []sectionRow
			all := hooks.List()
			for _, w := range all {
				row := sectionRow{Name: w.URL, State: w.State, Cells: []string{count(w.Lag, "entry"), "never"}, Problem: w.Problem}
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
	})
}

// ShowPeers lists peers to the operator. Call it before the site serves.
func (p *Pages) ShowPeers(peers api.Peers) {
	p.sections = append(p.sections, section{
		Title: "Peers", About: "whose logs are verified here, and with which heads are exchanged", JSON: "v1/peers",
		Command: "registry peers add https://registry.example", Columns: []string{"Log", "Verified", "Gossiped", "Agents", "Pending"},
		Rows: func(ctx context.Context, _ int) (rows []sectionRow, total int64, _ error) {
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
				rows = append(rows, sectionRow{Name: p.URL, State: p.State, Cells: cells, Problem: p.Problem})
			}
			return rows, int64(len(all)), err
		},
	})
}
