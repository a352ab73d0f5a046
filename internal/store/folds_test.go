package store

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

func TestAFoldTakesItsSkillsFromItsRecordWhileThatIsKept(t *testing.T) {
	dir, log := t.TempDir(), feedtest.New("log")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(Create(dir, log.ID()))
	db, err := Open(dir)
	check(err)
	defer db.Close()
	held := feed.Digest([]byte("held"))
	state := &capability.State{Capabilities: map[string]capability.Capability{
		"held":    {Offer: capability.Offer{FactsHash: held}},
		"missing": {Offer: capability.Offer{FactsHash: feed.Digest(nil)}},
	}}
	record := registry.NewRecord(log.ID(), state, func(digest string) *capability.Facts {
		return map[string]*capability.Facts{held: {Description: "Does it", A2A: &capability.A2A{DefaultInputModes: []string{"a"}, DefaultOutputModes: []string{"b"}}}}[digest]
	}, registry.Settings{})
	body, err := feed.Marshal(record)
	check(err)
	check(db.Update(func(tx *Tx) error {
		change := registry.Change{Type: registry.TypeRegistered, AgentID: log.ID(), Listing: registry.Listing{FactsHash: feed.Digest(body)}}
		agent, err := tx.AppendLog(new(log.Append(change.Payload())), &change, time.Now())
		check(err)
		check(tx.PutRecord(agent, record, body))
		check(tx.SaveFold(1, state, agent.FactsHash))
		check(tx.SaveFold(2, state, ""))
		expect := func(n int64, described bool) {
			got, err := tx.Fold(n)
			check(err)
			if skill := got.Capabilities["held"].Skill; described && !cmp.Equal(got, state) || !described && skill != nil {
				t.Errorf("fold %d: %s", n, cmp.Diff(state, got))
			}
		}
		expect(1, true)
		check(tx.Erase(log.ID()))
		expect(1, false)
		expect(2, true)
		return nil
	}))
}
