package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/internal/wire"
)

// makeCalls drives the calls of a step, stage by stage: reads side by side, and
// each write alone. It stops early for a cancel or a full history.
func (s *session) makeCalls(ctx workflow.Context, turn *wire.Turn) {
	for !turn.Request.Cancelled && !full(ctx) {
		stage := frontier(turn.Calls)
		if len(stage) == 0 {
			return
		}
		// All approvals of a step are asked for at once, so people see the whole.
		if slices.ContainsFunc(stage, needsAsking) {
			s.ask(ctx, turn.Calls)
		}
		group := workflow.NewWaitGroup(ctx)
		for _, call := range stage {
			group.Go(ctx, func(ctx workflow.Context) { s.drive(ctx, call) })
		}
		group.Wait(ctx)
	}
}

// frontier returns the unsettled calls of the first stage that has any.
func frontier(calls []*wire.Call) (stage []*wire.Call) {
	for _, call := range calls {
		if call.Next != "" && (len(stage) == 0 || call.Stage == stage[0].Stage) {
			stage = append(stage, call)
		}
	}
	return stage
}

func needsAsking(call *wire.Call) bool { return call.Next == wire.NextAsk }

func revisions(calls []*wire.Call) map[string]int {
	known := make(map[string]int, len(calls))
	for _, call := range calls {
		known[call.Key] = call.Revision
	}
	return known
}

// drive does what the ledger says is next for a call, until the call is settled.
func (s *session) drive(ctx workflow.Context, call *wire.Call) {
	for call.Next != "" && ctx.Err() == nil && !full(ctx) {
		if call.Next == wire.NextDelegate {
			s.delegate(ctx, call)
			continue
		}
		if !s.due(ctx, call) {
			continue
		}
		switch call.Next {
		case wire.NextAsk:
			s.ask(ctx, []*wire.Call{call})
		case wire.NextRun:
			s.runTool(ctx, call)
		default:
			s.reconcile(ctx, call, "")
		}
	}
}

// due waits until the call's next activity is due. It returns false if something
// else ended the wait, such as a decision.
func (s *session) due(ctx workflow.Context, call *wire.Call) bool {
	revision := call.Revision
	moved := func() bool { return call.Revision != revision || full(ctx) }
	switch {
	case call.After > 0:
		summary := "Back off: " + call.Tool
		if call.Next != wire.NextRun {
			summary = "Look again for the outcome of " + call.Tool
		}
		return !sleep(ctx, call.After, summary, moved)
	case call.Next == wire.NextWait:
		s.await(ctx, moved)
		return false
	}
	return true
}

// take records the progress from an activity that began when the call was at the
// given revision, unless another activity has brought a later one meanwhile.
func (s *session) take(call *wire.Call, began int, p wire.Progress) {
	s.Session.Seen = max(s.Session.Seen, p.Seen)
	if call.Revision == began || p.Revision >= call.Revision {
		p.Input, p.Result = "", ""
		call.Progress = p
	}
}

// track adds to the unknown writes that no turn waits for, and sees that each
// is driven until a reconciler, a late result or a person settles it.
func (s *session) track(ctx workflow.Context, unresolved []*wire.Call) {
	for _, call := range unresolved {
		if call != nil && !slices.ContainsFunc(s.Unresolved, func(c *wire.Call) bool { return c.Key == call.Key }) {
			s.Unresolved = append(s.Unresolved, call)
		}
	}
	for _, call := range s.Unresolved {
		if s.driving[call.Key] {
			continue
		}
		s.driving[call.Key] = true
		workflow.Go(ctx, func(ctx workflow.Context) {
			s.drive(ctx, call)
			delete(s.driving, call.Key)
			s.Unresolved = slices.DeleteFunc(slices.Clone(s.Unresolved), func(c *wire.Call) bool { return c.Next == "" })
		})
	}
}

// open lists every call that is not settled.
func (s *session) open() []*wire.Call {
	calls := slices.Clone(s.Unresolved)
	if s.Turn != nil {
		calls = append(calls, s.Turn.Calls...)
	}
	return slices.DeleteFunc(calls, func(c *wire.Call) bool { return c.Next == "" })
}
