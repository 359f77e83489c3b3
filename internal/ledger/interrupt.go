package ledger

import (
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// openInterrupt fills in and opens i as the call's next interrupt.
func (b *Book) openInterrupt(c *store.Call, i *store.Interrupt) {
	c.Asked++
	c.Interrupt = key(b.Session.Incarnation, c.Key, c.Asked)[:16]
	i.ID, i.Session, i.Agent, i.CreatedAt = c.Interrupt, b.Session.ID, b.Session.Agent, b.now
	i.Key, i.Tool, i.Effect, i.Arguments = c.Key, c.Tool, c.Effect, c.Arguments
	if turn := b.Tx.Turn(c.Turn); turn != nil {
		i.Requester = turn.Requester
	}
	if deadline := b.deadline(i); !deadline.IsZero() {
		i.ExpiresAt = &deadline
	}
	b.Tx.PutCall(c)
	b.Tx.PutInterrupt(i)
	b.announce(c, store.Event{Kind: store.EventInterrupt, Interrupt: i.ID, Text: string(i.Kind)}, 1)
	b.notifyWaiting(i)
}

// closeInterrupt ends the call's open interrupt, if any. The caller saves c.
func (b *Book) closeInterrupt(c *store.Call, resolution store.Resolution, by string) {
	if c.Interrupt == "" {
		return
	}
	if i := b.Tx.Interrupt(c.Interrupt); i != nil {
		i.Resolution, i.ResolvedAt = resolution, b.now
		b.Tx.PutInterrupt(i)
		b.announce(c, store.Event{Kind: store.EventInterrupt, Interrupt: i.ID, Status: string(resolution), By: by}, -1)
		b.notifySettled(i)
	}
	c.Interrupt = ""
}

// announce tells the session, and those that delegated to it, that an interrupt has
// opened or closed, and stops or starts their turns' clocks.
func (b *Book) announce(c *store.Call, e store.Event, waits int) {
	for s, turnID := b.Session, c.Turn; s != nil; {
		b.Tx.In(s.ID, func() {
			b.emit(c, e)
			if turn := b.Tx.Turn(turnID); turn != nil && turn.Status == wire.Running {
				b.tick(turn)
				turn.Waits += waits
				b.Tx.PutTurn(turn)
			}
		})
		// A sub-agent's one turn has the ID of the turn that delegated to it.
		if s.Parent == "" {
			return
		}
		b.Tx.In(s.Parent, func() { s = b.Tx.Session() })
	}
}

// deadline is when an interrupt expires, or zero. Today's policy can bring it
// forward, and not put it off. An unknown outcome never expires.
func (b *Book) deadline(i *store.Interrupt) (deadline time.Time) {
	if i.Kind == approval.KindUnknownOutcome {
		return deadline
	}
	if expires := b.Agent.Policy(i.Tool).Expires; expires != approval.NoExpiry {
		deadline = i.CreatedAt.Add(expires)
	}
	if i.ExpiresAt != nil && (deadline.IsZero() || i.ExpiresAt.Before(deadline)) {
		deadline = *i.ExpiresAt
	}
	return deadline
}

// Expire ends the call's interrupt if that was due by the given time.
func (b *Book) Expire(c *store.Call, through time.Time) {
	if c.Interrupt == "" {
		return
	}
	if i := b.Tx.Interrupt(c.Interrupt); i != nil && !b.deadline(i).IsZero() && !b.deadline(i).After(through) {
		b.refuse(c, store.Expired, "", fmt.Sprintf("The %s expired before anyone decided. It was not denied.", i.Kind))
	}
}

// refuse stops a call that people denied or let expire, and counts that against
// the model's asking again.
func (b *Book) refuse(c *store.Call, resolution store.Resolution, by, why string) {
	b.closeInterrupt(c, resolution, by)
	b.stop(c, resolution, why)
	if turn := b.Tx.Turn(c.Turn); turn != nil {
		countDenial(turn, c)
		b.Tx.PutTurn(turn)
	}
}

func (b *Book) askQuestion(c *store.Call, q *tools.Question) {
	b.closeInterrupt(c, store.Overtaken, "")
	c.Status, c.Note, c.Memo = message.Pending, "", q.Memo
	i := &store.Interrupt{Kind: approval.KindQuestion, Question: q}
	if tool := b.Agent.Tool(c.Tool); tool != nil {
		i.Output = tool.Output
	}
	if doubtful(c) {
		i.Note = "The tool may have changed something before it asked."
	}
	b.openInterrupt(c, i)
}

// askOutcome puts an unknown write to a person, unless it is with one already.
func (b *Book) askOutcome(c *store.Call) {
	if c.Interrupt == "" {
		b.openInterrupt(c, &store.Interrupt{Kind: approval.KindUnknownOutcome, Attempts: c.Attempts, Note: evidence(c)})
	}
}

func (b *Book) refreshEvidence(c *store.Call) {
	if i := b.Tx.Interrupt(c.Interrupt); i != nil {
		i.Attempts, i.Note = c.Attempts, evidence(c)
		b.Tx.PutInterrupt(i)
	}
}

func evidence(c *store.Call) string {
	note := text.Cut(c.Note, maxNote)
	if note != "" && !strings.HasSuffix(note, ".") {
		note += "."
	}
	note = join(note, c.Lookup)
	if _, quiet := quietSince(c); !quiet {
		note = join(note, "Its worker may be frozen and still send it: make sure that the process is gone before you say that it was not applied.")
	}
	return note
}
