package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
)

const (
	// maxCalls is how many calls of one response are run.
	maxCalls = 256
	// maxMisses is how often a model may mend an answer that does not fit its schema.
	maxMisses = 2
)

// Proposal is a model's reply with its calls validated and keyed.
type Proposal struct {
	reply   models.Reply
	message message.Message
	calls   []*store.Call
}

// Propose validates a reply. It needs no transaction.
func Propose(agent *catalog.Agent, s *store.Session, step wire.Step, reply models.Reply) Proposal {
	p := Proposal{reply: reply, message: message.Message{Role: message.Assistant}}
	for _, part := range reply.Parts {
		if part.Call != nil {
			call := *part.Call
			c := propose(agent, call, reply.Finish, len(p.calls))
			c.Turn, c.Step = step.Request.ID, step.Number
			c.Key = key(s.Incarnation+s.Salt, c.Turn, c.Step, len(p.calls), c.Tool, c.Arguments)
			call.Key, call.Tool, call.Arguments = c.Key, c.Tool, c.Arguments
			part.Call, p.calls = &call, append(p.calls, c)
		}
		p.message.Parts = append(p.message.Parts, part)
	}
	return p
}

// propose makes a pending call, whose Note says why it cannot run if it cannot.
func propose(agent *catalog.Agent, call message.Call, finish models.Finish, index int) *store.Call {
	written := bytes.TrimSpace(call.Arguments)
	if len(written) == 0 {
		// Some servers send nothing for a tool that takes nothing.
		written = []byte("{}")
	}
	c := &store.Call{Tool: text.Head(call.Tool, 128), Status: message.Pending, Arguments: json.RawMessage("{}")}
	// Providers refuse a transcript whose arguments are not an object.
	if strict, err := jsonx.Strict(written); err == nil && strict[0] == '{' && len(strict) <= catalog.MaxArguments {
		c.Arguments = strict
	}

	tool := agent.Tool(call.Tool)
	if tool == nil || tool.Hidden {
		c.Note = fmt.Sprintf("There is no tool named %q.", c.Tool)
		return c
	}
	c.Effect, c.Limits = tool.Effect, tool.Limits
	switch _, err := tool.Admit(written); {
	case finish == models.Truncated:
		c.Note = "Your response was cut off at the output limit, so none of its calls ran. Make fewer or smaller calls."
	case finish != models.Complete:
		c.Note = "Your response did not end normally, so none of its calls ran."
	case index >= maxCalls:
		c.Note = fmt.Sprintf("Only the first %d calls of a response are run.", maxCalls)
	case err != nil:
		c.Note = fmt.Sprintf("The arguments are not valid: %v. You wrote: %s", err, text.Cut(string(written), wire.MaxExcerpt))
	}
	return c
}

// Plan appends a proposal to the transcript, enters its calls in the ledger, and
// says what follows.
// Streamed is the text that clients have been sent of it.
func (b *Book) Plan(turn *store.Turn, step Step, p Proposal, streamed string) *wire.Plan {
	content := b.Tx.PutBlob(b.Session, p.message)
	b.Tx.Append(b.Session, content)
	entry := b.Session.Head
	turn.Spent, turn.Retry = turn.Spent.Plus(store.Spent{Steps: 1, Usage: p.reply.Usage}), nil
	b.tick(turn)

	said := p.message.Text()
	b.finishStream(step, streamed, said, len(p.calls) == 0)
	for _, c := range p.calls {
		c.Entry = entry
	}
	plan := &wire.Plan{Calls: b.enter(turn, p.calls), Text: text.Cut(said, wire.MaxExcerpt)}

	failure := b.failure(turn, p)
	if len(p.calls) == 0 && failure == "" {
		failure = b.checkAnswer(turn, said)
	}
	if failure == "" && (len(p.calls) > 0 || b.Session.Head != entry) {
		b.Tx.PutTurn(turn)
		return b.conclude(plan)
	}
	for _, call := range plan.Calls {
		b.stop(b.Call(call.Key), store.Cancelled, "The turn failed before it ran.")
	}
	b.appendResults()
	if turn.Answer = content; failure != "" {
		return b.End(turn, wire.Failed, failure)
	}
	turn.Snapshot, plan.End = b.Session.Head, wire.Done
	b.endTurn(turn, wire.Done, "")
	return b.conclude(plan)
}

// checkAnswer holds a final answer to the agent's schema. If it does not fit, it asks
// the model again or, after maxMisses, says why the turn fails.
func (b *Book) checkAnswer(turn *store.Turn, answer string) (failure string) {
	if b.Agent.AnswerSchema == nil {
		return ""
	}
	_, err := b.Agent.AnswerSchema.Admit([]byte(answer))
	if turn.Structured = err == nil; err == nil {
		return ""
	}
	if turn.Misses++; turn.Misses > maxMisses {
		return fmt.Sprintf("the model's answer does not fit the agent's schema: %v", err)
	}
	b.appendNotice(fmt.Sprintf("Your answer is not valid: %s. Answer again with JSON alone, by this schema: %s", text.Cut(err.Error(), maxNote), b.Agent.Answer))
	return ""
}

// failure says why the turn cannot go on after this proposal, if it cannot.
func (b *Book) failure(turn *store.Turn, p Proposal) string {
	switch {
	case p.reply.Finish == models.Truncated && len(p.calls) == 0:
		return "the model's answer was cut off at its output limit"
	case p.reply.Finish != models.Complete && p.reply.Finish != models.Truncated:
		return fmt.Sprintf("the model stopped with the reason %q", p.reply.Reason)
	}
	for _, c := range p.calls {
		if len(turn.Denials[c.Tool]) > b.Agent.MaxDenials+1 {
			return fmt.Sprintf("the model kept calling %s after people had refused it %d times", c.Tool, b.Agent.MaxDenials)
		}
	}
	return ""
}

// enter puts new calls in the ledger, and returns those that are to be driven.
func (b *Book) enter(turn *store.Turn, calls []*store.Call) (planned []*wire.Call) {
	var notable []*store.Call
	if slices.ContainsFunc(calls, func(c *store.Call) bool { return c.Effect.Writes() }) {
		notable = b.Tx.NotableCalls()
	}
	invalid := make([]string, len(calls))
	for i, c := range calls {
		c.CreatedAt = b.now
		if earlier := b.Tx.Call(c.Key); earlier != nil {
			if calls[i] = adopt(earlier, c); calls[i] != c {
				continue
			}
		}
		if c.Note == "" {
			c.Unapproved = c.Gated || len(b.Agent.Policy(c.Tool).Requirements(c.Arguments)) > 0 || len(b.holds(c, notable)) > 0
		}
		if c.Unapproved && len(turn.Denials[c.Tool]) >= b.Agent.MaxDenials {
			countDenial(turn, c)
			c.Note = "People have refused this tool too often in this turn to be asked again. Stop calling it, and tell the user."
		}
		if invalid[i] = c.Note; c.Note != "" {
			c.Status = message.NotRun
		}
	}
	stages(calls)
	for i, c := range calls {
		if invalid[i] != "" {
			b.fail(c, message.NotRun, invalid[i])
			continue
		}
		if b.move(c, c.Status, c.Note); !c.Status.Settled() {
			call := b.describe(c)
			tool := b.Agent.Tool(c.Tool)
			call.Inline = tool != nil && !c.Effect.Writes() && !c.Unapproved && !tool.NeverInline && tool.Queue == "" && tool.Quick.Load()
			planned = append(planned, call)
		}
	}
	return planned
}

func countDenial(turn *store.Turn, c *store.Call) {
	if turn.Denials == nil {
		turn.Denials = map[string][]int{}
	}
	if !slices.Contains(turn.Denials[c.Tool], c.Step) {
		turn.Denials[c.Tool] = append(turn.Denials[c.Tool], c.Step)
	}
}
