package recovery

import (
	"cmp"
	"time"

	"verifeed/feed"
	"verifeed/internal/mirror"
	"verifeed/internal/store"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

// findRecords stores each listed agent's current record, from wherever it is.
// Those that are nowhere stay wanted.
func (r *recovery) findRecords(tx *store.Tx) error {
	if err := r.eachWant(tx, r.recordFromDatabases); err != nil {
		return err
	}
	for _, url := range r.URLs {
		source := r.follower(url)
		source.Notef = r.Notef
		if err := cmp.Or(tx.WantAgain(), mirror.Copier{Source: source}.Fill(r.ctx, mirror.Within(tx), r.now)); err != nil {
			return err
		}
	}
	return nil
}

// eachWant visits, once each, the agents whose current record is still wanted.
func (r *recovery) eachWant(tx *store.Tx, visit func(*store.Tx, *store.Agent) error) error {
	if err := tx.WantAgain(); err != nil {
		return err
	}
	for {
		wants, err := tx.Wants(time.Time{}, rowsAtOnce)
		if err != nil || len(wants) == 0 {
			return err
		}
		for i := range wants {
			if err := cmp.Or(r.ctx.Err(), tx.Postpone(&wants[i], r.now), visit(tx, &wants[i].Agent)); err != nil {
				return err
			}
		}
	}
}

func (r *recovery) recordFromDatabases(tx *store.Tx, a *store.Agent) error {
	for _, db := range r.databases {
		// Another copy may have what this one cannot read.
		body, _ := store.Read(r.ctx, db, func(v *store.View) ([]byte, error) { return v.RecordAt(a.Seq) })
		if feed.Digest(body) != a.FactsHash {
			continue
		}
		if record, err := subscriber.CheckRecord(body, a.ID, a.Listing); err == nil {
			return cmp.Or(tx.PutRecord(a, record, body), tx.Unwant(a))
		}
	}
	return tx.DeleteRecord(a.Seq)
}

// currentRecord returns a listed agent's record and its bytes, or nil.
func currentRecord(v *store.View, a *store.Agent) (*registry.Record, []byte, error) {
	if a == nil || !a.Listed {
		return nil, nil, nil
	}
	body, err := v.RecordAt(a.Seq)
	if body == nil {
		return nil, nil, err
	}
	record, err := registry.ParseRecord(body)
	return record, body, err
}
