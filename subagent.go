package onceward

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/tools"
)

// SubAgent is a tool that hands a task to another agent, in a session of its own on a
// child workflow. The model gets that agent's answer, and the ledger's word on its
// writes. Its interrupts are among the parent's, and a cancel closes it.
//
// It runs on the parent's workers, and takes the parent's approvers if it names none.
type SubAgent struct {
	// Agent's name is the tool's.
	Agent       *Agent
	Description string
	// Approval gates the handing over. The agent's own tools keep their own rules.
	Approval approval.Policy
}

// Spec implements tools.Tool. The tool is idempotent: a call's session is made once.
func (s SubAgent) Spec() (tools.Spec, error) {
	if s.Agent == nil {
		return tools.Spec{}, errors.New("the sub-agent has no agent")
	}
	input, err := tools.SchemaFor[ledger.Task]()
	return tools.Spec{
		Name: s.Agent.Name, Description: s.Description, Effect: tools.Idempotent, Input: input, Options: tools.Options{Approval: s.Approval},
		Run: func(context.Context, tools.Call) (none tools.Result[json.RawMessage], _ error) {
			return none, tools.Refuse(errors.New("a sub-agent must be in Agent.Tools as a SubAgent value"))
		},
	}, err
}

func (s SubAgent) compile(parent *catalog.Agent, lineage []*Agent) (tools.Tool, error) {
	spec, err := s.Spec()
	if err != nil {
		return nil, err
	}
	if slices.Contains(lineage, s.Agent) {
		return nil, errors.New("an agent cannot be its own sub-agent")
	}
	agent, err := s.Agent.compile(parent, lineage)
	return catalog.Delegation{Tool: spec, Agent: agent}, err
}
