package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// ErrStale means that the session has moved on since the activity started.
var ErrStale = errors.New("a later activity has taken the session over")

// Step is one try at a step of a turn.
type Step struct {
	wire.Step
	// Run is the workflow run, and StartedAt is when Temporal started the try.
	Run       string
	StartedAt time.Time
}

// attempt names the try to clients.
func (s Step) attempt() string { return key(s.id(), s.StartedAt)[:8] }

func (s Step) id() string { return key(s.Run, s.Head, s.Turn, s.Number) }

// Begin brings the transcript up to a step: it appends the results of the last
// step's calls, corrections to earlier results, and the turn's message. If the
// step has an outcome already, or needs none, Begin returns that plan. Otherwise
// it returns the turn. Calls that are still open are stopped, for the given reason.
func (b *Book) Begin(step Step, stopped string) (*store.Turn, *wire.Plan, error) {
	s := b.Session
	turn := b.Tx.Turn(step.Request.ID)
	switch {
	case s.Closed:
		b.cancelQueued("the session is closed")
		return nil, &wire.Plan{Head: step.Head, End: wire.Cancelled, Closed: true}, nil
	case turn != nil && turn.Number != 0 && turn.Number != step.Turn:
		return nil, &wire.Plan{Head: step.Head, End: wire.Done, Text: "This request was handled before."}, nil
	case step.StartedAt.Before(s.Fence):
		return nil, nil, ErrStale
	}
	b.retract(step.Request.ID)
	if s.Fence = step.StartedAt; s.Step == step.id() && turn != nil {
		b.Tx.PutSession(s)
		return turn, s.Plan, nil
	}

	switch {
	case step.Head == s.Head:
	case step.Head == "" || b.Tx.Entry(s, step.Head) != nil:
		b.rewind(step.Head)
	case !s.Restored:
		// What was lost held no call, so CatchUp had nothing to go by.
		b.restored(0)
		turn = b.Tx.Turn(step.Request.ID)
	}
	if turn == nil || turn.Status != wire.Running || step.Number == 1 {
		turn = b.startTurn(step, turn)
	}
	notable := b.Tx.NotableCalls()
	for _, c := range notable {
		b.stop(c, store.Cancelled, stopped)
	}
	b.appendResults()
	b.appendNotices(notable)
	if s.Restored {
		s.Restored = false
		b.appendNotice(lostNotice)
	}
	if step.Number == 1 && turn.Content != "" {
		b.Tx.Append(s, turn.Content)
	}
	s.Step, s.Plan, s.Notifies = step.id(), nil, b.Agent.Notifies
	b.Tx.PutSession(s)
	if turn.Content == "" && turn.Undo == nil {
		return turn, b.End(turn, wire.Failed, "the message is not in the store; send it again"), nil
	}
	return turn, nil, nil
}

// Resume returns the turn of a step that Begin left open, unless a later try has
// taken the step over.
func (b *Book) Resume(step Step) (*store.Turn, *wire.Plan, error) {
	turn := b.Tx.Turn(step.Request.ID)
	if b.Session.Step != step.id() || !b.Session.Fence.Equal(step.StartedAt) || turn == nil {
		return nil, nil, ErrStale
	}
	return turn, b.Session.Plan, nil
}

func (b *Book) startTurn(step Step, turn *store.Turn) *store.Turn {
	for _, other := range b.Tx.OpenTurns() {
		if other.Status == wire.Running && other.ID != step.Request.ID {
			b.drop(other, wire.Failed, "the session's workflow was reset")
		}
	}
	// A sub-agent's turn was admitted by the call that delegated to it.
	if turn == nil || turn.Number == 0 && b.Session.Parent == "" {
		turn = b.admit(step.Request)
	}
	turn.Number, turn.Status, turn.Position, turn.StartedAt = step.Turn, wire.Running, 0, b.now
	turn.Answer, turn.Error, turn.Retry, turn.EndedAt = "", "", nil, time.Time{}
	turn.Clock, turn.Waits, turn.Misses, turn.Structured, turn.Snapshot = b.now, 0, 0, false, ""
	turn.Spent, turn.Restored = store.Spent{}, false
	b.Session.Turns = max(b.Session.Turns, step.Turn)
	b.Tx.PutTurn(turn)
	b.Tx.Emit(store.Event{Time: b.now, Kind: store.EventTurn, Turn: turn.ID, Status: string(wire.Running)})
	return turn
}

// admit stores a request, and notes who it is from.
func (b *Book) admit(r wire.Request) *store.Turn {
	turn := &store.Turn{ID: r.ID, Undo: r.Undo, Signature: r.Signature, For: r.For}
	if r.Undo == nil {
		if r.Content == "" {
			turn.Content = b.Tx.PutBlob(b.Session, message.New(message.User, r.Text))
		} else if m := store.Blob[struct{ Role message.Role }](b.Tx, b.Session, r.Content); m != nil && m.Role == message.User {
			turn.Content = r.Content
		}
	}
	if person, via, err := b.identify(approval.ForRequest, r.Signature, RequestClaims(b.tenant, b.Session, turn), r.For); err == nil {
		turn.Requester, turn.Via = person.Name, via
	}
	if name := strings.ToLower(turn.Requester); !slices.Contains(b.Session.Requesters, name) {
		b.Session.Requesters = append(b.Session.Requesters, name)
	}
	return turn
}

// RequestClaims is what the signature of a turn's request must cover.
func RequestClaims(tenant string, s *store.Session, turn *store.Turn) approval.RequestClaims {
	claims := approval.RequestClaims{Tenant: tenant, Incarnation: s.Incarnation, Request: turn.ID, Content: turn.Content, For: turn.For}
	if turn.Undo != nil {
		claims.Content = jsonx.Digest(turn.Undo)
	}
	return claims
}

// appendResults gives each call of the head's message its result, in call order.
func (b *Book) appendResults() {
	head := b.Tx.Entry(b.Session, b.Session.Head)
	if head == nil {
		return
	}
	for _, call := range head.Message.Calls() {
		c := b.Call(call.Key)
		content := c.Result
		if content == "" {
			content = b.Tx.PutBlob(b.Session, Result(b.Tx, b.Session, c).Message())
		}
		b.commitChanges(c)
		b.Tx.Append(b.Session, content)
	}
}

// appendNotices tells the model of the writes that its transcript misses or
// gets wrong.
func (b *Book) appendNotices(notable []*store.Call) {
	for _, c := range notable {
		if !c.Untold {
			continue
		}
		lead := "An update on your earlier call"
		switch {
		case c.Undoes != "":
			lead = "To undo an earlier write, a person called"
		case c.Abandoned:
			lead = "This session was rewound, and its transcript no longer shows your earlier call"
		}
		notice := fmt.Sprintf("%s %s with %s. It stands as %s: %s", lead, c.Tool, text.Cut(string(c.Arguments), maxNote),
			c.Status, text.Cut(Result(b.Tx, b.Session, c).Text(), maxNote))
		b.commitChanges(c)
		b.appendNotice(notice)
		c.Untold, c.Notice = false, b.Session.Head
		b.Tx.PutCall(c)
	}
}

func (b *Book) appendNotice(notice string) {
	b.Tx.Append(b.Session, b.Tx.PutBlob(b.Session, message.New(message.Notice, notice)))
}

// End ends a turn that Begin or Resume returned, and gives the step's plan.
func (b *Book) End(turn *store.Turn, status wire.Status, reason string) *wire.Plan {
	b.retract(turn.ID)
	turn.Snapshot = b.Session.Head
	b.endTurn(turn, status, reason)
	return b.conclude(&wire.Plan{End: status, Text: text.Cut(reason, wire.MaxExcerpt)})
}

// Interrupt ends a turn early. Its step may have planned calls that the workflow
// never heard of.
func (b *Book) Interrupt(step Step, status wire.Status, reason string) (*wire.Plan, error) {
	stopped := fmt.Sprintf("The turn was %s before it ran.", status)
	turn, plan, err := b.Begin(step, stopped)
	if err != nil || plan != nil && plan.End != "" {
		return plan, err
	}
	for _, c := range b.Tx.NotableCalls() {
		b.stop(c, store.Cancelled, stopped)
	}
	b.appendResults()
	// Closing its interrupts has changed the turn.
	if current := b.Tx.Turn(turn.ID); current != nil {
		turn = current
	}
	return b.End(turn, status, reason), nil
}

func (b *Book) endTurn(turn *store.Turn, status wire.Status, reason string) {
	if turn.Status == wire.Running {
		b.tick(turn)
		b.Session.Spent = b.Session.Spent.Plus(turn.Spent)
	}
	turn.Status, turn.Error, turn.Retry, turn.EndedAt = status, text.Cut(reason, maxNote), nil, b.now
	b.Tx.PutTurn(turn)
	b.Tx.Emit(store.Event{Time: b.now, Kind: store.EventTurn, Turn: turn.ID, Status: string(status), Text: turn.Error})
}

// conclude completes a step's plan and keeps it for any repeat of the step.
func (b *Book) conclude(plan *wire.Plan) *wire.Plan {
	plan.Head, plan.Unresolved = b.Session.Head, b.unresolved(plan.Calls)
	b.Session.Plan = plan
	b.Tx.PutSession(b.Session)
	return plan
}

func (b *Book) unresolved(except []*wire.Call) (calls []*wire.Call) {
	for _, c := range b.Tx.NotableCalls() {
		if c.Status == message.Unknown && !slices.ContainsFunc(except, func(e *wire.Call) bool { return e.Key == c.Key }) {
			calls = append(calls, b.describe(c))
		}
	}
	return calls
}

// Retry notes that a turn's model call failed and when it will be made again.
func (b *Book) Retry(turn *store.Turn, retry store.Retry) {
	b.retract(turn.ID)
	b.Tx.PutSession(b.Session)
	retry.Cause = text.Cut(retry.Cause, maxNote)
	turn.Retry = &retry
	b.Tx.PutTurn(turn)
	b.Tx.Emit(store.Event{Time: b.now, Kind: store.EventRetry, Turn: turn.ID,
		Text: fmt.Sprintf("%s (attempt %d; next try in %s)", retry.Cause, retry.Attempt, retry.NextAt.Sub(b.now).Round(100*time.Millisecond))})
}
