package mcptool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/schema"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

// listed is a tool as tools/list describes it. Unlike mcp.Tool, it keeps the
// digits in its schemas.
type listed struct {
	Name        string              `json:"name"`
	Description string              `json:"description"`
	Input       json.RawMessage     `json:"inputSchema"`
	Output      json.RawMessage     `json:"outputSchema"`
	Annotations mcp.ToolAnnotations `json:"annotations"`
}

const (
	maxName   = 64
	hashChars = 8
)

var unsafeInName = regexp.MustCompile(`^[^a-zA-Z_]|[^a-zA-Z0-9_-]`)

// ToolName returns what the model calls one of the server's tools: SERVER_TOOL,
// unless its Settings name it. If a provider would refuse that, it is made safe and
// ends in a hash of the real names. It never depends on the server's other tools.
func (s Server) ToolName(tool string) string {
	if name := s.Tools[tool].Name; name != "" {
		return name
	}
	name := s.Name + "_" + tool
	if len(name) <= maxName && !unsafeInName.MatchString(name) {
		return name
	}
	return text.Head(unsafeInName.ReplaceAllString(name, "_"), maxName-hashChars-1) + "_" + jsonx.Digest([]string{s.Name, tool})[:hashChars]
}

// matches reports whether name fits a pattern in which * is any text.
func matches(pattern, name string) bool {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`).MatchString(name)
}

func (s Server) takes(name string) bool {
	fits := func(pattern string) bool { return matches(pattern, name) }
	return (len(s.Allow) == 0 || slices.ContainsFunc(s.Allow, fits)) && !slices.ContainsFunc(s.Deny, fits)
}

// checkNames refuses a name that the server does not list. Misspelt, it would leave
// a tool without the denial or the policy that was meant for it.
func (s Server) checkNames(names []string) (err error) {
	check := func(name string, path ...any) {
		if err == nil && !slices.Contains(names, name) {
			err = field.In(fmt.Errorf("the server has no tool %q; it has %s", name, text.Cut(strings.Join(names, ", "), 2000)), path...)
		}
	}
	for i, pattern := range slices.Concat(s.Allow, s.Deny) {
		switch {
		case strings.Contains(pattern, "*"):
		case i < len(s.Allow):
			check(pattern, "allow", i)
		default:
			check(pattern, "deny", i-len(s.Allow))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		check(name, "tools", name)
	}
	return err
}

// adopt makes specs of the tools that the operator takes, in an order that does not
// depend on the server's.
func (c *Client) adopt(list []listed) error {
	slices.SortFunc(list, func(a, b listed) int { return strings.Compare(a.Name, b.Name) })
	var names []string
	for _, l := range list {
		names = append(names, l.Name)
	}
	if err := c.server.checkNames(names); err != nil {
		return err
	}
	owners := map[string]string{}
	for _, l := range list {
		if !c.server.takes(l.Name) {
			continue
		}
		spec, t, err := c.server.define(l)
		if err == nil {
			err = c.server.Tools[l.Name].Attach(&spec, httptool.Request{})
		}
		if other, taken := owners[spec.Name]; err == nil && taken {
			err = fmt.Errorf("would be called %s, as %q is; give one a name", spec.Name, other)
		}
		if err != nil {
			return field.In(err, "tools", l.Name)
		}
		t.client, owners[spec.Name] = c, l.Name
		c.specs = append(c.specs, spec)
	}
	return nil
}

// define applies the operator's settings to a listed tool. The spec runs the
// returned tool, which has no client yet.
func (s Server) define(l listed) (tools.Spec, *tool, error) {
	settings, t := s.Tools[l.Name], &tool{name: l.Name}
	spec := tools.Spec{
		Name: s.ToolName(l.Name), Description: cmp.Or(settings.Description, l.Description), Effect: settings.Effect,
		Input: l.Input, Output: l.Output, Options: settings.Options, Undo: settings.Undo, Run: t.run,
	}
	spec.Timeout = cmp.Or(spec.Timeout, s.Timeout)
	if string(spec.Output) == "null" {
		spec.Output = nil
	}
	switch hints := l.Annotations; {
	case spec.Effect != "":
	case s.TrustHints && hints.ReadOnlyHint:
		spec.Effect = tools.ReadOnly
	case s.TrustHints && hints.IdempotentHint:
		spec.Effect = tools.Idempotent
		if destructive := hints.DestructiveHint == nil || *hints.DestructiveHint; destructive && spec.Approval.When.String() == "" {
			spec.Approval.When = approval.Always()
		}
	default:
		spec.Effect = tools.Irreversible
	}
	t.effect, t.asksFirst = spec.Effect, settings.AsksFirst || !spec.Effect.Writes()

	for i, pattern := range settings.Refusals {
		refusal, err := regexp.Compile(pattern)
		if err != nil || refusal.MatchString("") {
			return spec, t, field.In(fmt.Errorf("%q must be a regular expression that only some errors match, such as ^Access denied", pattern), "refusals", i)
		}
		t.refusals = append(t.refusals, refusal)
	}
	for _, raw := range []json.RawMessage{spec.Input, spec.Output} {
		if _, err := schema.Compile(raw); err != nil {
			return spec, t, fmt.Errorf("the server's schema for it cannot be used: %w; add the tool to deny", err)
		}
	}
	return spec, t, cmp.Or(spec.Check(), field.In(spec.Approval.WithDefaults(true, nil).Check(), "approval"))
}
