package tools

import (
	"cmp"
	"math/rand/v2"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// Effect is a tool's side-effect class. It is a promise about the tool and its
// downstream, and the runtime's retries are only as safe as that promise.
type Effect string

// The classes. There is no default.
const (
	// ReadOnly changes nothing, so it may run any number of times.
	ReadOnly Effect = "read_only"
	// Idempotent changes something, and its downstream applies each Call.Key
	// at most once, so it may be sent again under that key.
	Idempotent Effect = "idempotent"
	// Irreversible changes something each time that it is sent.
	Irreversible Effect = "irreversible"
)

// Writes reports whether the class changes anything.
func (e Effect) Writes() bool { return e != ReadOnly }

// Defaults of Limits.
const (
	DefaultTimeout  = 30 * time.Second
	DefaultAttempts = 5
)

// HeartbeatTimeout is how soon Temporal notices that a worker died in mid-call.
const HeartbeatTimeout = 6 * time.Second

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// bookkeeping is the time that an activity has, beyond its tool's own, to
	// claim an attempt and to record its end.
	bookkeeping = 15 * time.Second
)

// Limits adjusts a class's policy. It cannot weaken it.
type Limits struct {
	// Timeout bounds one attempt. Zero means DefaultTimeout.
	Timeout time.Duration `json:"timeout,omitempty"`
	// MaxAttempts bounds the attempts at one call. Zero means DefaultAttempts.
	// An irreversible tool has one, so it must leave this zero or one.
	MaxAttempts int `json:"max_attempts,omitempty"`
}

// WithDefaults fills the zero fields.
func (l Limits) WithDefaults() Limits {
	return Limits{cmp.Or(l.Timeout, DefaultTimeout), cmp.Or(l.MaxAttempts, DefaultAttempts)}
}

// Policy derives a tool's Temporal retry policy and timeouts from its class.
//
// One Temporal attempt is not at-most-once: an operator can unpause an activity,
// raise its attempt limit or reset its workflow. The ledger is what stops those
// from sending an irreversible write again.
func Policy(effect Effect, limits Limits) workflow.ActivityOptions {
	limits = limits.WithDefaults()
	retry := &temporal.RetryPolicy{
		InitialInterval:    firstBackoff,
		BackoffCoefficient: 2,
		MaximumInterval:    maxBackoff,
		MaximumAttempts:    int32(limits.MaxAttempts), //nolint:gosec // Spec.Check bounds it.
	}
	if effect != ReadOnly && effect != Idempotent {
		retry = &temporal.RetryPolicy{
			MaximumAttempts:        1,
			NonRetryableErrorTypes: []string{"TemporalTimeout:StartToClose", "TemporalTimeout:Heartbeat"},
		}
	}
	return workflow.ActivityOptions{
		StartToCloseTimeout: limits.Timeout + bookkeeping,
		HeartbeatTimeout:    HeartbeatTimeout,
		RetryPolicy:         retry,
		// A cancelled write may still take effect, so its end is worth waiting for.
		WaitForCancellation: effect.Writes(),
	}
}

// Backoff is the wait after the given failed attempt, counted from one: the
// interval of Policy, less up to half of it as jitter.
func Backoff(attempt int) time.Duration {
	interval := min(firstBackoff<<min(max(attempt-1, 0), 16), maxBackoff)
	return interval - rand.N(interval/2) //nolint:gosec // Jitter needs no secrecy.
}
