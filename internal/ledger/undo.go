package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// PlanUndo is the step of an undo turn. It plans one ordinary write, to undo the
// latest selected write that still stands, and ends the turn when none is left
// or when an undo did not take effect: what came earlier may depend on it.
func (b *Book) PlanUndo(turn *store.Turn, step Step) *wire.Plan {
	if turn.Undo == nil {
		return b.End(turn, wire.Failed, "the turn is not an undo")
	}
	calls := b.Tx.Calls()
	standing, undone, err := undoable(calls, turn)
	if err != nil {
		return b.End(turn, wire.Failed, err.Error())
	}
	if len(standing) == 0 {
		if undone == 0 {
			return b.End(turn, wire.Failed, "there is nothing to undo: no such write took effect, or it is undone already")
		}
		turn.Answer = b.Tx.PutBlob(b.Session, message.New(message.Notice, fmt.Sprintf("Writes undone: %d.", undone)))
		return b.End(turn, wire.Done, "")
	}

	// Nothing starts unless everything can be undone.
	var next *store.Call
	var problems []string
	for _, original := range standing {
		if next, err = b.compensation(original); err != nil {
			problems = append(problems, fmt.Sprintf("%s (%s) %v", original.Tool, original.Key, err))
		}
	}
	if len(problems) > 0 {
		return b.End(turn, wire.Failed, "cannot undo: "+strings.Join(problems, "; "))
	}
	next.Turn, next.Step, next.Key = turn.ID, step.Number, key(b.Session.Incarnation, turn.ID, next.Undoes)
	plan := &wire.Plan{Calls: b.enter(turn, []*store.Call{next})}
	b.Tx.PutTurn(turn)
	return b.conclude(plan)
}

// undoable returns the selected writes that still stand, oldest first, and how
// many this turn has undone.
func undoable(calls []*store.Call, turn *store.Turn) (standing []*store.Call, undone int, err error) {
	undos := map[string]message.Status{}
	for _, c := range calls {
		switch {
		case c.Undoes == "":
		case c.Turn == turn.ID && c.Status != message.Done:
			return nil, 0, fmt.Errorf("stopped after undoing %d, because %s is %s: %s", undone, c.Tool, c.Status, c.Note)
		case c.Status == message.Done || c.Status == message.Unknown:
			if undos[c.Undoes] = c.Status; c.Turn == turn.ID {
				undone++
			}
		}
	}
	for _, c := range calls {
		selected := c.Effect.Writes() && (c.Key == turn.Undo.Call || c.Turn == turn.Undo.Turn)
		switch {
		case !selected:
		case slices.Contains([]message.Status{c.Status, undos[c.Key]}, message.Unknown):
			return nil, 0, fmt.Errorf("the outcome of %s (%s), or of its undo, is unknown; resolve that first", c.Tool, c.Key)
		case c.Status == message.Done && undos[c.Key] == "":
			standing = append(standing, c)
		}
	}
	return standing, undone, nil
}

func (b *Book) compensation(original *store.Call) (c *store.Call, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("has an undo that panics: %v", p)
		}
	}()
	tool := b.Agent.Tool(original.Tool)
	if tool == nil || tool.Undo == nil {
		return nil, fmt.Errorf("declares no undo")
	}
	undo := b.Agent.Tool(tool.Undo.Tool)
	arguments, buildErr := tool.Undo.Arguments(b.ToolCall(original), Result(b.Tx, b.Session, original).Output)
	arguments, err = undo.Admit(arguments)
	if err := cmp.Or(buildErr, err); err != nil {
		return nil, fmt.Errorf("gives no valid arguments for %s: %w", undo.Name, err)
	}
	return &store.Call{
		Undoes: original.Key, Tool: undo.Name, Effect: undo.Effect, Limits: undo.Limits, Arguments: arguments, Status: message.Pending,
	}, nil
}

// ToolCall is the call as its tool sees it.
func (b *Book) ToolCall(c *store.Call) tools.Call {
	call := tools.Call{Key: c.Key, Arguments: c.Arguments, Answers: c.Answers, Memo: c.Memo, Tenant: b.tenant, Session: b.Session.ID, Turn: c.Turn}
	if turn := b.Tx.Turn(c.Turn); turn != nil {
		call.Requester = turn.Requester
	}
	return call
}
