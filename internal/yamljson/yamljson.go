// Package yamljson turns a YAML document into JSON, keeping the order of keys, the
// digits of numbers, and the place in the source of every value.
package yamljson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/internal/jsonx"
)

// maxJSON bounds what aliases can expand to.
const maxJSON = 16 << 20

// Position is a place in the source, counted from one.
type Position struct{ Line, Column int }

// Error is a mistake at a place.
type Error struct {
	Position
	Reason string
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Reason) }

// Document is a converted document.
type Document struct {
	JSON      json.RawMessage
	positions map[string]Position
}

// Position returns the place of the value at path or, if there is none, of the
// nearest value that would hold it.
func (d *Document) Position(path []string) Position {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if at, ok := d.positions[pathKey(path)]; ok {
			return at
		}
	}
	return Position{1, 1}
}

var separators = strings.NewReplacer("_", "", "-", "")

// pathKey ignores what the agent file's field names do: case, dashes and underscores.
func pathKey(path []string) string {
	return separators.Replace(strings.ToLower(strings.Join(path, "\x00")))
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// falseSpace matches a no-break space in an indent or after a key, as pasted from a web page.
var falseSpace = regexp.MustCompile(`(?m)^[ -]*([\w-]+:)?\x{a0}`)

// Parse converts UTF-8, or UTF-16 with a byte order mark.
func Parse(source []byte) (*Document, error) {
	source, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), source)
	if err != nil {
		return nil, err
	}
	source = []byte(lineEnds.Replace(string(source)))
	for i, line := range bytes.Split(source, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &Error{Position{i + 1, 1}, "the file is not UTF-8 text; save it as UTF-8"}
		}
	}
	file, err := parser.ParseBytes(source, 0)
	if at := falseSpace.FindIndex(source); err != nil && at != nil {
		line := bytes.Count(source[:at[0]], []byte("\n")) + 1
		return nil, &Error{Position{line, 1}, "not valid YAML: this line has a no-break space; type a plain space in its place"}
	}
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		at := syntax.GetToken().Position
		fix := "indent with spaces, and quote text that holds any of : { } #"
		if strings.Contains(syntax.GetMessage(), "already defined") {
			fix = "remove one"
		}
		return nil, &Error{Position{at.Line, at.Column}, "not valid YAML: " + syntax.GetMessage() + "; " + fix}
	}
	if err != nil {
		return nil, err
	}

	documents := slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil || d.Body.Type() == ast.DirectiveType })
	switch len(documents) {
	case 0:
		return nil, &Error{Position{1, 1}, "the file is empty"}
	case 1:
	default:
		return nil, errorAt(documents[1].Body, "a second YAML document begins here; keep one to a file")
	}
	c := converter{positions: map[string]Position{}, anchors: map[string]ast.Node{}}
	err = c.convert(documents[0].Body, nil)
	return &Document{JSON: c.out.Bytes(), positions: c.positions}, err
}

type converter struct {
	out       bytes.Buffer
	positions map[string]Position
	anchors   map[string]ast.Node
}

func positionOf(node ast.Node) Position {
	if mapping, ok := node.(*ast.MappingNode); ok && len(mapping.Values) > 0 {
		node = mapping.Values[0].Key
	}
	at := node.GetToken().Position
	return Position{at.Line, at.Column}
}

func errorAt(node ast.Node, format string, args ...any) error {
	return &Error{positionOf(node), fmt.Sprintf(format, args...)}
}

// resolve looks through anchors and aliases.
func (c *converter) resolve(node ast.Node) (ast.Node, error) {
	switch node := node.(type) {
	case *ast.AnchorNode:
		c.anchors[node.Name.GetToken().Value] = node.Value
		return node.Value, nil
	case *ast.AliasNode:
		if target, ok := c.anchors[node.Value.GetToken().Value]; ok {
			return target, nil
		}
		return nil, errorAt(node, "no anchor is named %s; quote text that starts with *", node.Value.GetToken().Value)
	}
	return node, nil
}

func (c *converter) convert(node ast.Node, path []string) error {
	node, err := c.resolve(node)
	if err != nil {
		return err
	}
	if len(path) > jsonx.MaxDepth || c.out.Len() > maxJSON {
		return errorAt(node, "the document is nested more than %d deep, or expands past %d MiB", jsonx.MaxDepth, maxJSON>>20)
	}
	switch node := node.(type) {
	case *ast.MappingNode:
		members, err := c.members(node, 0)
		if err != nil {
			return err
		}
		return c.list('{', '}', len(members), func(i int) error {
			key := members[i].Key.GetToken().Value
			c.out.Write(append(jsonx.Must(key), ':'))
			return c.child(members[i].Key, members[i].Value, append(path, key))
		})
	case *ast.SequenceNode:
		return c.list('[', ']', len(node.Values), func(i int) error {
			return c.child(node.Values[i], node.Values[i], append(path, fmt.Sprint(i)))
		})
	case *ast.NullNode:
		c.out.WriteString("null")
	case *ast.BoolNode:
		c.out.Write(jsonx.Must(node.Value))
	case *ast.LiteralNode:
		c.out.Write(jsonx.Must(node.Value.Value))
	case *ast.StringNode:
		c.out.Write(jsonx.Must(node.Value))
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		// What JSON would read otherwise, such as 007, stays the text that it was.
		c.out.Write(jsonx.OrText([]byte(node.GetToken().Value)))
	default:
		return errorAt(node, "a YAML %s is not supported here; quote the value", strings.ToLower(node.Type().String()))
	}
	return nil
}

func (c *converter) child(at, value ast.Node, path []string) error {
	c.positions[pathKey(path)] = positionOf(at)
	return c.convert(value, path)
}

func (c *converter) list(begin, end byte, n int, item func(int) error) error {
	c.out.WriteByte(begin)
	for i := range n {
		if i > 0 {
			c.out.WriteByte(',')
		}
		if err := item(i); err != nil {
			return err
		}
	}
	return c.out.WriteByte(end)
}

// members lists a mapping's own members, then those that it merges in with <<.
func (c *converter) members(mapping *ast.MappingNode, depth int) ([]*ast.MappingValueNode, error) {
	members := slices.DeleteFunc(slices.Clone(mapping.Values), func(m *ast.MappingValueNode) bool { return m.Key.IsMergeKey() })
	for _, merge := range mapping.Values {
		if !merge.Key.IsMergeKey() {
			continue
		}
		target, err := c.resolve(merge.Value)
		if err != nil {
			return nil, err
		}
		source, ok := target.(*ast.MappingNode)
		if !ok || depth > 8 {
			return nil, errorAt(merge.Key, "<< takes one mapping, such as *defaults")
		}
		merged, err := c.members(source, depth+1)
		if err != nil {
			return nil, err
		}
		for _, m := range merged {
			if !slices.ContainsFunc(members, func(own *ast.MappingValueNode) bool { return own.Key.GetToken().Value == m.Key.GetToken().Value }) {
				members = append(members, m)
			}
		}
	}
	return members, nil
}
