// Package mcptool makes tools of an MCP server's, over stdio or streamable HTTP.
//
// A tool is irreversible, and so needs approval, unless its Settings give it a
// class or the server's hints are trusted. A call is sent once for each attempt
// that the runtime grants: a connection that breaks is replaced for the next call.
//
// A Client has one connection, which all sessions and tenants of its worker share,
// along with any state that the server keeps for it.
package mcptool

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool/process"
	"github.com/onceward/onceward/tools/httptool"
)

// DefaultStartTimeout is the default of Server.StartTimeout.
const DefaultStartTimeout = time.Minute

// Server says how to reach an MCP server, and which of its tools to take.
//
// In Command, Args, Env, Dir, URL and Headers, ${TOKEN} is an environment variable
// of the worker. It is read at each call, and a new value makes a new connection.
type Server struct {
	// Name starts the names of its tools, and tells people who is asking.
	Name string

	// Command and Args start a stdio server.
	Command string
	Args    []string
	// Env is added to the few variables that a program needs to start, such as PATH
	// and HOME. The server sees no others.
	Env map[string]string
	// Dir is its working folder. Empty means the worker's.
	Dir string

	// URL is the endpoint of a streamable HTTP server.
	URL     string
	Headers map[string]string

	// Allow and Deny select tools by the server's names, in which * matches any
	// text. An empty Allow allows all, and Deny wins.
	Allow, Deny []string
	// TrustHints takes the class of a tool that has none from its annotations. A
	// write still needs approval unless it is idempotent and not destructive.
	TrustHints bool
	// Tools holds settings by the server's names for its tools.
	Tools map[string]Settings

	// StartTimeout bounds connecting and listing the tools. Zero means
	// DefaultStartTimeout.
	StartTimeout time.Duration
	// Timeout bounds one attempt of the tools that set none. Zero means
	// tools.DefaultTimeout.
	Timeout time.Duration
}

// Settings is what the operator says about one tool.
type Settings struct {
	// Name is what the model calls. Empty means that Server.ToolName makes one.
	Name string
	// Description replaces the server's, unless it is empty.
	Description string
	// Effect is the class. Empty means irreversible, or what trusted hints say.
	Effect tools.Effect
	tools.Options

	// Refusals lists regular expressions for the errors by which the tool says that
	// it applied nothing. Any other error of a write is ambiguous.
	Refusals []string
	// AsksFirst promises that the tool changes nothing until its questions are
	// answered, which MCP does not. Without it, an irreversible tool that has asked
	// is reconciled before it is sent the answer.
	AsksFirst bool

	httptool.Lookups
	Undo *tools.Undo
}

// Check reports the first mistake that shows without connecting.
func (s Server) Check() error {
	stdio := s.Command != ""
	switch {
	case s.Name == "":
		return errors.New("the server has no name")
	case !stdio && s.URL == "":
		return errors.New("has no command and no url; set one")
	case stdio && s.URL != "":
		return field.Errorf("url", "cannot stand beside command; remove one")
	case stdio && len(s.Headers) > 0:
		return field.Errorf("headers", "are for a server with a url; give a command its secrets in env")
	case !stdio && len(s.Args)+len(s.Env) > 0:
		return field.Errorf("url", "takes no args and no env; give it its secrets in headers")
	case s.StartTimeout < 0:
		return field.Errorf("start_timeout", "must be positive")
	}
	if _, err := s.resolve(template.Rehearsal(nil)); err != nil {
		return err
	}
	// Hints are not known yet. These are the ones under which every setting is valid.
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		if _, _, err := s.define(listed{Name: name, Annotations: mcp.ToolAnnotations{IdempotentHint: true}}); err != nil {
			return field.In(err, "tools", name)
		}
	}
	return nil
}

// inherited lists the worker's variables that a stdio server gets unasked.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "LC_ALL", "TZ",
	"APPDATA", "LOCALAPPDATA", "USERPROFILE", "SYSTEMROOT", "SYSTEMDRIVE", "PATHEXT", "TEMP",
}

// address is how to reach a server, with today's variables filled in.
type address struct {
	argv, env []string
	dir       string
	url       *url.URL
	headers   map[string]string
}

func (s Server) resolve(scope *template.Scope) (a address, err error) {
	note := func(mistake error, path ...any) { err = cmp.Or(err, field.In(mistake, path...)) }
	fill := func(text string, path ...any) string {
		value, unfilled := scope.Variables(text)
		note(unfilled, path...)
		return value
	}
	if s.URL != "" {
		a.url, _ = url.Parse(fill(s.URL, "url"))
		if valid := a.url != nil && (a.url.Scheme == "http" || a.url.Scheme == "https"); !valid && (!scope.Dry || s.URL[0] != '$') {
			note(errors.New("must be a URL that starts with http:// or https://"), "url")
		}
		a.headers = map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
			scope.Conceal(name, s.Headers[name])
			a.headers[name] = fill(s.Headers[name], "headers", name)
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(a.headers[name]) {
				note(errors.New("is not a valid header"), "headers", name)
			}
		}
		return a, err
	}

	a.argv, a.dir = []string{fill(s.Command, "command")}, fill(s.Dir, "cwd")
	for i, arg := range s.Args {
		a.argv = append(a.argv, fill(arg, "args", i))
	}
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			a.env = append(a.env, name+"="+value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		scope.Conceal(name, s.Env[name])
		note(process.CheckVariable(name), "env", name)
		a.env = append(a.env, name+"="+fill(s.Env[name], "env", name))
	}
	return a, err
}
