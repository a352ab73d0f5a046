package registry_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/profiles/registry"
)

type object = map[string]any

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestChangesAreWrittenWithExactlyTheProfilesFields(t *testing.T) {
	for want, change := range map[string]registry.Change{
		`{"agent_id":"a","endpoint":"","facts_hash":"sha256:aa","type":"registry/agent-updated"}`: {
			Type: registry.TypeUpdated, AgentID: "a", Listing: registry.Listing{FactsHash: "sha256:aa"},
		},
		`{"agent_id":"a","reason":"blocked","type":"registry/agent-deregistered"}`: {
			Type: registry.TypeDeregistered, AgentID: "a", Reason: registry.Blocked,
		},
	} {
		e := feedtest.New("log").Append(change.Payload())
		if string(e.Payload) != want || *must(registry.ReadChange(&e)) != change {
			t.Errorf("got %s", e.Payload)
		}
	}
}

func TestTheFoldGoesOnPastAPublishersErrors(t *testing.T) {
	log, d := feedtest.New("log"), registry.Directory{}
	listed := func(kind, endpoint any) object {
		return object{"type": kind, "agent_id": "a", "facts_hash": "sha256:aa", "endpoint": endpoint, "extra": 1}
	}
	for i, step := range []struct {
		payload         object
		endpoint, cause string
	}{
		{listed(registry.TypeRegistered, "1"), "1", "<nil>"},
		{listed(registry.TypeRegistered, "2"), "2", "already registered"},
		{listed(registry.TypeUpdated, 3), "2", "endpoint is not a string"},
		{listed(registry.TypeUpdated, nil), "2", "endpoint is missing"},
		{listed("other/event", "3"), "2", "<nil>"},
		{listed(registry.TypeUpdated, "3"), "3", "<nil>"},
		{object{"type": registry.TypeDeregistered}, "3", "agent_id is missing"},
		{object{"type": registry.TypeDeregistered, "agent_id": "a", "reason": 1}, "", "<nil>"},
	} {
		if _, err := d.Apply(new(log.Append(step.payload))); !strings.Contains(fmt.Sprint(err), step.cause) || d["a"].Endpoint != step.endpoint {
			t.Fatalf("entry %d: %v, %v", i, err, d)
		}
	}
}

func TestAStreamedSnapshotIsCanonical(t *testing.T) {
	d := registry.Directory{}
	for _, id := range []string{"b", "a", "ab", "é", "\uffff", "😀", "a\ufb33", "a😀", "<\n>", "\u2028"} {
		snapshot := must(feed.Marshal(d))
		if got, err := registry.ReadSnapshot(bytes.NewReader(snapshot), feed.Digest(snapshot)); err != nil || !cmp.Equal(got, d) {
			t.Fatalf("%s: %v", snapshot, err)
		}
		d[id] = registry.Listing{Endpoint: id, FactsHash: "sha256:aa"}
		if _, err := registry.ReadSnapshot(bytes.NewReader(snapshot), d.Digest()); err == nil {
			t.Fatalf("%s passed for another snapshot", snapshot)
		}
	}
}

func ExampleDirectory() {
	log := feedtest.New("a registry")
	listing := registry.Listing{Endpoint: "https://agent.example", FactsHash: "sha256:aa"}
	log.Append(registry.Change{Type: registry.TypeRegistered, AgentID: "did:key:z6MkA", Listing: listing}.Payload())
	log.Append(registry.Change{Type: registry.TypeRegistered, AgentID: "did:key:z6MkB", Listing: listing}.Payload())
	log.Append(registry.Change{Type: registry.TypeDeregistered, AgentID: "did:key:z6MkA", Reason: registry.NoCapabilities}.Payload())

	directory := registry.Directory{}
	for _, entry := range log.Entries() {
		if _, err := directory.Apply(&entry); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(directory)
	// Output: map[did:key:z6MkB:{https://agent.example sha256:aa}]
}
