package onceward

import (
	"cmp"
	"regexp"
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

	// MaxSteps is how many model calls one turn may make. Zero means 50.
	MaxSteps int
	// ModelAttempts is how often a model call is tried when it fails for a reason
	// that may pass. Zero means 8.
	ModelAttempts int
	// ModelTimeout bounds one attempt at a model call. Zero means 30 minutes.
	ModelTimeout time.Duration

	// Approvers names who decides for the tools that name nobody: people, and
	// groups as "group:finance". Empty means the local user on the embedded
	// Temporal. On any other it means nobody, and a gated tool is an error.
	Approvers []string
	// UnsignedDecisions lets anyone who can signal Temporal decide anything.
	UnsignedDecisions bool
	// MaxDenials is in how many steps of a turn people may refuse a tool before
	// they are no longer asked. Zero means 3.
	MaxDenials int
	// Webhook is told when an interrupt waits, is about to expire or is settled.
	// Nil means that nobody is told.
	Webhook *Webhook
}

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
	compiled, err := a.compile(nil)
	if err != nil {
		return nil, err
	}
	specs := make([]tools.Spec, len(compiled.Tools))
	for i, tool := range compiled.Tools {
		specs[i] = tool.Spec
	}
	return specs, nil
}

// compile checks the agent. Its approvers default to those given.
func (a *Agent) compile(approvers []string) (*catalog.Agent, error) {
	if len(a.Approvers) > 0 {
		approvers = a.Approvers
	}
	compiled := &catalog.Agent{
		Name: a.Name, Instructions: a.Instructions, Model: a.Model,
		ModelAttempts: cmp.Or(a.ModelAttempts, 8), ModelTimeout: cmp.Or(a.ModelTimeout, 30*time.Minute),
		MaxSteps: cmp.Or(a.MaxSteps, 50), MaxDenials: cmp.Or(a.MaxDenials, 3),
		Approvers: approvers, Unsigned: a.UnsignedDecisions, Notifies: a.Webhook != nil,
	}
	err := a.checkFields()
	if err == nil {
		err = compiled.SetTools(a.Tools)
	}
	if err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	return compiled, nil
}

func (a *Agent) checkFields() error {
	switch {
	case a.Name == "":
		return field.Errorf("name", "is missing; give the agent one, such as support")
	case !agentName.MatchString(a.Name):
		return field.Errorf("name", "%q is not an agent name: use at most 64 letters, digits and _ . -", a.Name)
	case a.Model == nil:
		return field.Errorf("model", "is missing")
	case a.MaxSteps < 0:
		return field.Errorf("max_steps", "must be positive")
	case a.MaxDenials < 0:
		return field.Errorf("max_denials", "must be positive")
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
