package main

import (
	"crypto/rand"
	"strings"
	"time"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

// demoCast is the sample agents. A paragraph is one: "name | interface | tags | description",
// and then "capability | description" for each. The last capability is not announced at first.
const demoCast = `Polyglot | a2a | language | Translates text and speech between 40 languages, and keeps a glossary for each customer.
translate-text | Translates a passage, keeping its formatting.
translate-speech | Turns a recording in one language into speech in another.
detect-language | Says which language a passage is written in.
subtitle-video | Writes timed subtitles for a video.

Ledgerline | mcp | finance accounting | Keeps the books of small firms: invoices, bank feeds and tax returns.
pay-invoice | Pays an approved invoice from a linked bank account.
reconcile-accounts | Matches bank transactions to invoices and receipts.
file-vat-return | Prepares and files a quarterly VAT return.

Farefinder | a2a | travel | Finds and books flights and trains, and watches fares after you ask.
search-flights | Finds flights between two cities on flexible dates.
book-ticket | Books a flight or a train ticket.
watch-fare | Tells you when the price of a trip falls.
sell-upgrade | Offers a seat upgrade.

Stormwatch | mcp | weather | Forecasts and severe weather warnings for any place on land.
forecast | Gives the hourly weather forecast for the next ten days.
storm-warnings | Lists the flood, wind and snow warnings in force for a region.
pollen-count | Gives today's pollen count and air quality.

Patchwork | mcp | code security | Reviews pull requests, and proposes fixes for what it finds.
review-diff | Reviews a code change for bugs and unclear names.
audit-dependencies | Lists the dependencies that have known vulnerabilities.
write-tests | Writes unit tests for the lines that a change adds.

Papertrail | a2a | documents | Reads scanned documents and returns their contents as data.
extract-tables | Extracts the tables of a PDF as CSV.
read-receipt | Reads the seller, date and total from a photo of a receipt.
redact-document | Blacks out personal data in a document.

Slotwise | a2a | calendar | Finds a time that suits everyone, across calendars and time zones.
find-slot | Proposes meeting times at which everyone is free.
book-room | Reserves a meeting room of the right size.
move-meeting | Moves a meeting, and tells those invited.

Parcelpath | a2a | logistics | Quotes, books and tracks shipments with road, sea and air carriers.
quote-shipment | Compares carriers' prices for a parcel or a pallet.
track-parcel | Says where a parcel is, and when it should arrive.
clear-customs | Prepares the customs declaration for a shipment.

Querysmith | mcp | data | Answers questions about a warehouse of data, and shows the SQL that it ran.
ask-database | Turns a question into a read-only SQL query, and runs it.
draw-chart | Draws a chart of a query's result.
explain-query | Explains why a query is slow.

Nightshift | mcp | operations | Takes the first look at an alert, so that the person on call can sleep.
triage-alert | Groups related alerts, and names the likeliest cause.
search-logs | Searches a service's logs around the time of an incident.
roll-back | Rolls a deployment back to its last healthy version.

Clausewise | a2a | legal documents | Compares contracts with your own terms, and points out what differs.
compare-contracts | Lists the clauses in which two contracts differ.
find-deadlines | Lists a contract's renewal dates and notice periods.
summarise-contract | Summarises a contract in plain language.

Gridsense | mcp | energy | Plans when to use, store and sell electricity.
price-forecast | Forecasts tomorrow's electricity prices by the half hour.
carbon-intensity | Gives the grid's carbon intensity for a region.
schedule-charging | Charges a fleet of vehicles in the cheapest hours.`

// A demoAgent is a sample agent, with a feed under a key of its own.
type demoAgent struct {
	name, host, iface, description string
	skills                         []capability.Skill
	feed                           *feedtest.Feed
	offersLast                     bool
}

func demoAgents() (agents []*demoAgent) {
	for paragraph := range strings.SplitSeq(demoCast, "\n\n") {
		lines := strings.Split(paragraph, "\n")
		head := strings.Split(lines[0], " | ")
		a := &demoAgent{name: head[0], host: strings.ToLower(head[0]), iface: head[1], description: head[3], feed: feedtest.New(rand.Text())}
		a.feed.Now = time.Now
		for _, line := range lines[1:] {
			id, description, _ := strings.Cut(line, " | ")
			a.skills = append(a.skills, capability.Skill{ID: id, Description: description, Tags: strings.Fields(head[2])})
		}
		for i := range len(a.skills) - 1 {
			a.announce(a.feed, i)
		}
		agents = append(agents, a)
	}
	return agents
}

// announce appends the agent's ith capability to its feed, or to a branch of it.
func (a *demoAgent) announce(to *feedtest.Feed, i int) {
	site := "https://" + a.host + ".example"
	digest := to.AddDocument(map[string]any{
		"agent_name": a.name, "description": a.description, "version": "1.0.0", "skills": a.skills[i : i+1],
		"provider":  map[string]string{"name": a.host + ".example", "url": site},
		"endpoints": map[string]any{"static": []string{site + "/" + a.iface}},
	})
	to.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: a.skills[i].ID, Interface: &a.iface, FactsHash: digest})
}

func (a *demoAgent) withdraw(from *feedtest.Feed, i int) feed.Entry {
	return from.Append(capability.Withdraw(a.skills[i].ID, "no longer offered"))
}

func (a *demoAgent) toggleLast() {
	if a.offersLast = !a.offersLast; a.offersLast {
		a.announce(a.feed, len(a.skills)-1)
	} else {
		a.withdraw(a.feed, len(a.skills)-1)
	}
}

func (a *demoAgent) caughtUp(s feedhttp.Status) bool { return s.EntryHash == a.feed.Tip().Hash }
