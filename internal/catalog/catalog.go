// Package catalog holds an agent as a worker runs it: checked, with its schemas
// compiled and every default filled in.
package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// MaxArguments is the size of one call's arguments.
const MaxArguments = tools.MaxResult

// Agent is today's definition of an agent. See onceward.Agent for the fields.
type Agent struct {
	Name                string
	Instructions        string
	Model               models.Model
	ModelCheck          models.Checker
	ModelAttempts       int
	ModelTimeout        time.Duration
	PerTurn, PerSession Budget
	ContextTokens       int
	Answer              json.RawMessage
	AnswerSchema        *schema.Schema
	Middleware          []tools.Middleware
	MaxDenials          int
	Gateways            []string
	Approvers           []string
	Unsigned            bool
	Notifies            bool

	Tools  []*Tool
	byName map[string]*Tool
	// Offered is what the model is told about the tools.
	Offered []models.Tool
}

// Budget bounds what a turn or a session may use. A zero field is no bound.
type Budget struct {
	Steps  int
	Tokens int64
	Time   time.Duration
}

// Delegation is a tool that is a sub-agent.
type Delegation struct {
	Tool  tools.Spec
	Agent *Agent
}

// Spec implements tools.Tool.
func (d Delegation) Spec() (tools.Spec, error) { return d.Tool, nil }

// Tool is today's definition of a tool. Its Approval has no zero field.
type Tool struct {
	tools.Spec
	// Delegate is the sub-agent that takes the tool's calls, if it is one.
	Delegate      *Agent
	input, output *schema.Schema
	// Quick is set while the tool's last call on this worker answered quickly.
	Quick atomic.Bool
}

// SetTools checks and compiles the agent's tools.
func (a *Agent) SetTools(list []tools.Tool) error {
	a.byName = make(map[string]*Tool, len(list))
	for i, source := range list {
		tool, err := a.compile(source)
		if err != nil {
			return field.In(err, "tools", i)
		}
		a.Tools, a.byName[tool.Name] = append(a.Tools, tool), tool
		if !tool.Hidden {
			a.Offered = append(a.Offered, models.Tool{Name: tool.Name, Description: tool.Description, Input: tool.Input})
		}
	}
	for i, tool := range a.Tools {
		if tool.Undo == nil {
			continue
		}
		if undo := a.Tool(tool.Undo.Tool); undo == nil || !undo.Effect.Writes() {
			return field.In(fmt.Errorf("%q is not one of the agent's writes", tool.Undo.Tool), "tools", i, "undo", "tool")
		}
	}
	return nil
}

func (a *Agent) compile(source tools.Tool) (*Tool, error) {
	if source == nil {
		return nil, errors.New("is nil")
	}
	spec, err := source.Spec()
	if err != nil {
		return nil, err
	}
	if err := spec.Check(); err != nil {
		return nil, err
	}
	if spec.Name == ReadMore {
		return nil, field.Errorf("name", "%s is the runtime's own tool; choose another name", ReadMore)
	}
	if a.byName[spec.Name] != nil {
		return nil, field.Errorf("name", "two tools are named %q; rename one", spec.Name)
	}
	spec.Approval = spec.Approval.WithDefaults(spec.Effect == tools.Irreversible, a.Approvers)
	if err := spec.Approval.Check(); err != nil {
		return nil, field.In(err, "approval")
	}
	if a.Unsigned && spec.Approval.NeedsIdentity() {
		return nil, field.Errorf("approval", "a quorum and exclude_requester need to know who decides; remove the agent's unsigned_decisions")
	}
	if len(spec.Input) == 0 {
		spec.Input = json.RawMessage(`{"type":"object","properties":{},"additionalProperties":false}`)
	}

	tool := &Tool{Spec: spec}
	if delegation, ok := source.(Delegation); ok {
		tool.Delegate = delegation.Agent
	}
	if tool.input, err = CompileSchema(spec.Input); err != nil {
		return nil, field.In(err, "input")
	}
	var root struct{ Type any }
	if json.Unmarshal(spec.Input, &root) != nil || root.Type != "object" {
		return nil, field.Errorf("input", "must describe an object: give it type: object, or in Go take a struct")
	}
	if tool.output, err = CompileSchema(spec.Output); err != nil {
		return nil, field.In(err, "output")
	}
	for i, name := range spec.BusinessKey {
		if known := tool.input.Properties(); !slices.Contains(known, name) {
			return nil, field.In(fmt.Errorf("%q is not an argument; the tool has %s", name, strings.Join(known, ", ")), "business_key", i)
		}
	}
	return tool, nil
}

// CompileSchema compiles a schema, and ties a mistake in it to its field.
func CompileSchema(raw json.RawMessage) (*schema.Schema, error) {
	compiled, err := schema.Compile(raw)
	if invalid, ok := errors.AsType[*schema.InvalidError](err); ok {
		var path []any
		for _, step := range invalid.Path {
			if index, err := strconv.Atoi(step); err == nil {
				path = append(path, index)
			} else {
				path = append(path, step)
			}
		}
		return nil, field.In(err, path...)
	}
	return compiled, err
}

// ReadMore names the runtime's tool for paging through what was cut. It is offered
// to a model only once something has been.
const ReadMore = "read_more"

// AddBuiltin adds one of the runtime's own tools to the agent and its sub-agents.
func (a *Agent) AddBuiltin(spec tools.Spec) {
	for agent := range a.All {
		input, _ := schema.Compile(spec.Input) // It is the runtime's own.
		spec.Approval = approval.Policy{}.WithDefaults(false, nil)
		agent.byName[spec.Name] = &Tool{Spec: spec, input: input}
	}
}

// All yields the agent and its sub-agents, at any depth.
func (a *Agent) All(yield func(*Agent) bool) {
	for queue := []*Agent{a}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
		for _, tool := range queue[0].Tools {
			if tool.Delegate != nil {
				queue = append(queue, tool.Delegate)
			}
		}
	}
}

// Sub returns the agent or sub-agent with this name, or nil.
func (a *Agent) Sub(name string) *Agent {
	for agent := range a.All {
		if agent.Name == name {
			return agent
		}
	}
	return nil
}

// Tool returns the named tool, or nil.
func (a *Agent) Tool(name string) *Tool { return a.byName[name] }

// Policy returns the named tool's approval policy. The interrupts of a tool
// that has been removed fall to the agent's approvers.
func (a *Agent) Policy(name string) approval.Policy {
	if tool := a.Tool(name); tool != nil {
		return tool.Approval
	}
	return approval.Policy{}.WithDefaults(true, a.Approvers)
}

// Admit returns the one value that the rule, the approver and the tool will
// see, or the reason why arguments are not valid.
func (t *Tool) Admit(arguments json.RawMessage) (admitted json.RawMessage, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			admitted, err = nil, errors.New(text.Cut(err.Error(), 2000))
		}
	}()
	if len(arguments) > MaxArguments {
		return nil, fmt.Errorf("%d bytes is over the limit of %d", len(arguments), MaxArguments)
	}
	admitted, err = t.input.Admit(arguments)
	if err == nil && t.Accept != nil {
		err = t.Accept(admitted)
	}
	return admitted, err
}

// CheckOutput checks an output against the tool's schema.
func (t *Tool) CheckOutput(output json.RawMessage) error { return t.output.Validate(output) }
