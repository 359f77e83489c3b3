package approval

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
)

// Kind is what an interrupt asks of a person.
type Kind string

// The kinds of interrupt.
const (
	KindApproval       Kind = "approval"
	KindQuestion       Kind = "question"
	KindUnknownOutcome Kind = "unknown_outcome"
)

// Action is a person's answer to an interrupt.
type Action string

// The actions. Kind.Actions says which fit which interrupt.
const (
	ActionApprove    Action = "approve"
	ActionDeny       Action = "deny"
	ActionRespond    Action = "respond"
	ActionRestart    Action = "restart"
	ActionApplied    Action = "applied"
	ActionNotApplied Action = "not_applied"
)

// Actions lists the answers to this kind of interrupt.
func (k Kind) Actions() []Action {
	switch k {
	case KindApproval:
		return []Action{ActionApprove, ActionDeny}
	case KindQuestion:
		return []Action{ActionRespond, ActionRestart, ActionDeny}
	case KindUnknownOutcome:
		return []Action{ActionApplied, ActionNotApplied}
	}
	return nil
}

// Takes reports whether the action answers this kind of interrupt.
func (k Kind) Takes(action Action) bool { return slices.Contains(k.Actions(), action) }

// Decision is the payload of the "decision" signal.
type Decision struct {
	Interrupt string `json:"interrupt"`
	Action    Action `json:"action"`
	// Payload is the edited arguments of an approval, the output of a respond
	// or an applied, or the answer of a restart.
	Payload json.RawMessage `json:"payload,omitempty"`
	Reason  string          `json:"reason,omitempty"`
	// For is whose decision it is, if a gateway signs on their behalf.
	For *Person `json:"for,omitempty"`
	// Time is when the decision was made. Signer.Decide sets it.
	Time      time.Time `json:"time,omitzero"`
	Signature string    `json:"signature,omitempty"`
}

// Approve lets a call run as it was proposed.
func Approve(interrupt string) Decision {
	return Decision{Interrupt: interrupt, Action: ActionApprove}
}

// Edit approves a call with other arguments. It voids earlier approvals.
func Edit(interrupt string, arguments json.RawMessage) Decision {
	return Decision{Interrupt: interrupt, Action: ActionApprove, Payload: arguments}
}

// Deny refuses an approval or declines a question. The model reads the reason.
func Deny(interrupt, reason string) Decision {
	return Decision{Interrupt: interrupt, Action: ActionDeny, Reason: reason}
}

// Respond answers a question with the tool's output. The tool does not run again.
func Respond(interrupt string, output json.RawMessage) Decision {
	return Decision{Interrupt: interrupt, Action: ActionRespond, Payload: output}
}

// Restart runs a tool that asked a question again, with this answer.
func Restart(interrupt string, answer json.RawMessage) Decision {
	return Decision{Interrupt: interrupt, Action: ActionRestart, Payload: answer}
}

// Applied resolves an unknown outcome as done. The output may be nil.
func Applied(interrupt string, output json.RawMessage) Decision {
	return Decision{Interrupt: interrupt, Action: ActionApplied, Payload: output}
}

// NotApplied resolves an unknown outcome as failed. Nothing is sent again.
func NotApplied(interrupt string) Decision {
	return Decision{Interrupt: interrupt, Action: ActionNotApplied}
}

// ID identifies the decision's receipt. A repeated delivery has the same ID.
func (d Decision) ID() string { return jsonx.Digest(d) }

// Subject is the one execution that a decision is about.
type Subject struct {
	Tenant      string
	Incarnation string
	Tool        string
	Arguments   json.RawMessage
	Preview     string
}

// Claims is the payload of a decision's signature. Arguments, Preview and
// Payload are SHA-256 digests.
type Claims struct {
	Tenant      string    `json:"tenant"`
	Incarnation string    `json:"incarnation"`
	Interrupt   string    `json:"interrupt"`
	Tool        string    `json:"tool"`
	Arguments   string    `json:"arguments"`
	Preview     string    `json:"preview"`
	Action      Action    `json:"action"`
	Payload     string    `json:"payload"`
	Reason      string    `json:"reason"`
	Time        time.Time `json:"time"`
	For         *Person   `json:"for,omitempty"`
}

// Claims returns what the decision's signature must cover.
func (d Decision) Claims(about Subject) Claims {
	return Claims{
		Tenant: about.Tenant, Incarnation: about.Incarnation, Interrupt: d.Interrupt, Tool: about.Tool,
		Arguments: jsonx.Digest(about.Arguments), Preview: jsonx.Digest(about.Preview),
		Action: d.Action, Payload: jsonx.Digest(d.Payload), Reason: d.Reason, Time: d.Time.UTC(), For: d.For,
	}
}

// Decide signs the decision as made at the given time.
func (s *Signer) Decide(d Decision, about Subject, at time.Time) (Decision, error) {
	d.Time = at.UTC()
	signature, err := s.Sign(ForDecision, d.Claims(about))
	d.Signature = signature
	return d, err
}

// RequestClaims is the payload of a message's signature, which tells a policy
// who the requester is.
type RequestClaims struct {
	Tenant      string `json:"tenant"`
	Incarnation string `json:"incarnation"`
	Request     string `json:"request"`
	// Content is a SHA-256 digest of what was asked.
	Content string  `json:"content"`
	For     *Person `json:"for,omitempty"`
}
