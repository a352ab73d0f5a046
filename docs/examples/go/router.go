// Router prints the routes that a registry lists now, having verified its log.
//
//	go run router.go http://127.0.0.1:8080/feed DID
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/profiles/registry/subscriber"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: router FEED_URL DID")
	}
	url, did := os.Args[1], os.Args[2]
	if _, err := feed.PublicKey(did); err != nil {
		log.Fatal(err)
	}
	type route struct{ agent, capability string }
	endpoints := map[route]string{}
	state := subscriber.State{Place: feedhttp.Start(did)}
	// Without Once, Watch goes on keeping the table current.
	watcher := subscriber.Watcher{Log: feedhttp.Follower{URL: url, Once: true}}
	err := watcher.Watch(context.Background(), &state, func(events []subscriber.Event) error {
		for _, e := range events {
			if e.Kind == subscriber.Lost {
				delete(endpoints, route{e.AgentID, e.Capability})
			} else {
				endpoints[route{e.AgentID, e.Capability}] = e.Endpoint
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	for r, endpoint := range endpoints {
		fmt.Println(r.capability, endpoint)
	}
}
