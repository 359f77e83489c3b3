package oncewardtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/oncewardtest"
	"github.com/onceward/onceward/tools"
)

type refund struct {
	Cents int `json:"cents"`
}

// desk returns an agent that asks for one refund, and the count of its attempts.
func desk(policy approval.Policy, fail error) (*onceward.Agent, *int) {
	attempts := new(int)
	tool := tools.New("refund", "", tools.Irreversible, func(context.Context, tools.Call, refund) (tools.Result[string], error) {
		*attempts++
		return tools.Respond("refunded"), fail
	})
	return &onceward.Agent{
		Name: "desk", Tools: []tools.Tool{tool.WithApproval(policy)},
		Model: scripted.New(scripted.Call("refund", refund{5000}), scripted.Echo(), scripted.Say("still here")),
	}, attempts
}

func TestApproveAfterAYearWithNoExpiry(t *testing.T) {
	agent, attempts := desk(approval.Policy{Expires: approval.NoExpiry}, nil)
	h := oncewardtest.New(t, agent)
	assert.Equal(t, onceward.Waiting, h.Send("go").Status)
	h.Skip(365 * 24 * time.Hour)
	assert.Equal(t, `"refunded"`, h.Approve().Text)
	assert.Equal(t, 1, *attempts)
}

func TestAnApprovalExpiresAfterSevenDaysAndAnIdleSessionGoesOn(t *testing.T) {
	agent, attempts := desk(approval.Policy{}, nil)
	h := oncewardtest.New(t, agent)
	id := h.Send("go").Pending[0].ID
	assert.Equal(t, onceward.Waiting, h.Skip(6*24*time.Hour).Status)
	assert.Contains(t, h.Skip(2*24*time.Hour).Text, "expired")
	assert.False(t, h.Decide(approval.Approve(id)).Accepted)
	assert.Zero(t, *attempts)
	h.Skip(30 * 24 * time.Hour)
	assert.Equal(t, "still here", h.Send("hello?").Text)
}

func TestAVoteLapsesWhileItWaitsForTheSecond(t *testing.T) {
	agent, attempts := desk(approval.Policy{Approvers: []string{"group:finance"}, Quorum: 2}, nil)
	h := oncewardtest.New(t, agent)
	alice, bob := h.As("alice", "finance"), h.As("bob", "finance")
	h.Send("go")
	alice.Approve()
	h.Skip(25 * time.Hour)
	assert.Equal(t, []string{"bob"}, bob.Approve().Pending[0].Votes)
	assert.Equal(t, onceward.Done, alice.Approve().Status)
	assert.Equal(t, 1, *attempts)
}

func TestBackoffsAndUnknownOutcomes(t *testing.T) {
	agent, attempts := desk(approval.Policy{When: approval.Never()}, tools.NotSent(errors.New("down")))
	assert.Equal(t, message.Failed, oncewardtest.New(t, agent).Send("go").Calls[0].Status)
	assert.Equal(t, 5, *attempts)

	agent, _ = desk(approval.Policy{When: approval.Never()}, errors.New("timeout"))
	h := oncewardtest.New(t, agent)
	assert.Equal(t, message.Unknown, h.Send("go").Calls[0].Status)
	assert.Equal(t, onceward.Done, h.Accept(approval.Applied(h.Pending().ID, nil)).Status)
}

func TestASubAgentAndTheTimeLimit(t *testing.T) {
	sub, _ := desk(approval.Policy{}, nil)
	sub.MaxTime = time.Minute
	h := oncewardtest.New(t, &onceward.Agent{
		Name: "front", MaxTime: time.Minute, Tools: []tools.Tool{onceward.SubAgent{Agent: sub}},
		Model: scripted.New(scripted.Call("desk", `{"task":"refund"}`), scripted.Echo()),
	})
	h.Send("go")
	h.Skip(48 * time.Hour)
	s := h.Deny("no")
	assert.Equal(t, onceward.Done, s.Status, "waiting for a person uses no time: %s", s.Error)
	assert.Contains(t, s.Text, "not_run")
}
