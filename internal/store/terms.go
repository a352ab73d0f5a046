package store

import "database/sql"

// Terms is what search has made of the record at a seq.
type Terms struct {
	Agent, Seq int64
	Body       []byte
}

// withRecord joins listed agents to their current records, where those are in hand.
const withRecord = `agents JOIN records USING (seq) WHERE listed AND typeof(records.body) = 'blob'`

// PutTerms stores those terms whose record is still current, so that none outlive an erasure.
func (tx *Tx) PutTerms(all []Terms) error {
	for _, t := range all {
		if err := tx.exec(`INSERT OR REPLACE INTO terms SELECT n, ? FROM `+withRecord+` AND n = ? AND seq = ?`, t.Body, t.Agent, t.Seq); err != nil {
			return err
		}
	}
	return nil
}

// EachTerms calls next with the row of every listed agent and its terms, if
// they are stored, until it returns false. The bytes are valid for that call.
func (v *View) EachTerms(next func(row int64, body []byte) bool) error {
	var (
		row  int64
		body sql.RawBytes
	)
	return v.rows(`SELECT n, body FROM agents LEFT JOIN terms ON agent = n WHERE listed ORDER BY n`, nil,
		func() bool { return next(row, body) }, &row, &body)
}

// ChangedAgents returns the rows of the agents named by our entries after since, up to last.
// From the start, they include those of the snapshot at which a mirror began.
func (v *View) ChangedAgents(since, last int64) ([]int64, error) {
	return collect(v.conn, `SELECT +agent FROM log WHERE seq > ?1 AND seq <= ?2 AND +agent IS NOT NULL
		UNION SELECT n FROM agents WHERE ?1 < 0 AND seq < 0 ORDER BY 1`,
		args{since, last}, itself[int64])
}

// WithRecords returns those of the rows whose agent is listed and has its record in hand.
func (v *View) WithRecords(rows []int64) ([]int64, error) {
	return collect(v.conn, `SELECT n FROM `+withRecord+` AND n IN (SELECT value FROM json_each(CAST(? AS TEXT)))`,
		args{asJSON[[]int64]{&rows}}, itself[int64])
}

// AgentInRow returns the listed agent in a row, or nil, with its record and its terms if they are stored.
func (v *View) AgentInRow(n int64) (a *Agent, record, terms []byte, err error) {
	a, err = first(v.conn, `SELECT `+agentColumns+`, body, (SELECT body FROM terms WHERE agent = n)
		FROM agents LEFT JOIN records USING (seq) WHERE n = ? AND listed`, args{n},
		func(a *Agent) []any { return append(a.columns(), &record, &terms) })
	return a, record, terms, err
}
