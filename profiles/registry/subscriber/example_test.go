package subscriber_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

// registryListing returns a registry's log that lists an agent as it stands.
func registryListing(a *agent) *feedtest.Feed {
	log, record := feedtest.New("registry"), a.record()
	log.Append(registry.Change{
		Type: registry.TypeRegistered, AgentID: a.ID(),
		Listing: registry.Listing{Endpoint: record.Endpoint(), FactsHash: log.AddDocument(record)},
	}.Payload())
	return log
}

func ExampleWatcher() {
	log := registryListing(newAgent("calculator", "add"))
	server := httptest.NewServer(log)
	defer server.Close()

	state := subscriber.State{Place: feedhttp.Start(log.ID())}
	watcher := subscriber.Watcher{Log: feedhttp.Follower{URL: server.URL + "/feed", Once: true}}
	err := watcher.Watch(context.Background(), &state, func(events []subscriber.Event) error {
		for _, e := range events {
			fmt.Println(e.Kind, e.Capability, e.Endpoint)
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// gained add https://agent.test/a2a
	// <nil>
}

func ExampleProver() {
	// A registry lists an agent, and then drops its withdrawal.
	agent := newAgent("calculator", "add", "subtract")
	log := registryListing(agent)
	agent.withdraw("subtract")
	logServer, agentServer := httptest.NewServer(log), httptest.NewServer(agent)
	defer logServer.Close()
	defer agentServer.Close()

	prover := subscriber.Prover{
		Log:        feedhttp.Follower{URL: logServer.URL + "/feed"},
		RegistryID: log.ID(),
		FeedURL:    agentServer.URL + "/feed",
	}
	proof, err := prover.Prove(context.Background(), agent.ID())
	if err != nil {
		panic(err)
	}
	fmt.Println(proof.Verdict)
	for _, finding := range proof.Findings {
		if finding.Kind == subscriber.FindingDiffers {
			fmt.Println(finding.Text)
		}
	}
	// Output:
	// differs
	// after the record's source the agent withdrew "subtract": the registry is behind, or has dropped that entry
}
