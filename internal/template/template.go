// Package template fills the placeholders of HTTP and command tools: {order} is
// an argument, {$key} a fact about the call, and ${TOKEN} an environment
// variable of the worker. {{order}} is the text {order}.
//
// A template is expanded in one pass, so a value is never taken for a
// placeholder. Escaping is the caller's, who knows where the value will stand.
package template

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/tools"
)

const (
	variablePattern = `\$\{(?:env:)?([A-Za-z_]\w*)\}`
	pathPattern     = `\$?[\pL_][\pL\pN_-]*(?:\.[\pL\pN_-]+)*`
)

var (
	variable = regexp.MustCompile(variablePattern)
	// placeholder's groups are a variable, a path, and the text of an escape.
	placeholder = regexp.MustCompile(variablePattern + `|\{(` + pathPattern + `)\}|\{(\{` + pathPattern + `\})\}`)
)

// facts lists the placeholders that every call has.
var facts = []string{"$key", "$tenant", "$session", "$requester"}

// ErrAbsent means that a placeholder names a value that the call does not have.
var ErrAbsent = errors.New("is missing")

// Names returns the first step of each placeholder in text, and the environment
// variables that it reads.
func Names(text string) (names, variables []string) {
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			variables = append(variables, match[1])
		} else if match[2] != "" {
			root, _, _ := strings.Cut(match[2], ".")
			names = append(names, root)
		}
	}
	return names, variables
}

// Check reports a placeholder that is neither a fact nor one of known.
func Check(text string, known []string) error {
	names, _ := Names(text)
	for _, name := range names {
		if all := slices.Concat(known, facts); !slices.Contains(all, name) {
			return fmt.Errorf("{%s} is not known here; use one of {%s}, or write {{%[1]s}} for the text itself", name, strings.Join(all, "}, {"))
		}
	}
	return nil
}

// Scope holds the values for one call.
type Scope struct {
	values map[string]json.RawMessage
	// Dry is set in the scope of a Rehearsal.
	Dry bool
	// secrets is ordered longest first, so that none is blanked out only in part.
	secrets []string
}

// For returns the scope of a call.
func For(call tools.Call) *Scope {
	s := &Scope{values: map[string]json.RawMessage{}}
	_ = json.Unmarshal(call.Arguments, &s.values) // They are a validated object.
	for i, fact := range []string{call.Key, call.Tenant, call.Session, call.Requester} {
		s.values[facts[i]] = jsonx.Must(fact)
	}
	return s
}

// Rehearsal returns a scope in which facts and variables have made-up values, to
// check arguments before there is a call, and without the worker's environment.
func Rehearsal(arguments json.RawMessage) *Scope {
	s := For(tools.Call{Key: "k", Tenant: "t", Session: "s", Requester: "r", Arguments: arguments})
	s.Dry = true
	return s
}

// With adds a value, such as "$output".
func (s *Scope) With(name string, value json.RawMessage) *Scope {
	s.values[name] = value
	return s
}

// Whole returns the JSON value of text, if text is one placeholder and no more.
// The value is nil if the call does not have it.
func (s *Scope) Whole(text string) (value json.RawMessage, ok bool) {
	match := placeholder.FindStringSubmatch(text)
	if match == nil || match[0] != text || match[2] == "" {
		return nil, false
	}
	return s.lookup(match[2]), true
}

func (s *Scope) lookup(path string) json.RawMessage {
	steps := strings.Split(path, ".")
	value := s.values[steps[0]]
	for _, step := range steps[1:] {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(value, &members) // What is not an object has no members.
		value = members[step]
	}
	return value
}

// Text is a JSON value as text: a string's content, or any other value's JSON.
func Text(value json.RawMessage) string {
	var text string
	if len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}

// Texts is Text of each item of a list, or of a value that is not one. Null and an
// absent value have none.
func Texts(value json.RawMessage) (texts []string) {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil && value != nil {
		items = []json.RawMessage{value}
	}
	for _, item := range items {
		texts = append(texts, Text(item))
	}
	return texts
}

// Escape makes a value safe to follow the text before it.
type Escape func(before, value string) (string, error)

// Expand fills text. The call's values go through escape, if it is not nil.
// Variables are the operator's own, and go in as they are.
func (s *Scope) Expand(text string, escape Escape) (string, error) {
	var out strings.Builder
	last := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[last:at[0]])
		last = at[1]
		var value string
		var err error
		if at[2] >= 0 {
			value, err = s.variable(text[at[2]:at[3]])
		} else if at[6] >= 0 {
			value = text[at[6]:at[7]]
		} else if raw := s.lookup(text[at[4]:at[5]]); raw == nil || string(raw) == "null" {
			err = ErrAbsent
		} else if value = Text(raw); escape != nil {
			value, err = escape(out.String(), value)
		}
		if err != nil {
			return "", fmt.Errorf("%s %w", text[at[0]:at[1]], err)
		}
		out.WriteString(value)
	}
	return out.String() + text[last:], nil
}

// Variables fills the variables of text, and takes all other braces as they are.
func (s *Scope) Variables(text string) (_ string, err error) {
	if strings.Contains(variable.ReplaceAllString(text, ""), "${") {
		return "", errors.New("has a ${ that is not a variable; write one as ${NAME}")
	}
	text = variable.ReplaceAllStringFunc(text, func(one string) string {
		value, unset := s.Expand(one, nil)
		err = cmp.Or(err, unset)
		return value
	})
	return text, err
}

func (s *Scope) variable(name string) (string, error) {
	if s.Dry {
		return "x", nil
	}
	value := os.Getenv(name)
	if value == "" {
		return "", errors.New("is not set in the worker's environment")
	}
	if name != "PATH" {
		s.hide(value)
	}
	return value, nil
}

// JSON fills the strings of a JSON template. A string that is one placeholder
// becomes that value, of whatever type; a member whose value is missing is left out.
func (s *Scope) JSON(template json.RawMessage) (json.RawMessage, error) {
	value, err := jsonx.Decode(template)
	if err == nil {
		value, err = s.fill(value)
	}
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(value)
}

func (s *Scope) fill(value any) (_ any, err error) {
	switch value := value.(type) {
	case string:
		if raw, whole := s.Whole(value); whole && raw != nil {
			return raw, nil
		}
		return s.Expand(value, nil)
	case []any:
		for i, item := range value {
			if value[i], err = s.fill(item); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		for key, member := range value {
			if text, ok := member.(string); ok {
				if raw, whole := s.Whole(text); whole && raw == nil {
					delete(value, key)
					continue
				}
			}
			if value[key], err = s.fill(member); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}
