package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// A sub-agent's work is a session of its own, with one turn. So its calls obey the
// same rules, and its interrupts are in the same inbox.

// Task is the arguments of a call to a sub-agent.
type Task struct {
	Task string `json:"task" jsonschema:"All that the agent needs to know. It sees nothing else of this conversation."`
}

// delegate makes the session for a call to a sub-agent. It inherits the requesters,
// so that nobody approves their own request by way of a sub-agent.
func (b *Book) delegate(c *store.Call, sub *catalog.Agent) {
	parent := b.Session
	child := &store.Session{
		ID: store.ChildID(parent.ID, c.Key[:12]), Agent: sub.Name, Host: parent.Host, Parent: parent.ID, Source: parent.Source,
		Incarnation: key(parent.Incarnation, c.Key), Family: parent.Family, Salt: parent.Salt,
		Requesters: parent.Requesters, CreatedAt: b.now, Closing: true,
	}
	var in Task
	_ = json.Unmarshal(c.Arguments, &in) // They were admitted.
	turn := &store.Turn{ID: c.Turn, Status: wire.Queued, Requester: b.ToolCall(c).Requester}
	c.Child = child.ID
	b.Tx.In(child.ID, func() {
		turn.Content = b.Tx.PutBlob(child, message.New(message.User, in.Task))
		b.Tx.PutSession(child)
		b.Tx.PutTurn(turn)
	})
}

func (b *Book) child(c *store.Call) (child *wire.Child) {
	b.Tx.In(c.Child, func() {
		if s := b.Tx.Session(); s != nil {
			child = &wire.Child{Session: Reference(b.tenant, s), Agent: s.Agent, Request: wire.Request{ID: c.Turn}, Stop: c.Stopped}
		}
	})
	return child
}

// stopChild marks a delegated call for closing. Until the child has closed, nobody
// knows what it will have done.
func (b *Book) stopChild(c *store.Call) {
	if c.Stopped {
		return
	}
	c.Stopped = true
	if b.Collect(c); !c.Status.Settled() {
		c.Note = "The sub-agent had not finished."
		b.doubt(c)
	}
}

// Collect settles a delegated call whose sub-agent has ended its turn. The result
// lists the child's writes from the ledger, whatever its answer claims.
func (b *Book) Collect(c *store.Call) {
	if c.Child == "" || c.Status.Settled() {
		return
	}
	var turn *store.Turn
	var answer *message.Message
	var writes []*store.Call
	b.Tx.In(c.Child, func() {
		if turn = b.Tx.Turn(c.Turn); turn != nil && !turn.Open() {
			answer = store.Blob[message.Message](b.Tx, b.Session, turn.Answer)
			writes = slices.DeleteFunc(b.Tx.Calls(), func(w *store.Call) bool { return !w.Effect.Writes() })
		}
	})
	if turn == nil || turn.Open() {
		return
	}

	var facts []string
	statuses := map[message.Status]bool{}
	for _, w := range writes {
		facts, statuses[w.Status] = append(facts, fmt.Sprintf("%s %s is %s", w.Tool, text.Cut(string(w.Arguments), 200), w.Status)), true
	}
	note := ""
	if turn.Status != wire.Done {
		note = strings.TrimSuffix(fmt.Sprintf("The sub-agent's turn %s: %s", turn.Status, turn.Error), ": ") + "."
	}
	if len(facts) > 0 {
		note = join(note, text.Cut("Its writes: "+strings.Join(facts, "; ")+".", maxNote))
	}
	if statuses[message.Unknown] {
		if c.Note != note {
			c.Note = note
			b.doubt(c)
		}
		return
	}

	if turn.Restored {
		b.loseChild(c, note)
		return
	}

	c.Attempts[0].EndedAt, c.Attempts[0].Outcome = b.now, store.Applied
	if parent := b.Tx.Turn(c.Turn); parent != nil && parent.Status == wire.Running {
		parent.Spent.Usage = parent.Spent.Usage.Plus(turn.Spent.Usage)
		b.Tx.PutTurn(parent)
	}
	switch {
	case turn.Status == wire.Done && turn.Structured:
		b.settle(c, message.Done, note, Response{Output: jsonx.OrText([]byte(answer.Text()))})
	case turn.Status == wire.Done && answer != nil:
		b.settle(c, message.Done, note, Response{Output: jsonx.Must(answer.Text())})
	case statuses[message.Done]:
		b.settle(c, message.Done, note, Response{})
	default:
		c.Attempts[0].Outcome = store.Outcome(tools.Refused)
		b.fail(c, message.Failed, note)
	}
}

// removed stands in for a sub-agent that a deploy has taken away, so that its open
// sessions fail in good order.
func removed(host *catalog.Agent, name string) *catalog.Agent {
	return &catalog.Agent{
		Name: name, Approvers: host.Approvers, Gateways: host.Gateways, Unsigned: host.Unsigned, ModelTimeout: host.ModelTimeout,
		Model: models.Func(func(context.Context, models.Request) (models.Reply, error) {
			return models.Reply{}, fmt.Errorf("the agent %s no longer has the sub-agent %s", host.Name, name)
		}),
	}
}

// Inbox lists the open interrupts of the transaction's session and its sub-agents, oldest first.
func Inbox(tx *store.Tx, filter store.Filter) []*store.Interrupt {
	open := tx.Inbox(filter)
	for _, c := range tx.NotableCalls() {
		if filter.Session = c.Child; c.Child != "" {
			tx.In(c.Child, func() { open = append(open, Inbox(tx, filter)...) })
		}
	}
	slices.SortFunc(open, func(a, b *store.Interrupt) int {
		return cmp.Or(cmp.Compare(a.CreatedAt.UnixMicro(), b.CreatedAt.UnixMicro()), cmp.Compare(a.ID, b.ID))
	})
	if filter.Limit > 0 {
		return open[:min(len(open), filter.Limit)]
	}
	return open
}

// Blocked reports whether a turn of the transaction's session can go no further
// without a person: whether every call of its first open stage waits for one.
func Blocked(tx *store.Tx, turn string) (blocked bool) {
	stage := 0
	for _, c := range tx.NotableCalls() {
		if c.Turn != turn || c.Status.Settled() || c.Abandoned || blocked && c.Stage != stage {
			continue
		}
		if blocked, stage = c.Interrupt != "", c.Stage; c.Child != "" {
			tx.In(c.Child, func() { blocked = Blocked(tx, turn) })
		}
		if !blocked {
			return false
		}
	}
	return blocked
}
