package store

import (
	"github.com/go-json-experiment/json"

	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
)

// blankSkills writes that a capability is described, and not how.
var blankSkills = json.WithMarshalers(json.MarshalFunc(func(*capability.Skill) ([]byte, error) { return []byte("{}"), nil }))

// SaveFold stores the fold of a feed's entries. Its skills are most of its size, so they
// are left out if a stored record has them: record is that one's digest, or "".
func (tx *Tx) SaveFold(n int64, state *capability.State, record string) error {
	var options []json.Options
	if record != "" {
		options = append(options, blankSkills)
	}
	data, err := json.Marshal(state, options...)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO folds VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET (state, record) = (excluded.state, excluded.record)`, n, data, record)
}

// Fold returns the fold of a feed's entries. If the record that had its skills is gone, it is undescribed.
func (v *View) Fold(n int64) (*capability.State, error) {
	var (
		state  = new(capability.State)
		digest string
	)
	if _, err := v.row(`SELECT state, record FROM folds WHERE feed = ?`, args{n}, asJSON[capability.State]{state}, &digest); err != nil || digest == "" {
		return state, err
	}
	body, _, err := v.Record(digest)
	skills := map[string]*capability.Skill{}
	if record, _ := registry.ParseRecord(body); record != nil {
		for i := range record.Skills {
			skills[record.Skills[i].ID] = &record.Skills[i]
		}
	}
	for name, c := range state.Capabilities {
		if c.Skill != nil {
			c.Skill = skills[name]
			state.Capabilities[name] = c
		}
	}
	return state, err
}
