package activities

import (
	"context"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// planUndo takes one step of an undo turn.
func (a *Activities) planUndo(ctx context.Context, in wire.Step) (plan *wire.Plan, err error) {
	step := stepOf(ctx, in)
	err = a.update(ctx, in.Session, func(b *ledger.Book) (err error) {
		var turn *store.Turn
		if turn, plan, err = b.Begin(step, superseded); err == nil && plan == nil {
			plan = b.PlanUndo(turn, step)
		}
		return err
	})
	return plan, err
}

// endTurn ends a turn that was cancelled or whose step failed, and leaves every
// call in the transcript with its result.
func (a *Activities) endTurn(ctx context.Context, in wire.Ending) (plan *wire.Plan, err error) {
	err = a.update(ctx, in.Session, func(b *ledger.Book) (err error) {
		plan, err = b.Interrupt(stepOf(ctx, in.Step), in.Status, in.Reason)
		return err
	})
	return plan, err
}

func (a *Activities) closeSession(ctx context.Context, in wire.Closing) (plan *wire.Plan, err error) {
	err = a.update(ctx, in.Session, func(b *ledger.Book) error {
		plan = b.Close()
		return nil
	})
	return plan, err
}
