package judge

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"verifeed/feed/feedtest"
)

// A Truth is what the agents have signed, and what has become of them.
type Truth struct {
	// Current feeds have been read to their tips, and their agents are listed as they fold.
	Current []*feedtest.Feed
	// Past feeds may have been listed at any entry. Their agents are gone, unless they are also Current.
	Past []*feedtest.Feed
	// Erased agents are gone, and so are their records.
	Erased []*feedtest.Feed
}

// Verdict reads a registry that has come to rest, and returns the first way in
// which it breaks these rules:
//
//   - Its log, read afresh, is the one that the follower has been shown.
//   - Its directory is the fold of that log.
//   - Each record that the log has ever named is the fold of its agent's feed, up to an entry.
//   - Each current feed is listed as its last entry leaves it, and no other is listed.
func (f *Follower) Verdict(base string, truth Truth) error {
	fresh := new(Follower)
	for _, reader := range []*Follower{f, fresh} {
		if err := reader.catchUp(base); err != nil {
			return err
		}
	}
	if !slices.Equal(f.hashes, fresh.hashes) {
		return fmt.Errorf("the log read afresh, of %d entries, is not the one of %d that was followed", len(fresh.hashes), len(f.hashes))
	}
	directory, err := readDirectory(base)
	if err != nil {
		return err
	}
	if !maps.Equal(directory, f.listed) {
		return fmt.Errorf("the directory is %v, and the fold of the log %v", directory, f.listed)
	}
	records, err := f.readRecords(base, truth.Erased)
	if err != nil {
		return err
	}
	if err := checkHistory(records, slices.Concat(truth.Current, truth.Past)); err != nil {
		return err
	}
	for _, agent := range truth.Current {
		var want, got offers
		for _, want = range folds(agent) {
		}
		if r := records[directory[agent.ID()]]; r != nil {
			got = r.Metadata.Basis.Capabilities
		}
		if _, listed := directory[agent.ID()]; !maps.Equal(got, want) || listed != (len(want) > 0) {
			return fmt.Errorf("%s is listed with %.2000v, and its feed gives %.2000v", agent.ID(), got, want)
		}
		delete(directory, agent.ID())
	}
	for id := range directory {
		return fmt.Errorf("%s is still listed", id)
	}
	return nil
}

func readDirectory(base string) (map[string]string, error) {
	directory := map[string]string{}
	for cursor := ""; ; {
		var page struct {
			Items []change
			Next  string
		}
		_, err := get(context.Background(), base+"/v1/agents?cursor="+cursor, &page)
		for _, item := range page.Items {
			directory[item.AgentID] = item.FactsHash
		}
		if cursor = page.Next; cursor == "" || err != nil {
			return directory, err
		}
	}
}

type record struct {
	ID       string
	Skills   []struct{ ID string }
	Metadata struct {
		Basis struct {
			Capabilities offers
			Source       struct {
				Hash string `json:"entry_hash"`
			}
		} `json:"x_verifeed"`
	}
}

// readRecords returns, by digest, every record that the log names.
func (f *Follower) readRecords(base string, erased []*feedtest.Feed) (map[string]*record, error) {
	records := map[string]*record{}
	for _, c := range f.changes {
		r := new(record)
		body, err := get(context.Background(), base+"/documents/"+strings.TrimPrefix(c.FactsHash, "sha256:"), r)
		if slices.ContainsFunc(erased, func(agent *feedtest.Feed) bool { return agent.ID() == c.AgentID }) {
			if err == nil {
				return nil, fmt.Errorf("the record %s of %s has not been erased", c.FactsHash, c.AgentID)
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		var skills []string
		for _, skill := range r.Skills {
			skills = append(skills, skill.ID)
		}
		if digest(body) != c.FactsHash || r.ID != c.AgentID || !slices.Equal(skills, slices.Sorted(maps.Keys(r.Metadata.Basis.Capabilities))) {
			return nil, fmt.Errorf("the record %s of %s is wrong: %.2000s", c.FactsHash, c.AgentID, body)
		}
		records[c.FactsHash] = r
	}
	return records, nil
}

func checkHistory(records map[string]*record, agents []*feedtest.Feed) error {
	bySource := map[string][]*record{}
	for _, r := range records {
		source := r.Metadata.Basis.Source.Hash
		bySource[source] = append(bySource[source], r)
	}
	for _, agent := range agents {
		for hash, want := range folds(agent) {
			for _, r := range bySource[hash] {
				if got := r.Metadata.Basis.Capabilities; r.ID != agent.ID() || !maps.Equal(got, want) {
					return fmt.Errorf("%s was listed with %.2000v, where its feed gave %.2000v", r.ID, got, want)
				}
			}
			delete(bySource, hash)
		}
	}
	for source, invented := range bySource {
		return fmt.Errorf("a record of %s rests on the entry %s, which it never signed", invented[0].ID, source)
	}
	return nil
}

type offers map[string]offer

type offer struct {
	Interface string
	FactsHash string `json:"facts_hash"`
}

// folds yields each entry's hash, with the capabilities that are live after it.
// The one unusable announcement that it knows is one with no interface.
func folds(agent *feedtest.Feed) func(yield func(string, offers) bool) {
	return func(yield func(string, offers) bool) {
		live := offers{}
		for _, e := range agent.Entries() {
			var p struct {
				Type, Capability string
				offer
			}
			_ = json.Unmarshal(e.Payload, &p) // what does not fit is left empty
			switch {
			case p.Type == "agent/capability-announced" && p.Interface != "":
				live[p.Capability] = p.offer
			case p.Type == "agent/capability-announced" || p.Type == "agent/capability-withdrawn":
				delete(live, p.Capability)
			}
			if !yield(e.Hash, live) {
				return
			}
		}
	}
}
