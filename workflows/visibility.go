package workflows

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/wire"
)

// What the Temporal UI shows as Markdown holds only the runtime's own words, IDs
// and checked tool names: never a message, an argument or a result.

// publish keeps the status attribute and the workflow's details up to date.
func (s *session) publish(ctx workflow.Context) {
	for {
		shown := s.show(ctx)
		_ = workflow.Await(ctx, func() bool { return !slices.Equal(shown, s.outline()) })
	}
}

// outline is the status and the open interrupts: all that the details depend on.
func (s *session) outline() []string {
	outline := []string{string(s.status())}
	for _, call := range s.open() {
		if waits(call) {
			outline = append(outline, call.Interrupt.ID)
		} else if call.Next == wire.NextDelegate {
			outline = append(outline, call.Key)
		}
	}
	return outline
}

func (s *session) show(ctx workflow.Context) (outline []string) {
	workflow.SetCurrentDetails(ctx, s.details())

	// The client sets the attribute if the namespace has it. To set one that is
	// not registered would block the workflow.
	key := temporal.NewSearchAttributeKeyKeyword(wire.AttributeStatus)
	if shown, ok := workflow.GetTypedSearchAttributes(ctx).GetKeyword(key); ok && s.status() != "" && shown != string(s.status()) {
		_ = workflow.UpsertTypedSearchAttributes(ctx, key.ValueSet(string(s.status())))
	}
	return s.outline()
}

// status is empty for an idle session whose last turn ended in an earlier run.
func (s *session) status() wire.Status {
	switch {
	case s.Turn != nil:
		if stage := frontier(s.Turn.Calls); len(stage) > 0 && !slices.ContainsFunc(stage, func(c *wire.Call) bool { return !waits(c) }) {
			return wire.Waiting
		}
		return wire.Running
	case len(s.Queue) > 0:
		return wire.Running
	case len(s.Unresolved) > 0:
		return wire.Waiting
	}
	return s.ended
}

func (s *session) details() string {
	var lines []string
	for _, call := range s.open() {
		if waits(call) {
			lines = append(lines, instructions(call))
		}
	}
	switch {
	case len(lines) > 0:
		return strings.Join(lines, "\n\n") + "\n\n`starter pending` shows the exact arguments. A decision is the signal `decision`, " +
			"signed: add `--print` to a command to get one that you can send from here."
	case slices.ContainsFunc(s.open(), func(c *wire.Call) bool { return c.Next == wire.NextDelegate }):
		return "A sub-agent is at work. Its child workflow says what it waits for."
	case s.status() == wire.Running:
		return "A turn is running."
	}
	return "Idle. `starter run --session ID MESSAGE` sends the next message."
}

func instructions(call *wire.Call) string {
	id, until := call.Interrupt.ID, ""
	if !call.Interrupt.ExpiresAt.IsZero() {
		until = ", until " + call.Interrupt.ExpiresAt.UTC().Format(time.DateTime) + " UTC"
	}
	switch call.Interrupt.Kind {
	case approval.KindApproval:
		return fmt.Sprintf("**Waiting for approval** of %s%s: `starter approve %s` or `starter deny %[3]s`", label(call), until, id)
	case approval.KindQuestion:
		return fmt.Sprintf("**Waiting for an answer** to %s%s: `starter restart %s JSON` or `starter respond %[3]s JSON`", label(call), until, id)
	}
	return fmt.Sprintf("**The outcome of %s is unknown.** Find out, then `starter resolve %s --applied` or `starter resolve %[2]s --not-applied`", label(call), id)
}

func label(call *wire.Call) string { return fmt.Sprintf("`%s` (%s)", call.Tool, call.Effect) }
