package ledger

import (
	"cmp"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// The values of store.Call.SettledBy.
const (
	byReconciler = "reconciler"
	byPerson     = "person"
)

// A reconciler has its settle time, or else defaultPatience, and at least
// minLookups tries to find the truth before a person is asked.
const (
	defaultPatience = 5 * time.Second
	minLookups      = 3
)

// Review takes up a call whose RunTool activity was lost or left it unknown. It
// returns the reconciler to ask, or nil if there is nothing to look up.
func (b *Book) Review(c *store.Call, failure string) *tools.Reconciler {
	if !c.Effect.Writes() && failure != "" && Runnable(c) {
		b.fail(c, message.Failed, failure)
	}
	b.Collect(c)
	b.GiveUp(c)
	if c.Status != message.Unknown || c.Child != "" {
		return nil
	}
	if tool := b.Agent.Tool(c.Tool); tool != nil && tool.Reconciler != nil {
		return tool.Reconciler
	}
	b.askOutcome(c)
	return nil
}

// Lookup is one run of a reconciler.
type Lookup struct {
	// Attempts is how many attempts the call had when the lookup began.
	Attempts  int
	StartedAt time.Time
	Settle    time.Duration

	Verdict tools.Verdict
	// Reason is the refusal, or the error that kept the lookup from telling.
	Reason string
	Response
}

// Reconcile applies what a reconciler found.
func (b *Book) Reconcile(c *store.Call, l Lookup) {
	if c.Status != message.Unknown || len(c.Attempts) != l.Attempts {
		return
	}
	c.Lookups++
	c.Lookup = text.Cut(l.describe(), maxNote)
	last := c.Attempts[len(c.Attempts)-1]
	since := cmp.Or(last.EndedAt, last.StartedAt)
	patience := since.Add(cmp.Or(l.Settle, defaultPatience))

	switch {
	case l.Verdict == tools.VerdictApplied:
		c.SettledBy = byReconciler
		b.settle(c, message.Done, "", l.Response)
	case l.Verdict == tools.VerdictRefused:
		c.SettledBy = byReconciler
		b.fail(c, message.Failed, l.Reason)
	case l.Verdict == tools.VerdictNotApplied && mayResend(c, l.Settle, l.StartedAt):
		for i := range c.Attempts {
			c.Attempts[i].Cleared = true
		}
		c.Resent = len(c.Attempts) + 1
		b.reassess(c, "The reconciler found that it was not applied.", 0)
	case c.Interrupt != "":
		b.Tx.PutCall(c)
		b.refreshEvidence(c)
	case l.Verdict == tools.VerdictUnderway:
		c.DueAt = b.now.Add(min(max(b.now.Sub(since)/10, time.Second), time.Minute))
		b.Tx.PutCall(c)
	case l.StartedAt.Before(patience) || c.Lookups < minLookups && l.Verdict != tools.VerdictNotApplied:
		c.DueAt = b.now.Add(tools.Backoff(c.Lookups))
		if patience.After(b.now) && patience.Before(c.DueAt) {
			c.DueAt = patience
		}
		b.Tx.PutCall(c)
	default:
		b.askOutcome(c)
	}
}

func (l Lookup) describe() string {
	switch {
	case l.Verdict == tools.VerdictNotApplied:
		return "The reconciler finds no trace of it."
	case l.Verdict == tools.VerdictUnderway:
		return "The reconciler finds it still under way."
	case l.Reason != "":
		return fmt.Sprintf("The reconciler cannot tell: %s.", l.Reason)
	}
	return "The reconciler cannot tell."
}
