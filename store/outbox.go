package store

import (
	"encoding/json"
	"time"
)

// Delivery is a webhook message that has not been acknowledged yet.
type Delivery struct {
	ID       string          `json:"id"`
	Agent    string          `json:"agent"`
	Session  string          `json:"session"`
	Body     json.RawMessage `json:"body"`
	DueAt    time.Time       `json:"due_at"`
	Attempts int             `json:"attempts,omitempty"`
}

// PutDelivery adds a delivery.
func (tx *Tx) PutDelivery(d *Delivery) {
	tx.exec(`INSERT INTO outbox (tenant, session, id, agent, due_at, doc) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
		d.Session, d.ID, d.Agent, d.DueAt.UnixMicro(), tx.encode(d))
}

// DeleteDelivery removes a delivery, if it is there.
func (tx *Tx) DeleteDelivery(id string) {
	tx.exec(`DELETE FROM outbox WHERE tenant = $1 AND id = $2`, id)
}

// DueDeliveries lists up to limit of an agent's deliveries, longest due first.
func (tx *Tx) DueDeliveries(agent string, now time.Time, limit int) []*Delivery {
	return all[Delivery](tx, `SELECT doc FROM outbox WHERE tenant = $1 AND agent = $2 AND due_at <= $3 ORDER BY due_at, id LIMIT $4`,
		agent, now.UnixMicro(), limit)
}

// PostponeDelivery saves a delivery's next attempt, unless it has been removed.
func (tx *Tx) PostponeDelivery(d *Delivery) {
	tx.exec(`UPDATE outbox SET due_at = $3, doc = $4 WHERE tenant = $1 AND id = $2`, d.ID, d.DueAt.UnixMicro(), tx.encode(d))
}
