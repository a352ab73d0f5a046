package store

import (
	"time"

	"verifeed/feed/feedhttp"
)

// A Webhook is a subscriber's cursor in our log, and how its deliveries go.
type Webhook struct {
	N     int64
	ID    string // a secret: it lets a stranger see and delete their own
	URL   string
	Owner string // the address of the stranger who added it, or ""

	Seq          int64 // the last entry that the receiver took, or feed.NoSeq
	DeliveredAt  time.Time
	Failures     int // in a row
	FailingSince time.Time
	DueAt        time.Time // of the try after a failure
	DisabledAt   time.Time
	Problem      *feedhttp.Trouble // of the last try
}

const webhookProgress = `seq, delivered_at, failures, failing_since, due_at, disabled_at, problem`

func (w *Webhook) progress() []any {
	return []any{
		&w.Seq,
		millis{&w.DeliveredAt},
		&w.Failures,
		millis{&w.FailingSince},
		millis{&w.DueAt},
		millis{&w.DisabledAt},
		asJSON[*feedhttp.Trouble]{&w.Problem},
	}
}

// Webhooks returns every webhook.
func (v *View) Webhooks() ([]Webhook, error) {
	return collect(v.conn, `SELECT `+webhookProgress+`, n, id, url, owner FROM webhooks`, nil,
		func(w *Webhook) []any { return append(w.progress(), &w.N, &w.ID, &w.URL, &w.Owner) })
}

// PutWebhook stores a webhook in place of any with its URL, and gives it its N.
func (tx *Tx) PutWebhook(w *Webhook) (err error) {
	w.N, err = tx.insert(`INSERT OR REPLACE INTO webhooks (`+webhookProgress+`, id, url, owner) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		append(w.progress(), w.ID, w.URL, w.Owner)...)
	return err
}

// SaveWebhookProgress stores what deliveries have changed.
func (tx *Tx) SaveWebhookProgress(w *Webhook) error {
	return tx.exec(`UPDATE webhooks SET (`+webhookProgress+`) = (?, ?, ?, ?, ?, ?, ?) WHERE n = ?`, append(w.progress(), w.N)...)
}

// DeleteWebhook deletes a webhook.
func (tx *Tx) DeleteWebhook(n int64) error { return tx.exec(`DELETE FROM webhooks WHERE n = ?`, n) }
