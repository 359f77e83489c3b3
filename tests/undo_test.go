package tests

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

// undoable returns an ungated refund, and the gated tool that undoes it.
func undoable(r *rig.Rig) []tools.Tool {
	tool := gated(r, never)
	tool.Undo = &tools.Undo{Tool: "void", Arguments: func(call tools.Call, output json.RawMessage) (json.RawMessage, error) {
		return template.For(call).With("$output", output).JSON(raw(`{"id":"{$output.id}"}`))
	}}
	return []tools.Tool{tool, httptool.Tool{
		Name: "void", Effect: tools.Irreversible, Options: tools.Options{Hidden: true},
		Input:   raw(`{"type":"object","properties":{"id":{"type":"string"}},"required":["id"]}`),
		Request: httptool.Request{Method: "DELETE", URL: r.ShopURL + "/refunds/{id}"},
	}}
}

func voided(r *rig.Rig) (flags []bool) {
	for _, refund := range r.Shop.Refunds() {
		flags = append(flags, refund.Voided)
	}
	return flags
}

func TestUndoCompensatesATurnInReverseThroughApproval(t *testing.T) {
	r := start(t, refund(1001, 1), refund(1002, 2), refund(1003, 3), reply(part("void", `{"id":"re_1"}`)), say("ok"), say("noted"))
	s := r.Start(undoable(r)...).Run("go")
	assert.Contains(t, s.Calls[3].Note, "no tool named", "the model cannot call a hidden tool")
	undo := func() *onceward.Session { return r.Follow(r.Client.Undo(r.Ctx, onceward.Undo{Session: r.Session})) }
	next := func(s *onceward.Session, id string) string {
		ask := r.Only(s, kindApproval)
		assert.JSONEq(t, `{"id":"`+id+`"}`, string(ask.Arguments))
		return ask.ID
	}

	s = r.Accept(approval.Approve(next(undo(), "re_3")))
	r.Restart()
	s = r.Accept(approval.Deny(next(s, "re_2"), "keep it"))
	assert.Equal(t, onceward.Failed, s.Status)
	assert.Contains(t, s.Error, "stopped after undoing 1")
	assert.Equal(t, []bool{false, false, true}, voided(r))

	s = r.Accept(approval.Approve(next(undo(), "re_2")))
	assert.Equal(t, onceward.Done, r.Accept(approval.Approve(next(s, "re_1"))).Status)
	assert.Equal(t, []bool{true, true, true}, voided(r))
	assert.Contains(t, undo().Error, "nothing to undo")
	r.Run("what now?")
	assert.Contains(t, told(r), `a person called void with {"id":"re_1"}. It stands as done`)
}

func TestUndoOfOneCall(t *testing.T) {
	r := start(t, refund(1001, 1), refund(1002, 2), say("ok"))
	key := r.Start(undoable(r)...).Run("go").Calls[0].Key
	s := r.Follow(r.Client.Undo(r.Ctx, onceward.Undo{Session: r.Session, Call: key}))
	assert.Equal(t, key, r.Accept(approval.Approve(r.Only(s, kindApproval).ID)).Calls[2].Undoes)
	assert.Equal(t, []bool{true, false}, voided(r))
}

func TestUndoDoesNotStartWhatItCannotFinish(t *testing.T) {
	r := start(t, reply(part("email", `{"order":1001,"cents":1}`)), refund(1002, 2), say("ok"), refund(1003, 3))
	email := gated(r, never)
	email.Name = "email"
	r.Start(append(undoable(r), email)...).Run("go")
	undo := func() string { return r.Follow(r.Client.Undo(r.Ctx, onceward.Undo{Session: r.Session})).Error }
	assert.Contains(t, undo(), "declares no undo")

	loseFirstAnswer(r, true)
	r.Run("another")
	r.Follow(r.Client.Cancel(r.Ctx, r.Session))
	assert.Contains(t, undo(), "resolve that first")
	assert.NotContains(t, voided(r), true)
}
