package agentfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/mcptool"
)

const serversField = "mcp_servers"

// server is an MCP server of the file.
type server struct {
	mcptool.Server
	entry serverEntry
}

func (f *File) addServers(entries map[string]serverEntry) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if entries[name].Disabled {
			continue
		}
		s, err := f.server(name, entries[name])
		if err != nil {
			return field.In(err, serversField, name)
		}
		f.servers = append(f.servers, server{s, entries[name]})
	}
	return nil
}

func (f *File) server(name string, e serverEntry) (mcptool.Server, error) {
	f.uses(slices.Concat(e.Args, slices.Collect(maps.Values(e.Env)), slices.Collect(maps.Values(e.Headers)), []string{e.Command, e.Cwd, e.URL})...)
	s := mcptool.Server{
		Name: name, Command: e.Command, Args: e.Args, Env: e.Env, Dir: f.folder(e.Cwd), URL: e.URL, Headers: e.Headers,
		Allow: e.Allow, Deny: e.Deny, TrustHints: e.TrustHints, Tools: map[string]mcptool.Settings{},
		StartTimeout: time.Duration(e.StartTimeout), Timeout: time.Duration(e.Timeout),
	}
	for _, tool := range slices.Sorted(maps.Keys(e.Tools)) {
		entry := e.Tools[tool]
		options, err := entry.options()
		if err != nil {
			return s, field.In(err, "tools", tool)
		}
		s.Tools[tool] = mcptool.Settings{
			Name: entry.Name, Description: entry.Description, Effect: entry.effect(), Options: options,
			Refusals: entry.Refusals, AsksFirst: entry.AsksFirst, Lookups: f.lookups(entry.toolSettings),
		}
	}
	return s, cmp.Or(e.checkType(), s.Check())
}

func (e serverEntry) checkType() error {
	switch kind := strings.NewReplacer("-", "", "_", "").Replace(string(e.Type)); {
	case kind == "", kind == "stdio" && e.URL == "", (kind == "http" || kind == "streamablehttp") && e.Command == "":
		return nil
	case kind == "sse":
		return field.Errorf("type", "the older SSE transport is not supported; use http, with the server's streamable HTTP url")
	}
	return field.Errorf("type", "must be stdio, with a command, or http, with a url")
}

// checkOffline checks the agent without its servers' tools, and returns its own. An
// undo that names no tool of the file's is taken to name a server's until Connect.
func (f *File) checkOffline() ([]tools.Spec, error) {
	agent, own := *f.Agent, len(f.Agent.Tools)
	agent.Tools = slices.Clone(agent.Tools)
	known, wanted := map[string]bool{}, []string{}
	for _, tool := range agent.Tools {
		spec, _ := tool.Spec() // The agent's check reports the error.
		if known[spec.Name] = true; spec.Undo != nil {
			wanted = append(wanted, spec.Undo.Tool)
		}
	}
	for _, name := range wanted {
		standIn := tools.Spec{Name: name, Effect: tools.Idempotent, Run: func(context.Context, tools.Call) (r tools.Result[json.RawMessage], _ error) {
			return r, errors.ErrUnsupported
		}}
		if len(f.servers) > 0 && !known[name] && standIn.Check() == nil {
			agent.Tools, known[name] = append(agent.Tools, standIn), true
		}
	}
	specs, err := agent.Check()
	return specs[:min(own, len(specs))], err
}

// Connected is a file's agent with the tools of its MCP servers.
type Connected struct {
	Agent *onceward.Agent

	file    *File
	clients []*mcptool.Client
	subs    []*Connected
	// origins holds the place in the file of each server's tool, by its index in Agent.Tools.
	origins map[int][]any
}

// Connect starts or reaches the file's MCP servers, and checks the whole agent. Its
// errors are as Load's.
func (f *File) Connect(ctx context.Context) (*Connected, error) {
	agent := *f.Agent
	agent.Tools = slices.Clone(agent.Tools)
	c := &Connected{Agent: &agent, file: f, clients: make([]*mcptool.Client, len(f.servers)), origins: map[int][]any{}}
	errs := make([]error, len(f.servers))
	var connecting sync.WaitGroup
	for i, s := range f.servers {
		connecting.Go(func() { c.clients[i], errs[i] = mcptool.Connect(ctx, s.Server) })
	}
	connecting.Wait()
	for i, s := range f.servers {
		if errs[i] == nil {
			errs[i] = c.add(s, c.clients[i])
		}
		errs[i] = field.In(errs[i], serversField, s.Name)
	}
	err := cmp.Or(errs...)
	for i, sub := range f.subs {
		if err == nil {
			err = c.connectSub(ctx, i, sub)
		}
	}
	if err == nil {
		_, err = agent.Check()
	}
	if err != nil {
		c.Close()
		return nil, c.locate(err)
	}
	return c, nil
}

// connectSub gives the nth sub-agent the tools of its own servers.
func (c *Connected) connectSub(ctx context.Context, n int, file *File) error {
	connected, err := file.Connect(ctx)
	if err != nil {
		return field.In(errors.New(err.Error()), "sub_agents", n, "file")
	}
	at := c.file.firstSub() + n
	sub, _ := c.Agent.Tools[at].(onceward.SubAgent)
	sub.Agent = connected.Agent
	c.Agent.Tools[at], c.subs = sub, append(c.subs, connected)
	return nil
}

// add gives the agent a server's tools. An undo is compiled only now, because it is
// checked against the server's schema.
func (c *Connected) add(s server, client *mcptool.Client) error {
	for _, tool := range client.Tools() {
		spec, err := tool.Spec()
		origin := []any{serversField, s.Name, "tools", spec.Name}
		for name, entry := range s.entry.Tools {
			if s.ToolName(name) == spec.Name {
				origin[len(origin)-1] = name
				spec.Undo, err = entry.Undo.compile(spec.Input)
				err = field.In(err, "tools", name, "undo")
			}
		}
		if err != nil {
			return err
		}
		c.origins[len(c.Agent.Tools)] = origin
		c.Agent.Tools = append(c.Agent.Tools, spec)
	}
	return nil
}

// locate is File.Locate for an agent that has more tools than the file lists.
func (c *Connected) locate(err error) error {
	if mistake, ok := errors.AsType[*field.Error](err); ok {
		if index, ok := toolIndex(mistake); ok && c.origins[index] != nil {
			err = field.In(mistake.Err, slices.Concat(c.origins[index], mistake.Path[2:])...)
		}
	}
	return c.file.Locate(err)
}

// Close waits for running calls, and then closes the servers.
func (c *Connected) Close() {
	var closing sync.WaitGroup
	for _, client := range c.clients {
		if client != nil {
			closing.Go(client.Close)
		}
	}
	for _, sub := range c.subs {
		closing.Go(sub.Close)
	}
	closing.Wait()
}
