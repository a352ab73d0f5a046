// Package logtest writes a real, signed log and its records straight into a
// database, for tests and benchmarks of what reads them.
package logtest

import (
	"cmp"
	"crypto/sha256"
	"testing"
	"time"

	"verifeed/feed"
	"verifeed/internal/changelog"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// An Agent is what an agent has announced. With no capabilities, it is deregistered.
type Agent struct {
	Name      string   // seeds its key
	Interface string   // of each capability
	Skills    []string // the capabilities' names
	Document  any      // of each capability, or nil
	registry.Settings
}

func signer(name string) *feed.Signer {
	seed := sha256.Sum256([]byte(name))
	s, _ := feed.NewSigner(seed[:]) // a seed of this length is never refused
	return s
}

// ID returns the DID of the agent with a name.
func ID(name string) string { return signer(name).ID() }

// Described returns an MCP agent whose document is labelled with its name, and has these skills.
func Described(name string, skills ...capability.Skill) Agent {
	a := Agent{Name: name, Interface: "mcp", Document: map[string]any{"agent_name": name, "skills": skills}}
	for _, skill := range skills {
		a.Skills = append(a.Skills, skill.ID)
	}
	return a
}

// Record returns the agent's record.
func (a Agent) Record(t testing.TB) *registry.Record {
	t.Helper()
	document, err := feed.Marshal(a.Document)
	check(t, err)
	var facts *capability.Facts
	if a.Document != nil {
		facts = capability.ReadFacts(document)
	}
	offer := capability.Offer{FactsHash: feed.Digest(document), Interface: a.Interface}
	state := capability.State{Capabilities: map[string]capability.Capability{}, Source: feed.Position{Hash: offer.FactsHash}}
	for _, name := range a.Skills {
		state.Capabilities[name] = capability.Capability{Offer: offer}
	}
	return registry.NewRecord(ID(a.Name), &state, func(string) *capability.Facts { return facts }, a.Settings)
}

// A Writer is a log that a test appends to.
type Writer struct {
	DB  *store.DB
	Log *changelog.Log
	Dir string

	t      testing.TB
	signer *feed.Signer
	at     feed.Position
}

// New returns an empty log, which is closed when the test ends.
func New(t testing.TB) *Writer {
	t.Helper()
	w := &Writer{t: t, Dir: t.TempDir(), signer: signer("the registry")}
	check(t, store.Create(w.Dir, w.signer.ID()))
	db, err := store.Open(w.Dir)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	w.DB, w.Log = db, changelog.New(db, []store.Key{{FeedID: w.signer.ID()}})
	return w
}

// Put appends an entry for each agent, with its record.
func (w *Writer) Put(agents ...Agent) {
	w.t.Helper()
	w.commit(func(tx *store.Tx) {
		for _, a := range agents {
			check(w.t, w.append(tx, a, registry.NoCapabilities)(tx))
		}
	})
}

// PutLate appends an agent's entry, and returns a function that stores its
// record, as a mirror does whose first fetch failed.
func (w *Writer) PutLate(a Agent) (deliver func()) {
	w.t.Helper()
	var put func(*store.Tx) error
	w.commit(func(tx *store.Tx) { put = w.append(tx, a, "") })
	return func() { check(w.t, w.DB.Update(put)) }
}

// Block deregisters an agent and erases its records.
func (w *Writer) Block(name string) {
	w.t.Helper()
	w.commit(func(tx *store.Tx) {
		w.append(tx, Agent{Name: name}, registry.Blocked)
		check(w.t, tx.Erase(ID(name)))
	})
}

func (w *Writer) append(tx *store.Tx, a Agent, reason string) (putRecord func(*store.Tx) error) {
	record := a.Record(w.t)
	body, err := feed.Marshal(record)
	check(w.t, err)
	was, err := tx.Agent(record.ID)
	check(w.t, err)
	change := registry.Change{Type: registry.TypeRegistered, AgentID: record.ID}
	change.Listing = registry.Listing{Endpoint: record.Endpoint(), FactsHash: feed.Digest(body)}
	if len(a.Skills) == 0 {
		change = registry.Change{Type: registry.TypeDeregistered, AgentID: record.ID, Reason: reason}
	} else if cmp.Or(was, new(store.Agent)).Listed {
		change.Type = registry.TypeUpdated
	}
	entry, err := w.signer.Entry(w.at, feed.Timestamp(time.Now(), ""), change.Payload())
	check(w.t, err)
	w.at = entry.Position()
	agent, err := tx.AppendLog(&entry, &change, time.Now())
	check(w.t, err)
	return func(tx *store.Tx) error {
		if !agent.Listed {
			return nil
		}
		return tx.PutRecord(agent, record, body)
	}
}

func (w *Writer) commit(write func(*store.Tx)) {
	var head *feed.Head
	check(w.t, w.DB.Update(func(tx *store.Tx) error {
		write(tx)
		head = w.signer.Head(w.at, feed.Timestamp(time.Now(), ""))
		return tx.SetHead(head)
	}))
	w.Log.Release([]store.Key{{FeedID: w.signer.ID(), Head: head}})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
