package onceward

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/webhook"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// Agent is a model, its tools and the rules that they work under. A worker reads
// it when it starts; sessions that are waiting follow the newest one.
type Agent struct {
	// Name is the agent's durable identity: it names its task queue, and its
	// sessions refer to it.
	Name         string
	Instructions string
	Model        models.Model
	Tools        []tools.Tool
	// Answer is the JSON Schema that a final answer must fit: see tools.SchemaFor and
	// Summary.Answer. Empty means free text.
	Answer json.RawMessage
	// The first middleware of each list is the outermost.
	ModelMiddleware []models.Middleware
	ToolMiddleware  []tools.Middleware

	// MaxSteps is how many model calls one turn may make. Zero means 50.
	MaxSteps int
	// MaxTokens and MaxTime bound one turn, and the MaxSession fields a whole session.
	// Zero means no bound. Time leaves out waits for people. They are checked before
	// each model call, so a limit never breaks off a write.
	MaxTokens        int64
	MaxTime          time.Duration
	MaxSessionSteps  int
	MaxSessionTokens int64
	MaxSessionTime   time.Duration
	// ContextTokens is how much of a conversation the model is sent before the older part
	// is summarized. Zero means until the provider reports an overflow, or 4 MiB.
	ContextTokens int
	// ModelAttempts is how often a model call is tried when it fails for a reason
	// that may pass. Zero means 8.
	ModelAttempts int
	// ModelTimeout bounds one attempt at a model call. Zero means 30 minutes.
	ModelTimeout time.Duration

	// Approvers names who decides for the tools that name nobody: people, and
	// groups as "group:finance". Empty means the local user on the embedded
	// Temporal. On any other it means nobody, and a gated tool is an error.
	Approvers []string
	// Gateways names the keys that may sign on behalf of people whom they have verified.
	// Empty means DefaultGateway on the embedded Temporal, and on any other none.
	Gateways []string
	// UnsignedDecisions lets anyone who can signal Temporal decide anything.
	UnsignedDecisions bool
	// MaxDenials is in how many steps of a turn people may refuse a tool before
	// they are no longer asked. Zero means 3.
	MaxDenials int
	// Webhook is told when an interrupt waits, is about to expire or is settled.
	// Nil means that nobody is told.
	Webhook *Webhook
}

// DefaultGateway is the name of the key with which a gateway signs, unless it is given another.
const DefaultGateway = "gateway"

// Webhook is an endpoint that takes Standard Webhooks messages.
type Webhook struct {
	URL string
	// Secret is the signing secret: "whsec_" and 24 to 64 bytes in base64.
	Secret string
}

const (
	maxModelAttempts = 50
	maxModelTimeout  = time.Hour
)

var agentName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.-]{0,63}$`)

// Check returns the agent's tools with every default filled in, or the first
// mistake in the agent. A worker makes the same checks when it starts.
func (a *Agent) Check() ([]tools.Spec, error) {
	compiled, err := a.compile(&catalog.Agent{Notifies: a.Webhook != nil}, nil)
	if err != nil {
		return nil, err
	}
	specs := make([]tools.Spec, len(compiled.Tools))
	for i, tool := range compiled.Tools {
		specs[i] = tool.Spec
	}
	return specs, nil
}

// compile checks the agent. It inherits its approvers from outer, and above lists the
// agents that it is a sub-agent of.
func (a *Agent) compile(outer *catalog.Agent, above []*Agent) (*catalog.Agent, error) {
	compiled := &catalog.Agent{
		Name: a.Name, Instructions: a.Instructions, Model: a.Model, Answer: a.Answer, Middleware: a.ToolMiddleware,
		ModelAttempts: cmp.Or(a.ModelAttempts, 8), ModelTimeout: cmp.Or(a.ModelTimeout, 30*time.Minute),
		PerTurn:       catalog.Budget{Steps: cmp.Or(a.MaxSteps, 50), Tokens: a.MaxTokens, Time: a.MaxTime},
		PerSession:    catalog.Budget{Steps: a.MaxSessionSteps, Tokens: a.MaxSessionTokens, Time: a.MaxSessionTime},
		ContextTokens: a.ContextTokens, MaxDenials: cmp.Or(a.MaxDenials, 3),
		Approvers: outer.Approvers, Gateways: outer.Gateways, Unsigned: a.UnsignedDecisions, Notifies: outer.Notifies,
	}
	if len(a.Approvers) > 0 {
		compiled.Approvers = a.Approvers
	}
	if len(a.Gateways) > 0 {
		compiled.Gateways = a.Gateways
	}
	if err := a.complete(compiled, append(slices.Clip(above), a)); err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	return compiled, nil
}

func (a *Agent) complete(compiled *catalog.Agent, lineage []*Agent) (err error) {
	if err := a.checkFields(); err != nil {
		return err
	}
	if compiled.AnswerSchema, err = catalog.CompileSchema(a.Answer); err != nil {
		return field.In(err, "answer")
	}
	compiled.ModelCheck, _ = a.Model.(models.Checker)
	for _, middleware := range slices.Backward(a.ModelMiddleware) {
		compiled.Model = middleware(compiled.Model)
	}
	list := slices.Clone(a.Tools)
	for i, tool := range list {
		if sub, ok := tool.(SubAgent); ok {
			if list[i], err = sub.compile(compiled, lineage); err != nil {
				return field.In(err, "tools", i)
			}
		}
	}
	if err := compiled.SetTools(list); err != nil {
		return err
	}
	names := map[string]bool{}
	for agent := range compiled.All {
		if names[agent.Name] {
			return field.Errorf("tools", "two agents among this one and its sub-agents are named %s; rename one", agent.Name)
		}
		names[agent.Name] = true
	}
	return nil
}

func (a *Agent) checkFields() error {
	switch {
	case a.Name == "":
		return field.Errorf("name", "is missing; give the agent one, such as support")
	case !agentName.MatchString(a.Name):
		return field.Errorf("name", "%q is not an agent name: use at most 64 letters, digits and _ . -", a.Name)
	case a.Model == nil:
		return field.Errorf("model", "is missing")
	case min(a.MaxSteps, a.MaxSessionSteps, a.MaxDenials) < 0 || min(a.MaxTokens, a.MaxSessionTokens) < 0 || min(a.MaxTime, a.MaxSessionTime) < 0:
		return errors.New("a limit cannot be negative")
	case a.ContextTokens != 0 && a.ContextTokens < 1000:
		return field.Errorf("context_tokens", "must be at least 1000")
	case a.ModelAttempts < 0 || a.ModelAttempts > maxModelAttempts:
		return field.In(field.Errorf("max_attempts", "must be between 1 and %d", maxModelAttempts), "model")
	case a.ModelTimeout < 0 || a.ModelTimeout > maxModelTimeout:
		return field.In(field.Errorf("timeout", "must be positive and at most 1h"), "model")
	}
	if a.Webhook != nil {
		if _, err := webhook.New(a.Webhook.URL, a.Webhook.Secret); err != nil {
			return field.In(err, "webhook")
		}
	}
	return approval.CheckApprovers(a.Approvers)
}
