// Package approval says who may decide about a call, and signs and checks their
// decisions. It does no I/O and reads no clock.
package approval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/expr"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/text"
)

// Defaults of the two clocks.
const (
	DefaultExpires  = 7 * 24 * time.Hour
	DefaultValidFor = 24 * time.Hour
)

// NoExpiry is the Policy.Expires that makes a request wait for as long as it takes.
const NoExpiry time.Duration = -1

// Policy is a tool's approval rule.
type Policy struct {
	// When selects the calls that need approval. Zero means every call if the
	// tool is irreversible or any other field is set, and otherwise none.
	When Condition
	// Approvers names people, and groups as "group:finance". They also answer
	// the tool's questions and resolve its unknown outcomes. Empty means the
	// agent's approvers.
	Approvers []string
	// Quorum is how many different approvers must approve. Zero means one.
	Quorum int
	// ExcludeRequester bars everyone who has sent the session a message from
	// approving. If one of its messages is unsigned, nobody can approve.
	ExcludeRequester bool
	// Tiers replace Approvers and Quorum for the calls that they match, and
	// gate those calls whatever When says. Every matching tier must be met.
	Tiers []Tier
	// Expires is how long a request waits. Zero means DefaultExpires.
	Expires time.Duration
	// ValidFor is how soon after an approval was signed the call must start.
	// Zero means DefaultValidFor.
	ValidFor time.Duration
}

// Tier asks for other approvers, or more of them, for some calls.
type Tier struct {
	When Condition
	// Approvers is as in Policy. Empty means the policy's approvers.
	Approvers []string
	// Quorum is as in Policy. Zero means the policy's quorum.
	Quorum int
}

// Condition is a test of a call's arguments.
type Condition struct {
	text string
	test func(json.RawMessage) (bool, error)
	err  error
}

// Always matches every call.
func Always() Condition {
	return Condition{text: "always", test: func(json.RawMessage) (bool, error) { return true, nil }}
}

// Never matches no call.
func Never() Condition {
	return Condition{text: "never", test: func(json.RawMessage) (bool, error) { return false, nil }}
}

// Expr matches the calls for which a CEL expression over args is true, such as
// "args.cents > 2000".
func Expr(cel string) Condition {
	compiled, err := expr.CompileTest(cel, "args")
	return Condition{text: cel, err: err, test: func(args json.RawMessage) (bool, error) {
		return compiled.Test(expr.Vars{"args": args})
	}}
}

// Func matches the calls for which test returns true. The description is what
// approvers read. The test runs several times for one call, inside a store
// transaction, so it must be quick and depend on its argument alone.
func Func[In any](description string, test func(In) bool) Condition {
	return Condition{text: description, test: func(args json.RawMessage) (bool, error) {
		var in In
		if err := json.Unmarshal(args, &in); err != nil {
			return false, err
		}
		return test(in), nil
	}}
}

func (c Condition) String() string { return c.text }

func (c Condition) matches(args json.RawMessage) (matches bool, err error) {
	defer func() {
		if p := recover(); p != nil {
			matches, err = false, fmt.Errorf("panic: %v", p)
		}
	}()
	return c.test(args)
}

// WithDefaults fills every zero field, given whether the tool is irreversible
// and who the agent's approvers are. The other methods need such a policy.
func (p Policy) WithDefaults(irreversible bool, approvers []string) Policy {
	if p.When.test == nil {
		unset := reflect.ValueOf(p).IsZero()
		if p.When = Always(); unset && !irreversible {
			p.When = Never()
		}
	}
	if len(p.Approvers) == 0 {
		p.Approvers = approvers
	}
	p.Quorum = cmp.Or(p.Quorum, 1)
	p.Expires = cmp.Or(p.Expires, DefaultExpires)
	p.ValidFor = cmp.Or(p.ValidFor, DefaultValidFor)
	p.Tiers = slices.Clone(p.Tiers)
	for i := range p.Tiers {
		tier := &p.Tiers[i]
		tier.Quorum = cmp.Or(tier.Quorum, p.Quorum)
		if len(tier.Approvers) == 0 {
			tier.Approvers = p.Approvers
		}
	}
	return p
}

// Check reports the first mistake in the policy.
func (p Policy) Check() error {
	switch {
	case p.Expires < 0 && p.Expires != NoExpiry:
		return field.Errorf("expires", "must be positive")
	case p.ValidFor < 0:
		return field.Errorf("valid_for", "must be positive")
	}
	if err := (Tier{p.When, p.Approvers, p.Quorum}).check(); err != nil {
		return err
	}
	for i, tier := range p.Tiers {
		if err := tier.check(); err != nil {
			return field.In(err, "tiers", i)
		}
	}
	return nil
}

func (t Tier) check() error {
	if t.When.test == nil {
		return field.Errorf("when", `is missing; say which calls the tier is for, such as "args.cents > 100000"`)
	}
	if t.When.err != nil {
		return field.In(t.When.err, "when")
	}
	if err := CheckApprovers(t.Approvers); err != nil {
		return err
	}
	people := map[string]bool{}
	for _, approver := range t.Approvers {
		people[strings.ToLower(approver)] = true
	}
	switch {
	case t.Quorum < 1:
		return field.Errorf("quorum", "must be at least 1")
	case len(people) > 0 && t.Quorum > len(people) && !slices.ContainsFunc(t.Approvers, isGroup):
		return field.Errorf("quorum", "is %d, but only %s may approve; add approvers or a group", t.Quorum, strings.Join(t.Approvers, ", "))
	}
	return nil
}

// CheckApprovers reports a malformed entry in a list of approvers.
func CheckApprovers(approvers []string) error {
	for i, approver := range approvers {
		if err := CheckName(strings.TrimPrefix(approver, groupPrefix)); err != nil {
			return field.In(err, "approvers", i)
		}
	}
	return nil
}

// NeedsIdentity reports whether the policy must tell one person from another.
func (p Policy) NeedsIdentity() bool {
	return p.ExcludeRequester || p.Quorum > 1 || slices.ContainsFunc(p.Tiers, func(t Tier) bool { return t.Quorum > 1 })
}

// Base is the requirement for a call that no tier matches.
func (p Policy) Base() Requirement { return Requirement{Approvers: p.Approvers, Quorum: p.Quorum} }

// Requirements returns what a call with these validated arguments needs: nothing
// if it may run unasked. A condition that cannot be evaluated fails closed. It
// counts as matching, and because it might not have, Base applies as well.
func (p Policy) Requirements(args json.RawMessage) []Requirement {
	var needs []Requirement
	var failure error
	for _, tier := range p.Tiers {
		matches, err := tier.When.matches(args)
		if matches || err != nil {
			needs = append(needs, Requirement{Approvers: tier.Approvers, Quorum: tier.Quorum, Why: why(tier.When, err)})
		}
		failure = errors.Join(failure, err)
	}
	if len(needs) > 0 && failure == nil {
		return needs
	}
	if matches, err := p.When.matches(args); matches || err != nil || failure != nil {
		base := p.Base()
		if matches || err != nil {
			base.Why = why(p.When, err)
		}
		needs = append(needs, base)
	}
	return needs
}

func why(when Condition, err error) string {
	if err != nil {
		return fmt.Sprintf("%s could not be evaluated: %s", when, text.Cut(err.Error(), 200))
	}
	if when.text == Always().text {
		return ""
	}
	return when.text
}
