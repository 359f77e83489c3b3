package doctor

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/tools"
)

// modelPatience leaves a local server the time to load its model.
const modelPatience = time.Minute

func (e *exam) checkAgent(ctx context.Context, path string) {
	var specs []tools.Spec
	e.agent = ""
	file, err := agentfile.Load(path)
	if err == nil {
		e.agent = file.Agent.Name
		specs, _, err = file.Check(ctx)
	}
	if err != nil {
		e.report("agent", Failed, err.Error(), "correct the file; docs/agent-file.md describes each field")
		return
	}
	e.pass("agent", "%s is valid", path)
	e.checkApprovers(ctx, file.Agent, specs)

	queues := []string{""}
	for _, spec := range specs {
		queues = append(queues, spec.Queue)
	}
	slices.Sort(queues)
	for _, queue := range slices.Compact(queues) {
		e.checkWorkers(ctx, path, queue)
	}

	if err := file.CheckEnvironment(); err != nil {
		e.report("environment", Warning, err.Error(), "set that where the worker runs, and run doctor there to check the model")
		return
	}
	e.checkModel(ctx, file.Agent.Model)
}

// checkApprovers sees that enough people have keys for each rule of each gated tool.
func (e *exam) checkApprovers(ctx context.Context, agent *onceward.Agent, specs []tools.Spec) {
	const check = "approvers"
	if agent.UnsignedDecisions {
		e.report(check, Warning, "anyone who can signal Temporal can decide anything", "remove unsigned_decisions, and name approvers")
		return
	}
	if e.client == nil {
		e.report(check, Skipped, "the store is not open", "")
		return
	}
	keys, err := e.client.Keys(ctx)
	if err != nil {
		e.report(check, Skipped, err.Error(), "")
		return
	}
	keys = slices.DeleteFunc(keys, func(k approval.Key) bool { return !k.RevokedAt.IsZero() })
	// People whom a gateway vouches for need no key of their own.
	shortfall := Failed
	if holders(keys, agent.Gateways) > 0 {
		shortfall = Warning
	}

	before := len(e.findings)
	for _, spec := range specs {
		for _, rule := range rules(spec.Approval) {
			if len(rule.Approvers) == 0 && e.embedded {
				rule.Approvers = []string{onceward.LocalUser()}
			}
			if len(rule.Approvers) == 0 {
				e.report(check, Failed, spec.Name+" needs approval and has no approver", `starter keys new NAME, and add "approvers: [NAME]" to the agent`)
			} else if have := holders(keys, rule.Approvers); have < rule.Quorum {
				e.report(check, shortfall, fmt.Sprintf("%s needs %d of %s, and %d of them have a trusted key",
					spec.Name, rule.Quorum, strings.Join(rule.Approvers, ", "), have), newKeyCommand(keys, rule.Approvers))
			}
		}
	}
	if len(e.findings) == before {
		e.pass(check, "every rule can be met with the trusted keys")
	}
}

func rules(policy approval.Policy) []approval.Tier {
	if policy.When.String() == approval.Never().String() {
		return policy.Tiers
	}
	return append([]approval.Tier{{Approvers: policy.Approvers, Quorum: policy.Quorum}}, policy.Tiers...)
}

// holders counts the different people among the approvers who have one of the keys.
func holders(keys []approval.Key, approvers []string) int {
	people := map[string]bool{}
	for _, key := range keys {
		if (approval.Requirement{Approvers: approvers}).Admits(key.Person) {
			people[strings.ToLower(key.Name)] = true
		}
	}
	return len(people)
}

func newKeyCommand(keys []approval.Key, approvers []string) string {
	for _, approver := range approvers {
		if group, ok := strings.CutPrefix(approver, "group:"); ok {
			return "starter keys new NAME --group " + text.Shell(group)
		}
		if holders(keys, []string{approver}) == 0 {
			return "starter keys new " + text.Shell(approver)
		}
	}
	return "name more approvers, or lower the quorum"
}

func trustCommand(key approval.Key) string {
	return fmt.Sprintf("starter keys trust %s %s", text.Shell(key.Name), base64.StdEncoding.EncodeToString(key.Public))
}

func (e *exam) checkModel(ctx context.Context, model models.Model) {
	const check, fix = "model", "check the model's name, base_url and api_key, and the account's quota"
	if checker, ok := model.(models.Checker); ok {
		if err := checker.Check(); err != nil {
			e.report(check, Failed, err.Error(), fix)
			return
		}
	}
	if e.SkipModel {
		e.report(check, Skipped, "its settings are complete, and it was sent no request", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, modelPatience)
	defer cancel()
	reply, err := model.Step(ctx, models.Request{Messages: []message.Message{message.New(message.User, "Reply with the word ok.")}})
	switch {
	case err != nil && (ctx.Err() != nil || models.Classify(err).Failure == models.Transient):
		e.report(check, Failed, text.Cut(err.Error(), 500), "start the model's server or correct base_url; if it is only busy, try again")
	case err != nil:
		e.report(check, Failed, text.Cut(err.Error(), 500), fix)
	case reply.Skipped != nil:
		e.report(check, Warning, "only a fallback answers: "+text.Cut(reply.Skipped.Error(), 500), fix)
	default:
		e.pass(check, "it answers")
	}
}
