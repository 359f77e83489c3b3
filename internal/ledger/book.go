// Package ledger holds the rules for a session's records: how a turn advances,
// when a call may be sent, and what a decision does.
//
// Each rule runs inside one store transaction and reads no clock and no
// network. A call only ever moves forward here, whatever Temporal's history
// repeats, which is why a retry, a reset or a forged input repeats no effect.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// maxNote bounds an error or a reason that is kept with a call.
const maxNote = 4 << 10

// ErrWrongStore means that the store is not the one that the session began on.
var ErrWrongStore = errors.New("this worker's store does not hold the session; point it at the ONCEWARD_HOME or ONCEWARD_STORE that the session began on")

// Book is one session's records, within one transaction and at one moment.
type Book struct {
	Tx      *store.Tx
	Session *store.Session
	// Agent is today's definition of the session's agent.
	Agent *catalog.Agent

	tenant string
	now    time.Time
}

// Open finds the session in the transaction's store, and its agent among host and
// its sub-agents. A client, which has no agent, passes nil and may only call CatchUp and Abort.
func Open(tx *store.Tx, ref wire.Session, host *catalog.Agent, now time.Time) (*Book, error) {
	b := &Book{Tx: tx, Session: tx.Session(), tenant: ref.Tenant, now: now.UTC()}
	if b.Session == nil || b.Session.Incarnation != ref.Incarnation || host != nil && b.Session.Host != host.Name {
		return nil, ErrWrongStore
	}
	if host != nil {
		if b.Agent = host.Sub(b.Session.Agent); b.Agent == nil {
			b.Agent = removed(host, b.Session.Agent)
		}
	}
	return b, nil
}

// Reference identifies a session to Temporal.
func Reference(tenant string, s *store.Session) wire.Session {
	return wire.Session{Tenant: tenant, ID: s.ID, Incarnation: s.Incarnation}
}

// Call returns the call with this key. A key that the model never proposed
// gives a call that is already settled as not run.
func (b *Book) Call(key string) *store.Call {
	if c := b.Tx.Call(key); c != nil {
		return c
	}
	return &store.Call{Key: key, Status: message.NotRun, Note: "no such call"}
}

// Progress says what the workflow must do next for the call.
func (b *Book) Progress(c *store.Call) wire.Progress {
	p := wire.Progress{Revision: c.Revision, Seen: b.Tx.LastEvent(), Status: c.Status, Result: text.Cut(c.Note, wire.MaxExcerpt)}
	if tool := b.Agent.Tool(c.Tool); tool != nil {
		p.Queue = tool.Queue
	}
	switch {
	case c.Status.Settled():
	case c.Child != "":
		p.Next, p.Child, p.After = wire.NextDelegate, b.child(c), b.reviewAfter(c.CreatedAt)+time.Minute
	case c.Interrupt != "":
		p.Next, p.Interrupt = wire.NextWait, &wire.Interrupt{ID: c.Interrupt}
		if i := b.Tx.Interrupt(c.Interrupt); i != nil {
			p.Interrupt.Kind, p.Interrupt.ExpiresAt = i.Kind, b.deadline(i)
			if c.Status == message.Unknown {
				p.After = b.reviewAfter(i.CreatedAt)
			}
		}
	case c.Status != message.Pending:
		p.Next, p.After = wire.NextReconcile, max(c.DueAt.Sub(b.now), 0)
	case c.Unapproved:
		p.Next = wire.NextAsk
	default:
		p.Next, p.After = wire.NextRun, max(c.DueAt.Sub(b.now), 0)
	}
	return p
}

// reviewAfter spaces out the looks at something that has been open since then.
func (b *Book) reviewAfter(since time.Time) time.Duration {
	return min(max(b.now.Sub(since)/2, 2*time.Second), time.Hour)
}

func (b *Book) describe(c *store.Call) *wire.Call {
	return &wire.Call{
		Key: c.Key, Tool: c.Tool, Effect: c.Effect, Limits: c.Limits, Stage: c.Stage,
		Arguments: text.Cut(string(c.Arguments), wire.MaxExcerpt), Progress: b.Progress(c),
	}
}

// Response is a tool's output as the ledger takes it.
type Response struct {
	Output   json.RawMessage
	Parts    []message.Part
	Metadata json.RawMessage
	Changes  tools.Changes
	// Defect says what was wrong with the response, if anything.
	Defect string
}

// settle ends a call. It also corrects one that a person settled wrongly.
func (b *Book) settle(c *store.Call, status message.Status, note string, r Response) {
	b.closeInterrupt(c, store.Overtaken, "")
	if status == message.Done && c.Proposed != nil {
		note = join(fmt.Sprintf("An approver edited the arguments. What ran was %s.", text.Cut(string(c.Arguments), maxNote)), note)
	}
	c.Note, c.Metadata, c.SettledAt = join(note, r.Defect), r.Metadata, b.now
	result := message.Result{Key: c.Key, Tool: c.Tool, Status: status, Write: c.Effect.Writes(), Output: r.Output, Parts: r.Parts, Note: c.Note}
	c.Result = b.Tx.PutBlob(b.Session, result.Message())
	b.keepChanges(c, r.Changes)
	b.move(c, status, join(c.Note, text.Cut(string(r.Output), wire.MaxExcerpt)))
}

// fail settles a call that has no output. A long reason is kept whole, as a part.
func (b *Book) fail(c *store.Call, status message.Status, why string) {
	var r Response
	if len(why) > maxNote {
		r.Parts = []message.Part{message.Text(text.Cut(why, tools.MaxResult))}
	}
	b.settle(c, status, text.Cut(why, maxNote), r)
}

// move saves the call with a status, and tells those who follow the session.
func (b *Book) move(c *store.Call, status message.Status, detail string) {
	// The results of the head's calls are still to be appended. Any other call's
	// result is in the transcript already, and needs a correction.
	if c.Effect.Writes() && c.Entry != b.Session.Head && (status.Settled() || status == message.Unknown) && status != c.Status {
		c.Untold = true
	}
	c.Status = status
	b.Tx.PutCall(c)
	b.emit(c, store.Event{Kind: store.EventCall, Status: string(status), Text: detail, By: c.SettledBy})
}

func (b *Book) emit(c *store.Call, e store.Event) {
	e.Time, e.Turn, e.Key, e.Tool, e.Effect = b.now, c.Turn, c.Key, c.Tool, c.Effect
	e.Arguments, e.Text = text.Cut(string(c.Arguments), wire.MaxExcerpt), text.Cut(e.Text, 2*wire.MaxExcerpt)
	b.Tx.Emit(e)
}

// stop makes sure that an unsettled call is never sent again. It is then not
// run or, if an attempt may have reached the outside, left to a person.
func (b *Book) stop(c *store.Call, resolution store.Resolution, why string) {
	if c.Status.Settled() || c.Stopped && c.Interrupt != "" {
		return
	}
	if c.Child != "" {
		b.stopChild(c)
		return
	}
	c.Stopped = true
	if c.Status != message.Unknown {
		b.closeInterrupt(c, resolution, "")
	}
	if !doubtful(c) {
		b.fail(c, message.NotRun, why)
		return
	}
	b.doubt(c)
	b.askOutcome(c)
}

// Result returns a call's result as it stands.
func Result(tx *store.Tx, s *store.Session, c *store.Call) message.Result {
	if c.Result != "" {
		if m := store.Blob[message.Message](tx, s, c.Result); m != nil {
			return *m.Result()
		}
	}
	result := message.Result{Key: c.Key, Tool: c.Tool, Status: c.Status, Write: c.Effect.Writes()}
	if c.Status == message.Unknown {
		result.Note = join(c.Note, "It may or may not have taken effect. Do not repeat it: a person will find out.")
	}
	return result
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + " " + second
}
