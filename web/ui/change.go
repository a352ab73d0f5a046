package ui

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"verifeed/feed"
	"verifeed/internal/store"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
	"verifeed/web"
)

// maxListedRecord is the largest record that is read for one row of a list, so that no agent can slow a page of others.
const maxListedRecord = 192 << 10

// A name is an agent's DID, with what it calls itself if that is known.
type name struct{ ID, Label string }

// Link returns the agent's page.
func (n name) Link() string { return agentLink(n.ID) }

// Title returns the label, or else the DID abridged.
func (n name) Title() string { return cmp.Or(n.Label, short(n.ID)) }

func nameIn(id string, record *registry.Record) name {
	if record == nil || record.Label == feed.ShortName(id) {
		return name{ID: id}
	}
	return name{id, record.Label}
}

// nameOf names an agent by its last record, which a deregistration follows directly.
func nameOf(v *store.View, id string) (name, error) {
	agent, err := v.Agent(id)
	if agent == nil || err != nil {
		return name{ID: id}, err
	}
	var record *registry.Record
	if agent.Listed {
		record, err = recordAt(v, agent.Seq, maxListedRecord)
	} else {
		_, record, err = previous(v, agent, agent.Seq, maxListedRecord)
	}
	return nameIn(id, record), err
}

// recordAt returns the record of our entry at seq, or nil if it is not kept or is larger than size.
func recordAt(v *store.View, seq int64, size int) (*registry.Record, error) {
	body, err := v.RecordWithin(seq, size)
	record, _ := registry.ParseRecord(body) // another registry's, on a mirror, may be of any shape
	return record, err
}

// previous returns the last entry about an agent before a seq, or feed.NoSeq, and its record.
func previous(v *store.View, agent *store.Agent, before int64, size int) (int64, *registry.Record, error) {
	seqs, err := v.SeqsAbout(agent.N, before, 1)
	if len(seqs) == 0 || err != nil {
		return feed.NoSeq, nil, err
	}
	record, err := recordAt(v, seqs[0], size)
	return seqs[0], record, err
}

// A change is an entry of our log, and what it did.
type change struct {
	Entry  *feed.Entry
	At     time.Time
	Verb   string
	Agent  name             // if it is about one
	Said   *registry.Change // likewise
	Why    string           // of a deregistration
	Record *registry.Record // the one that it commits to, if that is kept
	Before int64            // the last entry about the same agent, or feed.NoSeq

	Compared                  bool // both records are in hand, so what follows is known
	Added, Altered, Withdrawn []string
	Fields                    []field
	was                       *registry.Record
}

// A field is a part of a record that has changed.
type field struct{ Name, Was, Now string }

var (
	verbs = map[string]string{
		registry.TypeRegistered: "registered", registry.TypeUpdated: "updated", registry.TypeDeregistered: "deregistered",
		feed.CheckpointType: "checkpoint", feed.RotationType: "rotation",
		capability.TypeAnnounced: "announced", capability.TypeWithdrawn: "withdrawn", capability.TypeLocated: "located",
	}
	reasons = map[string]string{
		registry.NoCapabilities: "It withdrew its last capability.",
		registry.Unsubscribed:   "The operator removed or reset its feed.",
		registry.Blocked:        "The operator blocked it, and its records were erased.",
		registry.Equivocation:   "Its key signed two different histories.",
		registry.KeyRotation:    "It moved to a new key.",
	}
)

func why(reason string) string { return cmp.Or(reasons[reason], web.Abridge(reason, 200)) }

func newChange(e *feed.Entry) *change {
	return &change{Entry: e, At: parseTime(e.IssuedAt), Verb: cmp.Or(verbs[e.Type], "other"), Before: feed.NoSeq}
}

// readChange returns our entry at seq, or nil. It reads records of up to size bytes.
func readChange(v *store.View, seq int64, size int) (*change, error) {
	e, err := v.LogEntry(seq)
	if e == nil || err != nil {
		return nil, err
	}
	c := newChange(e)
	if c.Said, _ = registry.ReadChange(e); c.Said == nil { // what the fold skipped changed nothing
		return c, nil
	}
	agent, err := v.Agent(c.Said.AgentID)
	if agent == nil || err != nil {
		return c, err
	}
	if c.Before, c.was, err = previous(v, agent, seq, size); err != nil {
		return nil, err
	}
	if c.Record, err = recordAt(v, seq, size); err != nil {
		return nil, err
	}
	c.Agent = nameIn(agent.ID, cmp.Or(c.Record, c.was))
	switch {
	case e.Type == registry.TypeDeregistered:
		c.Why = why(c.Said.Reason)
	case c.Record != nil && e.Type == registry.TypeRegistered:
		c.Compared, c.Added = true, slices.Sorted(maps.Keys(skillsOf(c.Record)))
	case c.Record != nil && c.was != nil:
		c.compare()
	}
	return c, nil
}

func skillsOf(r *registry.Record) map[string]capability.Skill {
	skills := make(map[string]capability.Skill, len(r.Skills))
	for _, skill := range r.Skills {
		skills[skill.ID] = skill
	}
	return skills
}

func (c *change) compare() {
	c.Compared = true
	was, now, old := c.was, c.Record, skillsOf(c.was)
	before, after := &was.Metadata.Basis, &now.Metadata.Basis
	for _, skill := range now.Skills {
		if earlier, had := old[skill.ID]; !had {
			c.Added = append(c.Added, skill.ID)
		} else if before.Capabilities[skill.ID] != after.Capabilities[skill.ID] || !reflect.DeepEqual(earlier, skill) {
			c.Altered = append(c.Altered, skill.ID)
		}
		delete(old, skill.ID)
	}
	c.Withdrawn = slices.Sorted(maps.Keys(old))
	c.Fields = slices.DeleteFunc([]field{
		{"name", was.Label, now.Label},
		{"description", was.Description, now.Description},
		{"endpoint", was.Endpoint(), now.Endpoint()},
		{"provider", was.Provider.Name, now.Provider.Name},
		{"version", was.Version, now.Version},
		{"documentation", was.DocumentationURL, now.DocumentationURL},
		{"alias", before.Alias, after.Alias},
		{"feed URL", before.FeedURL, after.FeedURL},
	}, func(f field) bool { return f.Was == f.Now })
}

func readChanges(v *store.View, seqs []int64) (changes []*change, err error) {
	for _, seq := range seqs {
		c, err := readChange(v, seq, maxListedRecord)
		if err != nil {
			return nil, err
		}
		if c != nil { // a mirror that began at a checkpoint lacks what came before
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// latestChanges returns up to limit of our entries before a seq, newest first.
func latestChanges(v *store.View, before int64, limit int) ([]*change, error) {
	last, err := v.LastSeq()
	if err != nil {
		return nil, err
	}
	var seqs []int64
	for seq := min(before-1, last); seq >= 0 && len(seqs) < limit; seq-- {
		seqs = append(seqs, seq)
	}
	return readChanges(v, seqs)
}

// newest is after every seq and row.
const newest = math.MaxInt64
