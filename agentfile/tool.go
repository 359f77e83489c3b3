package agentfile

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool"
	"github.com/onceward/onceward/tools/httptool"
)

func (f *File) tool(entry toolEntry) (tools.Tool, error) {
	switch {
	case entry.HTTP == nil && entry.Command == nil:
		return nil, errors.New("does nothing; add an http or a command section")
	case entry.HTTP != nil && entry.Command != nil:
		return nil, field.Errorf("command", "cannot stand beside http; remove one")
	}
	defer func(own string) { f.queue = own }(f.queue)
	f.queue = entry.Queue
	options, err := entry.options()
	if err != nil {
		return nil, err
	}
	undo, err := entry.Undo.compile(entry.Input)
	if err != nil {
		return nil, field.In(err, "undo")
	}
	if c := entry.Command; c != nil {
		f.uses(slices.Concat(c.Argv, slices.Collect(maps.Values(c.Env)), []string{c.Cwd, c.Stdin})...)
		return commandtool.Tool{
			Name: entry.Name, Description: entry.Description, Effect: entry.effect(), Input: entry.Input, Output: entry.Output,
			Command: commandtool.Command{Argv: c.Argv, Env: c.Env, Dir: f.folder(c.Cwd), Stdin: c.Stdin, MaxOutput: int(c.MaxOutput)},
			Options: options, Refusals: c.Refusals, Lookups: f.lookups(entry.toolSettings), Undo: undo,
		}, nil
	}
	return httptool.Tool{
		Name: entry.Name, Description: entry.Description, Effect: entry.effect(), Input: entry.Input, Output: entry.Output,
		Options: options, Request: f.request(entry.HTTP.requestEntry), Refusals: entry.HTTP.Refusals,
		Lookups: f.lookups(entry.toolSettings), Undo: undo,
	}, nil
}

// folder makes a working folder relative to the file, wherever its worker starts.
func (f *File) folder(cwd string) string {
	if filepath.IsAbs(cwd) || strings.HasPrefix(cwd, "${") {
		return cwd
	}
	return filepath.Join(filepath.Dir(f.Path), cwd)
}

func (s toolSettings) effect() tools.Effect {
	return tools.Effect(strings.NewReplacer("-", "_", " ", "_", "readonly", "read_only").Replace(string(s.Effect)))
}

func (s toolSettings) options() (tools.Options, error) {
	if s.Inline != "" && s.Inline != "auto" && s.Inline != "never" {
		return tools.Options{}, field.Errorf("inline", "must be auto or never")
	}
	return tools.Options{
		Limits:   tools.Limits{Timeout: time.Duration(s.Timeout), MaxAttempts: int(s.MaxAttempts)},
		Approval: s.Approval.policy(), Queue: s.Queue, BusinessKey: s.BusinessKey, NeverInline: s.Inline == "never", Hidden: s.Hidden,
	}, nil
}

func (a approvalEntry) policy() approval.Policy {
	policy := approval.Policy{
		When: condition(a.When), Approvers: a.Approvers, Quorum: int(a.Quorum),
		ExcludeRequester: a.ExcludeRequester, Expires: time.Duration(a.Expires), ValidFor: time.Duration(a.ValidFor),
	}
	for _, tier := range a.Tiers {
		policy.Tiers = append(policy.Tiers, approval.Tier{When: condition(tier.When), Approvers: tier.Approvers, Quorum: int(tier.Quorum)})
	}
	return policy
}

func condition(when string) approval.Condition {
	switch when = strings.TrimSpace(when); strings.ToLower(when) {
	case "":
		return approval.Condition{}
	case "always", "true":
		return approval.Always()
	case "never", "false":
		return approval.Never()
	}
	return approval.Expr(when)
}

func (f *File) request(entry requestEntry) httptool.Request {
	f.uses(entry.URL, string(entry.Body))
	for _, templates := range []map[string]string{entry.Query, entry.Headers, entry.Form} {
		f.uses(slices.Collect(maps.Values(templates))...)
	}
	return httptool.Request(entry)
}

func (f *File) lookups(s toolSettings) (l httptool.Lookups) {
	if p := s.Preview; p != nil {
		l.Preview = &httptool.Preview{Request: f.request(p.HTTP), Show: p.Show}
	}
	if r := s.Reconcile; r != nil {
		l.Reconcile = &httptool.Reconcile{Request: f.request(r.HTTP), Settle: time.Duration(r.Settle), Applied: r.Applied, NotApplied: r.NotApplied}
	}
	if v := s.Verify; v != nil {
		l.Verify = &httptool.Verify{Request: f.request(v.HTTP), Expect: v.Expect}
	}
	return l
}

// compile returns nil for a nil entry. The input is the undone tool's schema.
func (u *undoEntry) compile(input json.RawMessage) (*tools.Undo, error) {
	if u == nil {
		return nil, nil
	}
	if _, variables := template.Names(string(u.Arguments)); len(variables) > 0 {
		return nil, field.Errorf("arguments", "are stored and shown, so they cannot hold ${%s}", variables[0])
	}
	if len(u.Arguments) == 0 || u.Arguments[0] != '{' {
		return nil, field.Errorf("arguments", `must be a mapping, such as {refund: "{$output.id}"}`)
	}
	compiled, _ := schema.Compile(input) // The tool's own check reports a bad one.
	err := template.Check(string(u.Arguments), append(compiled.Properties(), "$output"))
	return &tools.Undo{Tool: u.Tool, Arguments: func(call tools.Call, output json.RawMessage) (json.RawMessage, error) {
		if names, _ := template.Names(string(u.Arguments)); output == nil && slices.Contains(names, "$output") {
			return nil, errors.New("the call's output is not on record")
		}
		return template.For(call).With("$output", output).JSON(u.Arguments)
	}}, field.In(err, "arguments")
}
