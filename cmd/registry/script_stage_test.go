package main

import (
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/testscript"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

type stagedFeeds struct{}

// A stagedFeed is an agent's feed or a registry's log, with its fold.
type stagedFeed struct {
	*feedtest.Feed
	state     capability.State
	directory registry.Directory
}

// scriptStage runs a publisher that a script can make misbehave. The first
// use of a NAME serves it, and sets $NAME to its feed's URL and $NAME_ID to its DID.
//
//	stage announce|withdraw NAME CAPABILITY ...
//	stage append NAME PAYLOAD
//	stage list NAME AGENT [INVENTED ...]   log the agent's record, with more capabilities than it signed
//	stage checkpoint NAME                  of the directory
//	stage prune NAME SEQ                   drop the entries before SEQ
//	stage rewind NAME N                    keep N entries: what is appended next is a fork
//	stage rotate NAME                      go on under a new key
//	stage corrupt NAME                     alter the last entry of each page
//	stage redirect NAME URL                send every request there
func scriptStage(ts *testscript.TestScript, args []string) {
	feeds := ts.Value(stagedFeeds{}).(map[string]*stagedFeed)
	verb, name, args := args[0], args[1], args[2:]
	f := feeds[name]
	if f == nil {
		f = &stagedFeed{Feed: feedtest.New(name), directory: registry.Directory{}}
		feeds[name] = f
		serveInScript(ts, name, f.Feed)
		ts.Setenv(name, ts.Getenv(name)+"/feed")
		ts.Setenv(name+"_ID", f.ID())
	}
	number := func() int {
		n, err := strconv.Atoi(args[0])
		ts.Check(err)
		return n
	}
	switch verb {
	case "announce":
		for _, name := range args {
			payload, err := capability.Announce(name, "a2a", f.AddDocument(map[string]string{"url": "https://agent.test/a2a"}))
			ts.Check(err)
			ts.Check(f.state.Apply(new(f.Append(payload))))
		}
	case "withdraw":
		for _, name := range args {
			ts.Check(f.state.Apply(new(f.Append(capability.Withdraw(name, "")))))
		}
	case "append":
		f.Append(jsontext.Value(args[0]))
	case "list":
		f.list(feeds[args[0]], args[1:])
	case "checkpoint":
		f.Append(feed.NewCheckpoint(f.Tip(), f.AddDocument(f.directory)))
	case "prune":
		f.Prune(int64(number()))
	case "rewind":
		branch := f.Branch(number())
		f.Intercept(branch)
		f.Feed = branch
	case "rotate":
		old, key := f.Feed, f.ID()+" rotated"
		rotation := old.Append(feed.NewRotation(old.Tip(), feedtest.New(key).ID()))
		next := old.Succeed(key, feed.NewCheckpoint(old.Tip(), old.AddDocument(f.directory)))
		old.Tamper(func(p *feed.Page) {
			if p.Since >= rotation.Seq {
				*p = *next.Page(p.Since, 0)
			}
		})
		f.Feed = next
	case "corrupt":
		f.Tamper(func(p *feed.Page) {
			if n := len(p.Entries); n > 0 {
				p.Entries[n-1].IssuedAt = "altered"
			}
		})
	case "redirect":
		f.Intercept(http.RedirectHandler(args[0], http.StatusTemporaryRedirect))
	default:
		ts.Fatalf("cannot %s: see scriptStage", verb)
	}
}

func (f *stagedFeed) list(agent *stagedFeed, invented []string) {
	facts := func(digest string) *capability.Facts { return capability.ReadFacts(agent.Document(digest)) }
	record := registry.NewRecord(agent.ID(), &agent.state, facts, registry.Settings{})
	for _, name := range invented {
		record.Metadata.Basis.Capabilities[name] = capability.Offer{FactsHash: "sha256:aa"}
	}
	change := registry.Change{Type: registry.TypeRegistered, AgentID: agent.ID()}
	change.Listing = registry.Listing{Endpoint: record.Endpoint(), FactsHash: f.AddDocument(record)}
	if _, listed := f.directory[agent.ID()]; listed {
		change.Type = registry.TypeUpdated
	}
	f.directory[agent.ID()] = change.Listing
	f.Append(change.Payload())
}
