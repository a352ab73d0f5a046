package capability_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/profiles/capability"
)

type object = map[string]any

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An agent folds its own feed as it signs it.
type agent struct {
	*feedtest.Feed
	capability.State
}

func newAgent() *agent { return &agent{Feed: feedtest.New("agent")} }

func (a *agent) say(payload any) error { return a.Apply(new(a.Append(payload))) }

func (a *agent) live() []string { return slices.Sorted(maps.Keys(a.Capabilities)) }

// announced is a sound announcement, but for the changes. A change to nil drops the field.
func announced(name string, changes object) object {
	payload := object{"type": capability.TypeAnnounced, "capability": name, "interface": "a2a", "facts_hash": "sha256:aa"}
	maps.Copy(payload, changes)
	maps.DeleteFunc(payload, func(_ string, v any) bool { return v == nil })
	return payload
}

func TestSourceIsTheLastEntryThatAlteredTheFold(t *testing.T) {
	a := newAgent()
	for i, step := range []struct {
		payload any
		live    string
		source  int64
	}{
		{announced("a", nil), "a", 0},
		{announced("b", object{"extra": []int{1}}), "a b", 1},
		{announced("a", nil), "a b", 1},
		{announced("a", object{"interface": ""}), "a b", 3},
		{capability.Withdraw("absent", ""), "a b", 3},
		{object{"type": "other/event", "capability": "a"}, "a b", 3},
		{feed.NewCheckpoint(feed.Position{}, "sha256:aa"), "a b", 3},
		{object{"type": capability.TypeWithdrawn, "capability": "a", "reason": 1}, "b", 7},
		{must(capability.Locate("https://agent.example/feed")), "b", 8},
		{must(capability.Locate("https://agent.example/feed")), "b", 8},
	} {
		if err := a.say(step.payload); err != nil || strings.Join(a.live(), " ") != step.live || a.Source != a.Entries()[step.source].Position() {
			t.Fatalf("entry %d: %v, live %q, source %d", i, err, a.live(), a.Source.Seq)
		}
	}
	var stored capability.State
	if must(0, json.Unmarshal(must(json.Marshal(a.State)), &stored)); !cmp.Equal(stored, a.State) || !stored.Located {
		t.Errorf("stored as %+v", stored)
	}
}

func TestAnUnusablePayloadIsSkippedWithItsCause(t *testing.T) {
	for _, c := range []struct {
		payload object
		cause   string
		stays   bool
	}{
		{announced("a", object{"interface": nil}), "interface is missing", false},
		{announced("a", object{"interface": 1}), "interface is not a string", false},
		{announced("a", object{"interface": strings.Repeat("é", 1025)}), "limit of 2048 bytes", false},
		{announced("a", object{"facts_hash": nil}), "facts_hash is missing", false},
		{announced("a", object{"facts_hash": "md5:aa"}), "facts_hash must be", false},
		{announced("a", object{"facts_hash": "sha256:axa"}), "facts_hash must be", false},
		{announced("", nil), "capability is missing", true},
		{announced("a", object{"capability": nil, "Capability": "a"}), "capability is missing", true},
		{announced("a", object{"capability": []string{"a"}}), "capability is not a string", true},
		{announced(strings.Repeat("é", 257), nil), "limit of 256 characters", true},
		{announced("a\x1b", nil), "control characters", true},
		{announced("a\u202e", nil), "control characters", true},
		{object{"type": capability.TypeWithdrawn}, "capability is missing", true},
		{object{"type": capability.TypeLocated}, "url is missing", true},
		{object{"type": capability.TypeLocated, "url": "https://user@agent.example"}, "url must be", true},
		{object{"type": capability.TypeLocated, "url": "file:///feed"}, "url must be", true},
		{object{"type": feed.RotationType}, "a rotation needs", true},
	} {
		a := newAgent()
		must(0, a.say(announced("a", nil)))
		if err := a.say(c.payload); err == nil || !strings.Contains(err.Error(), c.cause) || len(a.live()) == 1 != c.stays || a.Located {
			t.Errorf("%.80v: got %v, live %q", c.payload, err, a.live())
		}
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	a := newAgent()
	must(0, a.say(announced(strings.Repeat("😀", 256), object{"interface": strings.Repeat("é", 1024)})))
	for i := 1; i < capability.MaxCapabilities; i++ {
		must(0, a.say(announced(fmt.Sprint("tool / ", i), nil)))
	}
	if err := a.say(announced("one more", nil)); err == nil || len(a.live()) != capability.MaxCapabilities {
		t.Errorf("past the limit: %v", err)
	}
	for _, payload := range []any{announced("tool / 1", object{"interface": "mcp"}), capability.Withdraw("tool / 2", ""), announced("one more", nil)} {
		if err := a.say(payload); err != nil {
			t.Errorf("at the limit: %v", err)
		}
	}
}

func TestTheFirstRotationEndsTheFold(t *testing.T) {
	a, next := newAgent(), feedtest.New("next").ID()
	for _, payload := range []any{
		feed.Rotation{Type: feed.RotationType, SuccessorFeedID: next, EffectiveFromSeq: 3},
		feed.Rotation{Type: feed.RotationType, SuccessorFeedID: feedtest.New("later").ID(), EffectiveFromSeq: 9},
		announced("before", nil), announced("after", nil),
	} {
		must(0, a.say(payload))
	}
	if !cmp.Equal(a.live(), []string{"before"}) || a.Rotation.SuccessorFeedID != next || a.EndedAt(1) || !a.EndedAt(2) {
		t.Errorf("live %q, rotation %+v", a.live(), a.Rotation)
	}
}

func TestRestoreLeavesOutWhatAFoldWouldSkip(t *testing.T) {
	at := feed.Position{Seq: 9, Hash: "h"}
	const offer = `{"interface":"a2a","facts_hash":"sha256:aa"}`
	got := capability.Restore(at, []byte(`{"":`+offer+`,"a":`+offer+`,"b":1,"c":{"interface":"a2a"},"d\n":`+offer+`,"e":null}`))
	if want := (capability.Snapshot{"a": {FactsHash: "sha256:aa", Interface: "a2a"}}); !cmp.Equal(got.Snapshot(), want) || got.Source != at {
		t.Errorf("got %+v", got)
	}
	extra := capability.Restore(at, []byte(`{"a":{"capability":"z","facts_hash":"sha256:aa","interface":"a2a","type":1}}`))
	if !cmp.Equal(extra, got) {
		t.Errorf("with extra fields: %+v", extra)
	}
	for _, snapshot := range []string{"", "[]", "null"} {
		if got := capability.Restore(at, []byte(snapshot)); len(got.Capabilities) > 0 {
			t.Errorf("%q: got %+v", snapshot, got)
		}
	}
}

func TestADescriptionLastsAsLongAsItsDigest(t *testing.T) {
	a := newAgent()
	held, absent := a.AddDocument(object{"description": "held"}), feed.Digest(nil)
	for _, payload := range []any{announced("a", object{"facts_hash": held}), announced("b", object{"facts_hash": absent}), announced("short", nil)} {
		must(0, a.say(payload))
	}
	a.Describe(func(digest string) *capability.Facts {
		if digest != held {
			return nil
		}
		return capability.ReadFacts(a.Document(held))
	})
	must(0, a.say(announced("a", object{"facts_hash": held, "interface": "mcp"})))
	if named := a.Documents(); len(named) != 2 || !slices.Contains(named, absent) || a.Capabilities["a"].Skill.Description != "held" {
		t.Errorf("named %v", named)
	}
	if must(0, a.say(announced("a", object{"facts_hash": absent}))); a.Capabilities["a"].Skill != nil {
		t.Error("the old description outlived its digest")
	}
}

func ExampleState() {
	agent := feedtest.New("translator")
	card := agent.AddDocument(map[string]string{"name": "Translator"})
	for _, name := range []string{"translate", "summarise"} {
		announcement, _ := capability.Announce(name, "a2a", card)
		agent.Append(announcement)
	}
	agent.Append(capability.Withdraw("summarise", "retired"))
	agent.Append(map[string]string{"type": capability.TypeWithdrawn})

	var state capability.State
	for _, entry := range agent.Entries() {
		if err := state.Apply(&entry); err != nil {
			fmt.Println("skipped", entry.Seq, err)
		}
	}
	for name, offer := range state.Snapshot() {
		fmt.Println(name, offer.Interface)
	}
	// Output:
	// skipped 3 agent/capability-withdrawn: capability is missing
	// translate a2a
}
