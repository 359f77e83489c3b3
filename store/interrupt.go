package store

import (
	"encoding/json"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

// Interrupt is one request for a person's decision. What a signature covers
// (ID, Tool, Arguments, Preview) never changes: a call that needs a different
// decision gets a new interrupt.
type Interrupt struct {
	ID      string        `json:"id"`
	Kind    approval.Kind `json:"kind"`
	Session string        `json:"session"`
	Agent   string        `json:"agent"`
	// Key is the call's idempotency key.
	Key       string          `json:"key"`
	Tool      string          `json:"tool"`
	Effect    tools.Effect    `json:"effect"`
	Arguments json.RawMessage `json:"arguments"`
	Preview   string          `json:"preview,omitempty"`
	Requester string          `json:"requester,omitempty"`
	// Note says why a person is asked, where that is not plain.
	Note      string    `json:"note,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is nil if the interrupt waits for as long as it takes.
	ExpiresAt *time.Time `json:"expires_at"`

	// Needs and Votes describe an approval as of the last decision about it.
	Needs []approval.Requirement `json:"needs,omitempty"`
	Votes []string               `json:"votes,omitempty"`
	// Holds lists the earlier writes that this call might repeat.
	Holds []Hold `json:"holds,omitempty"`

	// Question is the tool's question, and Output the schema of a response.
	Question *tools.Question `json:"question,omitempty"`
	Output   json.RawMessage `json:"output_schema,omitempty"`

	// Attempts is the evidence about an unknown outcome.
	Attempts []Attempt `json:"attempts,omitempty"`

	// Resolution is empty while the interrupt is open.
	Resolution Resolution `json:"resolution,omitempty"`
	ResolvedAt time.Time  `json:"resolved_at,omitzero"`
	// Decisions lists the receipts of the decisions that were accepted.
	Decisions []string `json:"decisions,omitempty"`
}

// Hold is an earlier write whose outcome is unknown, or that took effect on a
// branch that a workflow reset abandoned.
type Hold struct {
	Key       string          `json:"key"`
	Arguments json.RawMessage `json:"arguments"`
	Status    message.Status  `json:"status"`
	// Interrupt is where to resolve it, if it is unknown.
	Interrupt string `json:"interrupt,omitempty"`
}

// Resolution is how an interrupt ended.
type Resolution string

// The resolutions.
const (
	Approved           Resolution = "approved"
	Edited             Resolution = "edited"
	Denied             Resolution = "denied"
	Responded          Resolution = "responded"
	Restarted          Resolution = "restarted"
	ResolvedApplied    Resolution = "applied"
	ResolvedNotApplied Resolution = "not_applied"
	Expired            Resolution = "expired"
	// Cancelled: the turn ended, or its workflow was terminated or reset.
	Cancelled Resolution = "cancelled"
	// Overtaken: a late result or a reconciler made the question needless.
	Overtaken Resolution = "overtaken"
)

// Open reports whether the interrupt still waits.
func (i *Interrupt) Open() bool { return i.Resolution == "" }

// Interrupt returns an interrupt of any of the tenant's sessions, or nil.
func (tx *Tx) Interrupt(id string) *Interrupt {
	return one[Interrupt](tx, `SELECT doc FROM interrupts WHERE tenant = $1 AND id = $2`, id)
}

// Interrupts lists all of the session's interrupts, oldest first.
func (tx *Tx) Interrupts() []*Interrupt {
	return all[Interrupt](tx, `SELECT doc FROM interrupts WHERE tenant = $1 AND session = $2 ORDER BY created_at, id`, tx.session)
}

// Filter selects open interrupts. An empty field selects all.
type Filter struct {
	Session string
	Agent   string
	Tool    string
	Kind    approval.Kind
	Page
}

// Inbox lists the tenant's open interrupts, oldest first.
func (tx *Tx) Inbox(f Filter) []*Interrupt {
	var after int64
	if f.After != "" {
		after = tx.number(`SELECT created_at FROM interrupts WHERE tenant = $1 AND id = $2`, f.After)
	}
	session := `session = $2`
	if f.Session == "" {
		session = `$2 = ''`
	}
	return all[Interrupt](tx, `SELECT doc FROM interrupts
		WHERE tenant = $1 AND `+session+` AND open = 1 AND (created_at, id) > ($3, $4)
		AND ($5 = '' OR agent = $5) AND ($6 = '' OR tool = $6) AND ($7 = '' OR kind = $7)
		ORDER BY created_at, id LIMIT $8 + 0`, f.Session, after, f.After, f.Agent, f.Tool, string(f.Kind), f.limit())
}

// PutInterrupt saves an interrupt.
func (tx *Tx) PutInterrupt(i *Interrupt) {
	tx.exec(`INSERT INTO interrupts (tenant, session, id, agent, kind, tool, open, created_at, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (tenant, id) DO UPDATE SET open = excluded.open, doc = excluded.doc`,
		tx.session, i.ID, i.Agent, string(i.Kind), i.Tool, flag(i.Open()), i.CreatedAt.UnixMicro(), tx.encode(i))
}

// Receipt is the verdict on one decision.
type Receipt struct {
	ID       string            `json:"id"`
	Session  string            `json:"session"`
	Decision approval.Decision `json:"decision"`
	// By is the verified person, if there is one, and Via the gateway that signed
	// for them, if one did.
	By       string `json:"by,omitempty"`
	Via      string `json:"via,omitempty"`
	Accepted bool   `json:"accepted"`
	// Repeat is set if the same person's same decision already stood.
	Repeat bool `json:"repeat,omitempty"`
	// Reason is why the decision was refused, or what is still missing.
	Reason   string    `json:"reason,omitempty"`
	JudgedAt time.Time `json:"judged_at"`
}

// Receipt returns a decision's receipt, or nil.
func (tx *Tx) Receipt(id string) *Receipt {
	return one[Receipt](tx, `SELECT doc FROM receipts WHERE tenant = $1 AND session = $2 AND id = $3`, tx.session, id)
}

// Receipts lists all of the session's receipts, oldest first.
func (tx *Tx) Receipts() []*Receipt {
	return all[Receipt](tx, `SELECT doc FROM receipts WHERE tenant = $1 AND session = $2 ORDER BY created_at, id`, tx.session)
}

// PutReceipt saves a receipt.
func (tx *Tx) PutReceipt(r *Receipt) {
	tx.exec(`INSERT INTO receipts (tenant, session, id, created_at, doc) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, session, id) DO UPDATE SET created_at = excluded.created_at, doc = excluded.doc`,
		tx.session, r.ID, r.JudgedAt.UnixMicro(), tx.encode(r))
}
