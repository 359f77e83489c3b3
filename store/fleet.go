package store

import (
	"context"
	"time"

	"github.com/onceward/onceward/approval"
)

// A worker serves every tenant, so these queries span them. They return no content.

// TenantsWithDeliveries names the tenants that have a delivery due for the agent.
func (s *Store) TenantsWithDeliveries(ctx context.Context, agent string, now time.Time) ([]string, error) {
	return Read(ctx, s, "", func(tx *Tx) (tenants []string) {
		var tenant string
		tx.scan([]any{&tenant}, func() { tenants = append(tenants, tenant) },
			`SELECT DISTINCT tenant FROM outbox WHERE agent = $1 AND due_at <= $2`, agent, now.UnixMicro())
		return tenants
	})
}

// Tenants names the tenants that have a session.
func (s *Store) Tenants(ctx context.Context) ([]string, error) {
	return Read(ctx, s, "", func(tx *Tx) (tenants []string) {
		var tenant string
		tx.scan([]any{&tenant}, func() { tenants = append(tenants, tenant) }, `SELECT DISTINCT tenant FROM sessions ORDER BY tenant`)
		return tenants
	})
}

// Backlog counts an agent's open interrupts of one kind.
type Backlog struct {
	Agent  string
	Kind   approval.Kind
	Count  int
	Oldest time.Time
}

// Backlogs counts what waits for people.
func (s *Store) Backlogs(ctx context.Context) ([]Backlog, error) {
	return Read(ctx, s, "", func(tx *Tx) (backlogs []Backlog) {
		var b Backlog
		var oldest int64
		tx.scan([]any{&b.Agent, &b.Kind, &b.Count, &oldest}, func() {
			b.Oldest = time.UnixMicro(oldest)
			backlogs = append(backlogs, b)
		}, `SELECT agent, kind, COUNT(*), MIN(created_at) FROM interrupts WHERE open = 1 GROUP BY agent, kind ORDER BY agent, kind`)
		return backlogs
	})
}
