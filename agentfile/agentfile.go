// Package agentfile reads an agent from agent.yaml. docs/agent-file.md describes
// the format.
package agentfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/internal/yamljson"
	"github.com/onceward/onceward/tools"
)

const (
	maxFile  = 4 << 20
	maxDepth = 8
	// everyQueue stands for all of an agent's workers.
	everyQueue = "*"
)

// File is a loaded agent file.
type File struct {
	// Path is absolute.
	Path string
	// Agent lacks the tools of MCP servers, which Connect adds.
	Agent *onceward.Agent

	name    string
	source  *yamljson.Document
	servers []server
	// variables holds those that each queue's workers need, and queue is the one whose
	// part of the file is being read.
	variables map[string][]string
	queue     string
	// subs holds the sub-agents' files, whose tools follow the file's own. Above lists
	// the paths of the files that this one is a sub-agent of.
	subs  []*File
	above []string
}

// Load reads and checks an agent file. Its errors are onceward.ErrInvalid, and
// name the file, the line and the fix. It starts no process and opens no connection.
func Load(path string) (*File, error) { return load(path, nil) }

func load(path string, above []string) (*File, error) {
	f := &File{name: path, above: above, variables: map[string][]string{}}
	if err := f.load(); err != nil {
		return nil, f.Locate(err)
	}
	return f, nil
}

func (f *File) load() (err error) {
	if f.Path, err = filepath.Abs(f.name); err != nil {
		return err
	}
	if slices.Contains(f.above, f.Path) || len(f.above) > maxDepth {
		return fmt.Errorf("an agent cannot be its own sub-agent, nor one more than %d deep", maxDepth)
	}
	source, err := read(f.Path)
	if err != nil {
		return err
	}
	if f.source, err = yamljson.Parse(source); err != nil {
		return err
	}
	doc, err := decode(f.source.JSON)
	if err != nil {
		return err
	}
	if f.Agent, err = f.agent(doc); err != nil {
		return err
	}
	if err = f.addSubAgents(doc.SubAgents); err != nil {
		return err
	}
	f.queue = everyQueue
	if err = f.addServers(doc.MCPServers); err != nil {
		return err
	}
	_, err = f.checkOffline()
	return err
}

func read(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The user names their own file.
	if errors.Is(err, os.ErrNotExist) {
		return nil, errors.New(`there is no such file; "starter init" writes one`)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if len(source) > maxFile {
		return nil, fmt.Errorf("the file is over the limit of %d MiB", maxFile>>20)
	}
	return source, err
}

func (f *File) agent(doc document) (agent *onceward.Agent, err error) {
	agent = &onceward.Agent{
		Name: doc.Name, Instructions: doc.Instructions, MaxSteps: int(doc.MaxSteps), MaxDenials: int(doc.MaxDenials),
		ModelAttempts: int(doc.Model.MaxAttempts), ModelTimeout: time.Duration(doc.Model.Timeout),
		MaxTokens: int64(doc.MaxTokens), MaxTime: time.Duration(doc.MaxTime), ContextTokens: int(doc.ContextTokens), Answer: doc.Answer,
		MaxSessionSteps: int(doc.MaxSessionSteps), MaxSessionTokens: int64(doc.MaxSessionTokens), MaxSessionTime: time.Duration(doc.MaxSessionTime),
		Approvers: doc.Approvers, Gateways: doc.Gateways, UnsignedDecisions: doc.UnsignedDecisions,
	}
	if agent.Model, err = f.model(doc.Model); err != nil {
		return nil, field.In(err, "model")
	}
	for i, entry := range doc.Tools {
		tool, err := f.tool(entry)
		if err != nil {
			return nil, field.In(err, "tools", i)
		}
		agent.Tools = append(agent.Tools, tool)
	}
	if hook := doc.Webhook; hook != nil {
		f.uses(hook.URL, hook.Secret)
		// If a variable is missing, CheckEnvironment keeps a worker from starting.
		if values, err := expand(hook.URL, hook.Secret); err == nil {
			agent.Webhook = &onceward.Webhook{URL: values[0], Secret: values[1]}
		} else if errors.Is(err, template.ErrAbsent) {
			return nil, field.Errorf("webhook", "%w; write a variable as ${NAME}", err)
		}
	}
	return agent, nil
}

func (f *File) addSubAgents(entries []subAgentEntry) error {
	for i, entry := range entries {
		if !filepath.IsAbs(entry.File) {
			entry.File = filepath.Join(filepath.Dir(f.name), entry.File)
		}
		sub, err := load(entry.File, append(slices.Clip(f.above), f.Path))
		if err != nil {
			return field.In(errors.New(err.Error()), "sub_agents", i, "file")
		}
		f.subs = append(f.subs, sub)
		f.Agent.Tools = append(f.Agent.Tools, onceward.SubAgent{Agent: sub.Agent, Description: entry.Description, Approval: entry.Approval.policy()})
		for queue, variables := range sub.variables {
			f.variables[queue] = append(f.variables[queue], variables...)
		}
	}
	return nil
}

// firstSub is the index of the first sub-agent among the agent's tools.
func (f *File) firstSub() int { return len(f.Agent.Tools) - len(f.subs) }

// uses notes the environment variables in templates.
func (f *File) uses(templates ...string) {
	for _, text := range templates {
		_, variables := template.Names(text)
		f.variables[f.queue] = append(f.variables[f.queue], variables...)
	}
}

// expand fills the environment variables of templates that are about no call.
func expand(templates ...string) (values []string, err error) {
	values = make([]string, len(templates))
	for i, text := range templates {
		if values[i], err = template.For(tools.Call{}).Expand(text, nil); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// CheckEnvironment names the variables that this process lacks to be the agent's worker.
func (f *File) CheckEnvironment() error { return f.checkEnvironment("") }

func (f *File) checkEnvironment(queue string) error {
	unset := slices.DeleteFunc(slices.Concat(f.variables[queue], f.variables[everyQueue]), func(name string) bool { return os.Getenv(name) != "" })
	if slices.Sort(unset); len(unset) == 0 {
		return nil
	}
	return f.Locate(fmt.Errorf("its worker needs %s set in the environment", strings.Join(slices.Compact(unset), " and ")))
}

// StartWorker is Client.StartWorker after CheckEnvironment and Connect, with any
// mistake in the agent located in the file. The worker's Stop closes the servers.
func (f *File) StartWorker(ctx context.Context, client *onceward.Client, options onceward.WorkerOptions) (*onceward.Worker, error) {
	if err := f.checkEnvironment(options.Queue); err != nil {
		return nil, err
	}
	connected, err := f.Connect(ctx)
	if err != nil {
		return nil, err
	}
	options.OnStop = append(slices.Clip(options.OnStop), connected.Close)
	worker, err := client.StartWorker(ctx, connected.Agent, options)
	if err != nil {
		connected.Close()
	}
	if errors.Is(err, onceward.ErrInvalid) {
		return nil, connected.locate(err)
	}
	return worker, err
}

// Check returns the agent's tools with every default filled in, and what else an
// operator should know. It connects to the MCP servers for as long as that takes,
// unless this process lacks a variable that the file uses.
func (f *File) Check(ctx context.Context) (specs []tools.Spec, notes []string, err error) {
	unset := f.CheckEnvironment()
	if unset != nil {
		notes = append(notes, unset.Error())
	}
	for _, s := range f.servers {
		if unset != nil {
			notes = append(notes, fmt.Sprintf("until then, the tools of the MCP server %s cannot be listed", s.Name))
		}
		if len(s.entry.AutoApprove)+len(s.entry.AlwaysAllow) > 0 {
			notes = append(notes, fmt.Sprintf("autoApprove and alwaysAllow lift no approval; give those tools of %s an effect or an approval under its tools", s.Name))
		}
	}
	if unset != nil {
		specs, err = f.checkOffline()
		return specs, notes, err
	}
	connected, err := f.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer connected.Close()
	specs, err = connected.Agent.Check()
	return specs, notes, err
}

// Locate adds the file, and the line if there is one, to an error about its agent.
func (f *File) Locate(err error) error {
	place := f.name
	if mistake, ok := errors.AsType[*field.Error](err); ok && f.source != nil {
		if index, ok := toolIndex(mistake); ok && len(f.subs) > 0 && index >= f.firstSub() {
			mistake = &field.Error{Path: slices.Concat([]any{"sub_agents", index - f.firstSub()}, mistake.Path[2:]), Err: mistake.Err}
		}
		var path []string
		for _, step := range mistake.Path {
			path = append(path, fmt.Sprint(step))
		}
		at := f.source.Position(path)
		place, err = fmt.Sprintf("%s:%d:%d", place, at.Line, at.Column), mistake
	} else if syntax, ok := errors.AsType[*yamljson.Error](err); ok {
		place, err = fmt.Sprintf("%s:%d:%d", place, syntax.Line, syntax.Column), errors.New(syntax.Reason)
	}
	return invalid{fmt.Errorf("%s: %w", place, err)}
}

// toolIndex returns the index of the tool that a mistake is in, if it is in one.
func toolIndex(mistake *field.Error) (index int, ok bool) {
	if len(mistake.Path) > 1 && mistake.Path[0] == "tools" {
		index, ok = mistake.Path[1].(int)
	}
	return index, ok
}

type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{e.error, onceward.ErrInvalid} }
