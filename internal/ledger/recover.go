package ledger

import (
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// rewind moves the head back to where a reset workflow is. Calls off the new
// branch are abandoned: they will not be sent, and those that were are remembered.
func (b *Book) rewind(head string) {
	kept := map[string]bool{"": true}
	b.Session.Workspace = ""
	for entry := range b.Tx.Walk(b.Session, head) {
		if entry.ID == head {
			b.Session.Workspace = entry.Workspace
		}
		kept[entry.ID] = true
	}
	for _, c := range b.Tx.Calls() {
		abandoned := !kept[c.Entry]
		if abandoned == c.Abandoned && kept[c.Notice] {
			continue
		}
		if abandoned && !c.Status.Settled() {
			c.Withdrawn = !c.Stopped
			b.stop(c, store.Cancelled, "The session's workflow was reset before it ran.")
		}
		c.Abandoned, c.Notice = abandoned, ""
		c.Untold = c.Effect.Writes() && (!abandoned || c.Status == message.Done || c.Status == message.Unknown)
		b.Tx.PutCall(c)
	}
	b.Session.Head = head
}

// adopt takes back a call that the model has proposed again after a reset, in the
// same place with the same arguments. A write keeps its outcome, or its votes.
func adopt(earlier, proposed *store.Call) *store.Call {
	c := earlier
	if !earlier.Gated && len(earlier.Attempts) == 0 || earlier.Withdrawn && earlier.Status == message.NotRun {
		c = proposed
		c.Revision, c.Asked, c.Attempts = earlier.Revision, earlier.Asked, earlier.Attempts
		c.Gated, c.Votes, c.Held, c.Answers = earlier.Gated, earlier.Votes, earlier.Held, earlier.Answers
		if earlier.Proposed != nil {
			c.Arguments, c.Proposed = earlier.Arguments, earlier.Proposed
		}
	}
	c.Entry, c.Position, c.Abandoned, c.Untold = proposed.Entry, 0, false, false
	return c
}

// Abort ends the open turns that no workflow will finish: the named one, or all
// if id is empty. An unknown outcome stays in the inbox.
func (b *Book) Abort(id, reason string) {
	for _, turn := range b.Tx.OpenTurns() {
		if id != "" && turn.ID != id {
			continue
		}
		for _, c := range b.Tx.NotableCalls() {
			if c.Turn == turn.ID {
				c.Withdrawn = !c.Stopped && !c.Status.Settled()
				b.stop(c, store.Cancelled, "It had not run when "+reason+".")
			}
		}
		b.retract(turn.ID)
		b.drop(turn, wire.Failed, reason)
		b.Session.Step, b.Session.Plan = "", nil
		b.Tx.PutSession(b.Session)
	}
}

// Close stops the session from taking messages. It is closed for good once the
// plan has no unresolved write.
func (b *Book) Close() *wire.Plan {
	b.cancelQueued("the session was closed")
	b.Abort("", "the session was closed")
	plan := &wire.Plan{Unresolved: b.unresolved(nil)}
	plan.Closed = len(plan.Unresolved) == 0
	b.Session.Closing, b.Session.Closed = true, plan.Closed
	b.Tx.PutSession(b.Session)
	return plan
}

func (b *Book) cancelQueued(reason string) {
	for _, turn := range b.Tx.OpenTurns() {
		if turn.Status == wire.Queued {
			b.drop(turn, wire.Cancelled, reason)
		}
	}
}
