package conformance

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/anthropic"
)

func (s seen) replies() []item { return s.only("text", "reasoning", "redacted", "call") }

func TestSignedStateComesBackUnchanged(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(d.signed...), d.says(hello), d.says(hello)), newTalk(t)
		c.step(m.adapter())
		c.step(m.adapter())
		assert.Equal(t, d.signed, m.last().replies())
		c.say("And now?")
		c.step(m.adapter())
		assert.Equal(t, append(slices.Clone(d.signed), hello), m.last().replies())
		if d.Name == responses.Name {
			assert.Equal(t, `["commentary","commentary"]`, m.last().Body.Get("input.#.phase").Raw)
			assert.Equal(t, `["reasoning.encrypted_content"]`, m.last().Body.Get("include").Raw)
		}
	})
}

// The same provider on another server counts as another origin.
func TestOpaqueStateGoesOnlyToItsOrigin(t *testing.T) {
	for _, from := range dialects {
		t.Run("from "+from.Name, func(t *testing.T) {
			each(t, func(t *testing.T, to dialect) {
				first, second := from.serve(t, from.says(from.signed...), from.says(hello)), to.serve(t, to.says(hello))
				c := newTalk(t)
				c.step(first.adapter())
				c.step(second.adapter())
				want := []item{{Kind: "text", Text: "On it."}, refund, findA, findB}
				if to.Name == google.Name {
					want[1].Signature = placeholder
				}
				assert.Equal(t, want, second.last().replies())
				assert.NotContains(t, second.last().Body.Raw, signature[:40])

				c.say("Back again.")
				c.step(first.adapter())
				assert.Equal(t, append(slices.Clone(from.signed), hello), first.last().replies())
			})
		})
	}
}

func TestAForeignIDIsMadePortable(t *testing.T) {
	odd, c := findA, newTalk(t)
	odd.ID = "functions.find_order:0"
	c.step(chat.serve(t, chat.says(odd)).adapter())
	m := claude.serve(t, claude.says(hello))
	c.step(m.adapter())
	assert.Regexp(t, `^call_\w+$`, m.last().only("call")[0].ID)
}

func TestACompactedTranscriptIsValid(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m, c := d.serve(t, d.says(d.signed...), d.says(hello)), newTalk(t)
		c.step(m.adapter())
		c.Messages[0] = message.New(message.Notice, "A summary.")
		c.Messages[1].Parts = slices.DeleteFunc(c.Messages[1].Parts, func(p message.Part) bool { return p.Kind == message.KindReasoning })
		c.step(m.adapter())
		assert.Empty(t, m.last().only("reasoning", "redacted"))
		assert.Equal(t, seen{Items: d.signed}.only("call"), m.last().only("call"))
	})
}

func TestAnthropicThinkingIsBoundToItsPrefix(t *testing.T) {
	for name, change := range map[string]func(*talk){
		"instructions": func(c *talk) { c.Instructions = "Be brief." },
		"tools":        func(c *talk) { c.Tools[0].Description = "Finds it." },
		"messages":     func(c *talk) { c.Messages[0] = message.New(message.Notice, "A summary.") },
	} {
		t.Run(name, func(t *testing.T) {
			later := item{Kind: "reasoning", Text: "Later.", Signature: "bGF0ZXI="}
			m, c := claude.serve(t, claude.says(thought, findA), claude.says(hello), claude.says(later, findB), claude.says(hello)), newTalk(t)
			model := anthropic.Model{Name: "test", BaseURL: m.URL, APIKey: canary, ReasoningTokens: 2000}
			c.step(model)
			change(c)
			c.step(model)
			assert.Empty(t, m.last().only("reasoning"))
			assert.False(t, m.last().Body.Get("thinking").Exists(), "the open turn no longer begins with thinking")

			c.say("More.")
			c.step(model)
			c.step(model)
			assert.Equal(t, []item{later}, m.last().only("reasoning"))
			assert.EqualValues(t, 2000, m.last().Body.Get("thinking.budget_tokens").Int())
		})
	}
}

func TestEditingReasoningsTextLeavesItsStateWhole(t *testing.T) {
	for _, d := range []dialect{responses, claude} {
		m, c := d.serve(t, d.says(thought, findA), d.says(hello)), newTalk(t)
		c.step(m.adapter())
		c.Messages[1].Parts[0].Text = "[redacted]"
		c.step(m.adapter())
		assert.Equal(t, []item{thought}, m.last().only("reasoning"))
	}
}

// session starts a worker for the model, on a server that rolls a session over early.
func session(t *testing.T, model models.Model) *rig.Rig {
	r := rig.Shared(t, map[string]any{"limit.historyCount.suggestContinueAsNew": 12}).Rig(t, nil)
	r.Agent.Model = model
	return r
}

func approve(r *rig.Rig, waiting *onceward.Session) *onceward.Session {
	r.T.Helper()
	s := r.Accept(approval.Decision{Interrupt: r.Only(waiting, approval.KindApproval).ID, Action: approval.ActionApprove})
	require.Equal(r.T, onceward.Done, s.Status, s.Error)
	require.Equal(r.T, message.Done, s.Calls[0].Status)
	return s
}

func TestASignedCallSurvivesRestartAndRollover(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		m := d.serve(t, d.says(d.signed...), d.says(hello))
		r := session(t, m.adapter()).Start()
		waiting := r.Run("Refund order 1042.")
		r.Agent.Model = m.adapter()
		r.Restart()
		assert.Equal(t, hello.Text, approve(r, waiting).Text)
		assert.Equal(t, d.signed, m.last().replies())
		assert.NotEmpty(t, r.History()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(), "it rolled over")
	})
}

func TestTheProviderChangesWhileACallWaits(t *testing.T) {
	before, after := claude.serve(t, claude.says(claude.signed...)), google.serve(t, google.says(hello))
	r := session(t, before.adapter()).Start()
	waiting := r.Run("Refund order 1042.")
	r.Agent.Model = after.adapter()
	r.Restart()
	assert.Equal(t, hello.Text, approve(r, waiting).Text)
	assert.Len(t, after.last().only("result"), 3)
	assert.NotContains(t, after.last().Body.Raw, signature[:40])
}
