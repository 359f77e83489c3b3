package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// SeenLate reports whether a decision was first seen after the deadline of the
// open interrupt that it answers. It may still have reached history in time.
func (b *Book) SeenLate(d wire.Received) bool {
	i := b.Tx.Interrupt(d.Interrupt)
	return i != nil && i.Open() && b.late(i, d.Seen)
}

func (b *Book) late(i *store.Interrupt, at time.Time) bool {
	deadline := b.deadline(i)
	return !deadline.IsZero() && at.After(deadline)
}

// Judge accepts or refuses a decision that reached history at the given time,
// and leaves a receipt. The workflow drives the calls in driven.
func (b *Book) Judge(d approval.Decision, arrived time.Time, driven map[string]int) {
	receipt := &store.Receipt{ID: d.ID(), Session: b.Session.ID, Decision: d, JudgedAt: b.now}
	// A verdict is final, except that a bare decision, with no time to tell one
	// sending from the next, may be sent again after it was refused.
	if earlier := b.Tx.Receipt(receipt.ID); earlier != nil && (earlier.Accepted || !d.Time.IsZero()) {
		return
	}
	if err := b.decide(receipt, arrived, driven); err != nil {
		receipt.Reason = text.Cut(err.Error(), maxNote)
		if receipt.By == "" {
			// Anyone can send a signal, and must not fill the store with it.
			receipt.Decision = approval.Decision{Interrupt: text.Head(d.Interrupt, 64), Action: approval.Action(text.Head(string(d.Action), 16))}
		}
	}
	b.Tx.PutReceipt(receipt)
}

func (b *Book) decide(receipt *store.Receipt, arrived time.Time, driven map[string]int) error {
	d := receipt.Decision
	i := b.Tx.Interrupt(d.Interrupt)
	if i == nil || i.Session != b.Session.ID {
		return errors.New("this session has no such interrupt")
	}
	person, via, err := b.signer(d, i)
	if err != nil {
		return err
	}
	receipt.By, receipt.Via = person.Name, via
	c := b.Call(i.Key)
	if i.Open() && (b.late(i, arrived) || b.late(i, d.Time)) {
		// A signer's fast clock refuses its own decision, and expires nothing.
		b.Expire(c, arrived)
		return errors.New("the interrupt has expired")
	}
	if !i.Open() {
		AnswerClosed(b.Tx, i, receipt)
		return nil
	}
	if _, ok := driven[c.Key]; !ok && i.Kind != approval.KindUnknownOutcome {
		return errors.New("the session's workflow was reset and no longer waits for this")
	}
	if err := CheckAction(i, d); err != nil {
		return err
	}
	s := b.standing(c, Preview{})
	if base := b.Agent.Policy(c.Tool).Base(); i.Kind != approval.KindApproval {
		s.needs = append(s.needs, base)
	}
	if !s.admits(person) {
		return notAnApprover(person, s.needs)
	}

	apply, err := b.consequence(c, i, receipt, person, arrived)
	if err != nil {
		return err
	}
	receipt.Accepted = true
	i.Decisions = append(i.Decisions, receipt.ID)
	b.Tx.PutInterrupt(i)
	apply()
	return nil
}

// CheckAction reports whether the decision's form fits the interrupt.
func CheckAction(i *store.Interrupt, d approval.Decision) error {
	switch {
	case !i.Kind.Takes(d.Action):
		return fmt.Errorf("%q does not answer this %s, which takes %v", text.Head(string(d.Action), 32), i.Kind, i.Kind.Actions())
	case len(d.Payload)+len(d.Reason) > wire.MaxDecision:
		return fmt.Errorf("a decision may hold at most %d KiB", wire.MaxDecision>>10)
	case d.Payload == nil && d.Action == approval.ActionRespond:
		return errors.New("respond needs the tool's output")
	case d.Payload == nil:
		return nil
	}
	if _, err := jsonx.Strict(d.Payload); err != nil {
		return fmt.Errorf("the JSON is not valid: %w", err)
	}
	return nil
}

func notAnApprover(person approval.Person, needs []approval.Requirement) error {
	var approvers []string
	for _, need := range needs {
		approvers = append(approvers, need.Approvers...)
	}
	if slices.Sort(approvers); len(approvers) == 0 {
		return errors.New("the agent names no approvers; add some and restart its workers")
	}
	return fmt.Errorf("%s is not an approver of this; ask %s", person.Name, strings.Join(slices.Compact(approvers), " or "))
}

// AnswerClosed completes the receipt for a decision about a closed interrupt. It
// is accepted as a repeat if its signer's same decision stands.
func AnswerClosed(tx *store.Tx, i *store.Interrupt, receipt *store.Receipt) {
	var deciders []string
	for _, id := range i.Decisions {
		earlier := tx.Receipt(id)
		if earlier == nil {
			continue
		}
		was, is := earlier.Decision, receipt.Decision
		stands := i.Resolution == store.Approved || id == i.Decisions[len(i.Decisions)-1] && decided(i.Resolution)
		if stands && earlier.By != "" && !slices.Contains(deciders, earlier.By) {
			deciders = append(deciders, earlier.By)
		}
		if stands && earlier.By == receipt.By && was.Action == is.Action && jsonx.Digest(was.Payload) == jsonx.Digest(is.Payload) {
			receipt.Accepted, receipt.Repeat = true, true
		}
	}
	receipt.Reason = "already " + strings.ReplaceAll(string(i.Resolution), "_", " ")
	if i.Resolution == store.Overtaken {
		receipt.Reason = "already settled by the call's own result"
	}
	if len(deciders) > 0 {
		receipt.Reason += " by " + strings.Join(deciders, " and ")
	}
}

func decided(r store.Resolution) bool {
	return r != store.Expired && r != store.Cancelled && r != store.Overtaken
}

// consequence checks what is particular to the decision's action, and returns
// the change that accepting it makes. Until then it has changed nothing.
func (b *Book) consequence(c *store.Call, i *store.Interrupt, receipt *store.Receipt, person approval.Person, arrived time.Time) (func(), error) {
	d, by := receipt.Decision, describe(person)
	if d.Payload != nil {
		d.Payload = jsonx.OrText(d.Payload)
	}
	settle := func(resolution store.Resolution, status message.Status, note string) func() {
		return func() {
			b.closeInterrupt(c, resolution, person.Name)
			c.SettledBy = byPerson
			b.settle(c, status, join(note, text.Cut(d.Reason, maxNote)), Response{Output: d.Payload})
		}
	}

	switch d.Action {
	case approval.ActionApprove:
		return b.approve(c, i, receipt, store.Vote{Decision: receipt.Decision, ReceivedAt: arrived})
	case approval.ActionDeny:
		why := fmt.Sprintf("Denied by %s, who gave no reason.", by)
		if d.Reason != "" {
			why = fmt.Sprintf("Denied by %s: %s", by, d.Reason)
		}
		return func() { b.refuse(c, store.Denied, person.Name, why) }, nil
	case approval.ActionRestart:
		return func() { b.restart(c, d.Payload, person.Name) }, checkAnswer(i.Question.Schema, d.Payload)
	case approval.ActionRespond:
		return settle(store.Responded, message.Done, fmt.Sprintf("The tool asked a question, and %s supplied this output.", by)), b.checkOutput(c, d.Payload)
	case approval.ActionApplied:
		return settle(store.ResolvedApplied, message.Done, fmt.Sprintf("Its answer was lost, and %s confirmed that it took effect.", by)), b.checkOutput(c, d.Payload)
	default:
		d.Payload = nil
		return settle(store.ResolvedNotApplied, message.Failed, fmt.Sprintf("Its answer was lost, and %s confirmed that it did not take effect.", by)), nil
	}
}

func (b *Book) approve(c *store.Call, i *store.Interrupt, receipt *store.Receipt, vote store.Vote) (func(), error) {
	next := *c
	edited := !Covers(vote.Decision, i, c.Arguments)
	if edited {
		tool := b.Agent.Tool(c.Tool)
		if tool == nil || len(c.Attempts) > 0 {
			return nil, errors.New("the arguments can no longer be edited; approve or deny them as they are")
		}
		arguments, err := tool.Admit(vote.Decision.Payload)
		if err != nil {
			return nil, fmt.Errorf("the edited arguments are not valid: %w", err)
		}
		if next.Arguments, next.Votes = arguments, nil; c.Proposed == nil {
			next.Proposed = c.Arguments
		}
	}
	if _, err := b.checkVote(&next, vote, Preview{}); err != nil {
		return nil, err
	}
	next.Votes = append(slices.Clip(next.Votes), vote)
	s := b.standing(&next, Preview{})
	if hold := s.unresolved(); hold != nil {
		return nil, fmt.Errorf("an earlier call of %s has an unknown outcome; resolve %s first, or deny this one", c.Tool, hold.Interrupt)
	}
	var missing []string
	for _, need := range s.missing() {
		missing = append(missing, need.String())
	}
	if len(missing) > 0 {
		receipt.Reason = "it still needs " + strings.Join(missing, " and ")
	}

	return func() {
		*c = next
		switch {
		case edited:
			// Other approvers must see the new arguments under a new ID, and the
			// preview must be taken for them. Ask does both.
			b.closeInterrupt(c, store.Edited, receipt.By)
		case len(s.votes) == 0:
			// A write has come to light that this interrupt did not warn of.
			b.closeInterrupt(c, store.Cancelled, "")
		default:
			s.show(i)
			b.Tx.PutInterrupt(i)
			if s.met() {
				c.Unapproved = false
				b.closeInterrupt(c, store.Approved, strings.Join(i.Votes, " and "))
			}
		}
		b.Tx.PutCall(c)
	}, nil
}

func (b *Book) restart(c *store.Call, answer json.RawMessage, by string) {
	b.closeInterrupt(c, store.Restarted, by)
	c.Answers = append(c.Answers, orNull(answer))
	if !c.Effect.Writes() {
		b.Tx.PutCall(c)
		return
	}
	why := ""
	if !maySend(c) {
		why = "It touched the outside before it asked its question."
	}
	b.reassess(c, why, 0)
}

func (b *Book) checkOutput(c *store.Call, output json.RawMessage) error {
	if tool := b.Agent.Tool(c.Tool); tool != nil && output != nil {
		if err := tool.CheckOutput(output); err != nil {
			return fmt.Errorf("the output does not fit the tool's schema: %w", err)
		}
	}
	return nil
}

func checkAnswer(raw, answer json.RawMessage) error {
	compiled, compileErr := schema.Compile(raw)
	_, err := compiled.Admit(orNull(answer))
	if err := cmp.Or(compileErr, err); err != nil {
		return fmt.Errorf("the answer does not fit the question's schema: %w", err)
	}
	return nil
}

func orNull(raw json.RawMessage) json.RawMessage {
	if raw == nil {
		return json.RawMessage("null")
	}
	return raw
}
