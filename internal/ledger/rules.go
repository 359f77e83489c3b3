package ledger

import (
	"slices"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// key derives a name from a session's incarnation and a position in it. It
// holds no run ID, so it survives continue-as-new and a reset.
func key(incarnation string, position ...any) string {
	return jsonx.Digest(append([]any{incarnation}, position...))[:32]
}

// mayHaveApplied reports whether an attempt leaves any doubt.
func mayHaveApplied(a store.Attempt) bool {
	switch a.Outcome {
	case store.Outcome(tools.Refused), store.Outcome(tools.Throttled), store.Outcome(tools.Unsent), store.AskedUntouched:
		return false
	}
	return !a.Cleared
}

// doubtful reports whether any attempt at an unsettled call may have applied.
// A later refusal does not undo that doubt.
func doubtful(c *store.Call) bool { return slices.ContainsFunc(c.Attempts, mayHaveApplied) }

// maySend reports whether a call whose latest attempt did not succeed may have
// another. This is the rule that keeps an irreversible write to one effect.
func maySend(c *store.Call) bool {
	if c.Stopped || doubtful(c) && (c.Effect != tools.Idempotent || c.Interrupt != "") {
		return false
	}
	if len(c.Attempts) < c.Resent {
		return true
	}
	switch last := c.Attempts[len(c.Attempts)-1]; last.Outcome {
	case store.AskedUntouched, store.AskedTouched:
		return true
	case store.Outcome(tools.Refused):
		if !doubtful(c) {
			return false
		}
	case store.Outcome(tools.Throttled):
		if c.Effect != tools.Idempotent {
			return false
		}
	}
	return len(c.Attempts)-len(c.Answers) < c.Limits.WithDefaults().MaxAttempts
}

// quietSince returns the time after which no attempt at the call sent anything.
// There is none if an attempt has no recorded end: its worker may only be
// frozen, and send when it wakes.
func quietSince(c *store.Call) (since time.Time, quiet bool) {
	for _, a := range c.Attempts {
		if a.EndedAt.IsZero() {
			return time.Time{}, false
		}
		if a.EndedAt.After(since) {
			since = a.EndedAt
		}
	}
	return since, true
}

// mayResend reports whether "not applied", from a lookup that began at the given
// time, permits one more attempt without asking a person.
func mayResend(c *store.Call, settle time.Duration, lookedAt time.Time) bool {
	since, quiet := quietSince(c)
	return quiet && settle > 0 && !lookedAt.Before(since.Add(settle)) &&
		c.Resent == 0 && c.Interrupt == "" && !c.Stopped
}

// stages numbers the calls of one response so that neighbouring reads share a
// stage and each write has its own.
func stages(calls []*store.Call) {
	stage, open := 0, false
	for _, c := range calls {
		if c.Status.Settled() {
			continue
		}
		if !open || c.Effect.Writes() {
			stage++
		}
		c.Stage, open = stage, !c.Effect.Writes()
	}
}

// mightRepeat reports whether a new call could repeat an earlier write.
func mightRepeat(c, earlier *store.Call, businessKey []string) bool {
	suspect := earlier.Status == message.Unknown || earlier.Abandoned && earlier.Status == message.Done
	return suspect && earlier.Effect.Writes() && earlier.Tool == c.Tool && earlier.Key != c.Key &&
		!differ(c.Arguments, earlier.Arguments, businessKey)
}
