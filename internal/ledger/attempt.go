package ledger

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// Runnable reports whether the call is waiting for nothing but a worker.
func Runnable(c *store.Call) bool {
	return c.Status == message.Pending && c.Interrupt == "" && !c.Unapproved && !c.Stopped
}

// Free reports whether the call is a read that today's agent lets run with no
// approval, so that it needs no claim.
func (b *Book) Free(c *store.Call) bool {
	return Runnable(c) && !c.Effect.Writes() && !c.Gated && b.outdated(c) == "" &&
		len(b.Agent.Policy(c.Tool).Requirements(c.Arguments)) == 0
}

// NeedsPreview reports whether Claim needs a fresh preview. Once an attempt may
// have applied, a change in the world could be its own doing and proves nothing.
func (b *Book) NeedsPreview(c *store.Call) bool {
	tool := b.Agent.Tool(c.Tool)
	return tool != nil && tool.Preview != nil && c.Gated && !doubtful(c)
}

// outdated says why today's agent cannot run a call that an earlier one planned.
func (b *Book) outdated(c *store.Call) string {
	tool := b.Agent.Tool(c.Tool)
	switch {
	case tool == nil:
		return fmt.Sprintf("The agent no longer has the tool %s.", c.Tool)
	case tool.Effect.Writes() && !c.Effect.Writes():
		return fmt.Sprintf("The tool %s has become a write since it was called. Call it again if it is still needed.", c.Tool)
	}
	if _, err := tool.Admit(c.Arguments); err != nil {
		return fmt.Sprintf("The tool has changed since it was called, and the arguments no longer fit: %v", err)
	}
	return ""
}

// Claim is the last check before a tool starts. If the call may run under
// today's tool, policy and keys, it records an attempt and returns true. The
// tool must not start before the transaction has committed.
func (b *Book) Claim(c *store.Call, preview Preview, worker string) bool {
	if tool := b.Agent.Tool(c.Tool); tool != nil && tool.Effect == tools.Irreversible && c.Effect == tools.Idempotent {
		// A deploy can make a call's class stricter, and never weaker.
		c.Effect = tools.Irreversible
	}
	b.GiveUp(c)
	if Runnable(c) && doubtful(c) && c.Effect != tools.Idempotent {
		b.doubt(c)
	}
	if !Runnable(c) {
		return false
	}
	if why := b.outdated(c); why != "" {
		b.stop(c, store.Cancelled, why)
		return false
	}
	standing := b.standing(c, preview)
	if !standing.met() {
		c.Unapproved = true
		b.Tx.PutCall(c)
		return false
	}
	if c.Effect.Writes() {
		c.Attempts = append(c.Attempts, store.Attempt{Worker: worker, StartedAt: b.now, Approvals: standing.decisions()})
		c.Lookups, c.Lookup, c.Note, c.DueAt = 0, "", "", time.Time{}
		if sub := b.Agent.Tool(c.Tool).Delegate; sub != nil {
			b.delegate(c, sub)
		}
		b.move(c, message.Running, "")
	}
	return true
}

// GiveUp stops waiting for a running attempt, whose worker is not answering.
// The attempt keeps no end, and Record still takes its result if one comes.
func (b *Book) GiveUp(c *store.Call) {
	if c.Status == message.Running && c.Child == "" {
		b.reassess(c, "The tool started and has not been heard from.", 0)
	}
}

// Outcome is how one run of a tool ended: with an error, a question or a response.
type Outcome struct {
	Err      *tools.Error
	Question *tools.Question
	Response
}

func (o Outcome) kind() store.Outcome {
	switch {
	case o.Err != nil:
		return store.Outcome(o.Err.Certainty)
	case o.Question == nil:
		return store.Applied
	case o.Question.Untouched:
		return store.AskedUntouched
	}
	return store.AskedTouched
}

// Record ends the attempt with the given number, counted from one. It takes a
// result however late it comes.
func (b *Book) Record(c *store.Call, number int, o Outcome) {
	if number > len(c.Attempts) || !c.Attempts[number-1].EndedAt.IsZero() {
		return
	}
	attempt := &c.Attempts[number-1]
	attempt.EndedAt, attempt.Outcome = b.now, o.kind()
	if o.Err != nil {
		attempt.Error = text.Cut(o.Err.Error(), maxNote)
	}
	byPerson := c.SettledBy == byPerson

	switch {
	case attempt.Outcome == store.Applied && (c.Status != message.Done || byPerson):
		note := ""
		if c.Status.Settled() && c.Status != message.Done {
			note = "It had been resolved as not applied, but its result has arrived since: it did take effect."
		}
		c.SettledBy = ""
		b.settle(c, message.Done, note, o.Response)
	case c.Status == message.Done && byPerson && !doubtful(c) && o.Err != nil:
		c.SettledBy = ""
		b.fail(c, message.Failed, "It had been resolved as applied, but its result has arrived since: "+attempt.Error)
	case c.Status != message.Unknown && (c.Status != message.Running || number < len(c.Attempts)):
		// The call has moved on without this attempt.
		b.Tx.PutCall(c)
	case o.Question != nil && !c.Stopped && number == len(c.Attempts):
		b.askQuestion(c, o.Question)
	case o.Question != nil:
		b.reassess(c, "The tool asked a question that will not be answered.", 0)
	default:
		b.reassess(c, o.Err.Error(), max(o.Err.RetryAfter, tools.Backoff(len(c.Attempts))))
	}
}

// RecordRead takes the outcome of a read. If that is an error and another
// attempt may follow, it changes nothing and returns false.
func (b *Book) RecordRead(c *store.Call, o Outcome, last bool) bool {
	switch {
	case !Runnable(c):
	case o.Err != nil && o.Err.Certainty != tools.Refused && !last:
		return false
	case o.Err != nil:
		b.fail(c, message.Failed, o.Err.Error())
	case o.Question != nil:
		b.askQuestion(c, o.Question)
	case o.Defect != "":
		b.fail(c, message.Failed, o.Defect)
	default:
		b.settle(c, message.Done, "", o.Response)
	}
	return true
}

// reassess moves on a write that no attempt is known to have applied.
func (b *Book) reassess(c *store.Call, why string, wait time.Duration) {
	switch c.Note = text.Cut(why, maxNote); {
	case maySend(c):
		b.closeInterrupt(c, store.Overtaken, "")
		c.Status, c.DueAt = message.Pending, b.now.Add(wait)
		b.Tx.PutCall(c)
		if c.Note != "" {
			b.emit(c, store.Event{Kind: store.EventRetry, Text: c.Note})
		}
	case doubtful(c):
		b.doubt(c)
	default:
		b.fail(c, message.Failed, why)
	}
}

// doubt marks a write as unknown.
func (b *Book) doubt(c *store.Call) {
	c.Unapproved, c.DueAt = false, time.Time{}
	if c.Status != message.Unknown {
		b.move(c, message.Unknown, c.Note)
		return
	}
	b.Tx.PutCall(c)
	b.refreshEvidence(c)
}
