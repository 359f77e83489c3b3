package onceward

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// Export returns a session's audit record, in order of time, sealed with the
// client's key. It leaves out refused decisions that nobody known had signed.
// With encryption keys the record is encrypted too, for [audit.Decrypt] to open.
func (c *Client) Export(ctx context.Context, session string) (*audit.Export, error) {
	if c.signer == nil {
		return nil, errorf(ErrInvalid, `an export is sealed with your key, and you have none; make one with "starter keys new"`)
	}
	type record struct {
		at   time.Time
		kind string
		data any
	}
	var records []record
	export, now := new(audit.Export), time.Now().UTC()
	err := c.view(ctx, session, func(tx *store.Tx, s *store.Session) {
		export.Add("session", audit.Header{
			Tenant: store.Tenant(ctx), Session: s.ID, Agent: s.Agent, Incarnation: s.Incarnation, Salt: s.Salt, ExportedAt: now,
		})
		for _, turn := range tx.Turns() {
			at := turn.StartedAt
			if at.IsZero() {
				at = now
			}
			records = append(records, record{at, "turn", audit.Turn{
				Turn: *turn, Message: store.Blob[message.Message](tx, s, turn.Content), Reply: store.Blob[message.Message](tx, s, turn.Answer),
			}})
		}
		for _, call := range tx.Calls() {
			call.Votes, call.Memo = nil, nil // Votes are among the decisions, and a memo is the tool's own.
			records = append(records, record{call.CreatedAt, "call", audit.Call{Call: *call, Outcome: ledger.Result(tx, s, call)}})
		}
		for _, i := range tx.Interrupts() {
			records = append(records, record{i.CreatedAt, "interrupt", i})
		}
		for _, r := range tx.Receipts() {
			if r.Accepted || r.By != "" {
				records = append(records, record{r.JudgedAt, "decision", r})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b record) int { return a.at.Compare(b.at) })
	for _, r := range records {
		export.Add(r.kind, r.data)
	}
	if err := export.Sign(c.signer); err != nil {
		return nil, err
	}
	if c.keys != nil {
		export = &audit.Export{Format: export.Format, Encrypted: c.keys.Seal(jsonx.Must(export))}
	}
	return export, nil
}
