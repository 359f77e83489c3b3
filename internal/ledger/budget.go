package ledger

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/store"
)

// tick brings a running turn's time up to now.
func (b *Book) tick(turn *store.Turn) {
	if turn.Waits <= 0 && b.now.After(turn.Clock) {
		turn.Spent.Seconds += b.now.Sub(turn.Clock).Seconds()
	}
	turn.Clock = b.now
}

// Allowance says why the turn may not call its model again or, if it may, for how long.
func (b *Book) Allowance(turn *store.Turn) (timeout time.Duration, exhausted string) {
	b.tick(turn)
	timeout = b.Agent.ModelTimeout
	for _, limit := range []struct {
		whose, advice string
		budget        catalog.Budget
		spent         store.Spent
	}{
		{"session", "start a new session or raise the limit", b.Agent.PerSession, b.Session.Spent.Plus(turn.Spent)},
		{"turn", "send another message to go on", b.Agent.PerTurn, turn.Spent},
	} {
		budget, spent, reached := limit.budget, limit.spent, ""
		left := budget.Time - time.Duration(spent.Seconds*float64(time.Second))
		switch {
		case budget.Steps > 0 && spent.Steps >= budget.Steps:
			reached = fmt.Sprintf("%d steps", budget.Steps)
		case budget.Tokens > 0 && spent.Input+spent.Output >= budget.Tokens:
			reached = fmt.Sprintf("%d tokens", budget.Tokens)
		case budget.Time > 0 && left <= 0:
			reached = text.Duration(budget.Time)
		case budget.Time > 0:
			timeout = min(timeout, left)
		}
		if reached != "" {
			return 0, fmt.Sprintf("the %s reached its limit of %s; %s", limit.whose, reached, limit.advice)
		}
	}
	return timeout, ""
}
