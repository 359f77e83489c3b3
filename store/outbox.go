package store

import (
	"context"
	"encoding/json"
	"fmt"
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

// PutDelivery saves a delivery.
func (tx *Tx) PutDelivery(d *Delivery) {
	tx.exec(`INSERT INTO outbox (tenant, session, id, agent, due_at, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, id) DO UPDATE SET due_at = excluded.due_at, doc = excluded.doc`,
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

// TenantsWithDeliveries names the tenants that have a delivery due for the
// agent. A worker serves all tenants, so this one query spans them.
func (s *Store) TenantsWithDeliveries(ctx context.Context, agent string, now time.Time) (tenants []string, err error) {
	rows, err := s.reader.QueryContext(ctx, `SELECT DISTINCT tenant FROM outbox WHERE agent = $1 AND due_at <= $2`, agent, now.UnixMicro())
	if err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var tenant string
		if err := rows.Scan(&tenant); err != nil {
			return nil, fmt.Errorf("store: %w", err)
		}
		tenants = append(tenants, tenant)
	}
	return tenants, rows.Err()
}
