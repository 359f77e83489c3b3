// Package yamljson turns a YAML document into JSON, keeping the order of keys, the
// digits of numbers, and the place in the source of every value.
package yamljson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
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
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	if err = decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, &Error{Position{1, 1}, "the file is empty"}
	}
	if err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, syntaxError(source, err)
	case err == nil && second.Content[0].Tag != "!!null":
		return nil, errorAt(second.Content[0], "a second YAML document begins here; keep one to a file")
	}
	c := converter{positions: map[string]Position{}}
	err = c.convert(first.Content[0], nil)
	return &Document{JSON: c.out.Bytes(), positions: c.positions}, err
}

var linePrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError finds the line of a mistake. The parser's own message has none, or that of
// the block around it, so this looks for the first line that brings the message about.
func syntaxError(source []byte, err error) error {
	lines := bytes.SplitAfter(source, []byte("\n"))
	reason := linePrefix.ReplaceAllString(err.Error(), "")
	line := 1 + sort.Search(len(lines)-1, func(n int) bool {
		err := yaml.Unmarshal(bytes.Join(lines[:n+1], nil), new(yaml.Node))
		return err != nil && strings.HasSuffix(err.Error(), reason)
	})
	fix := "indent with spaces, and quote text that holds any of : { } # *"
	if at := falseSpace.FindIndex(source); at != nil {
		line, reason, fix = bytes.Count(source[:at[0]], []byte("\n"))+1, "this line has a no-break space", "type a plain space in its place"
	}
	return &Error{Position{line, 1}, "not valid YAML: " + reason + "; " + fix}
}

type converter struct {
	out       bytes.Buffer
	positions map[string]Position
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &Error{Position{node.Line, node.Column}, fmt.Sprintf(format, args...)}
}

func (c *converter) convert(node *yaml.Node, path []string) error {
	node = cmp.Or(node.Alias, node)
	if len(path) > jsonx.MaxDepth || c.out.Len() > maxJSON {
		return errorAt(node, "the document is nested more than %d deep, or expands past %d MiB", jsonx.MaxDepth, maxJSON>>20)
	}
	switch node.ShortTag() {
	case "!!map":
		members, err := members(node, 0)
		if err != nil {
			return err
		}
		return c.list('{', '}', len(members), func(i int) error {
			key := members[i].key
			c.out.Write(append(jsonx.Must(key.Value), ':'))
			return c.child(key, members[i].value, append(path, key.Value))
		})
	case "!!seq":
		return c.list('[', ']', len(node.Content), func(i int) error {
			return c.child(node.Content[i], node.Content[i], append(path, fmt.Sprint(i)))
		})
	case "!!null":
		c.out.WriteString("null")
	case "!!str", "!!timestamp":
		c.out.Write(jsonx.Must(node.Value))
	case "!!bool":
		c.out.Write(jsonx.Must(strings.EqualFold(node.Value, "true")))
	case "!!int", "!!float":
		// What JSON would read otherwise, such as 007, stays the text that it was.
		c.out.Write(jsonx.OrText([]byte(node.Value)))
	default:
		return errorAt(node, "a YAML tag is not supported here; quote the value")
	}
	return nil
}

func (c *converter) child(at, value *yaml.Node, path []string) error {
	c.positions[pathKey(path)] = Position{at.Line, at.Column}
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

type member struct{ key, value *yaml.Node }

// members lists a mapping's own members, then those that it merges in with <<.
func members(mapping *yaml.Node, depth int) (all []member, err error) {
	var merged []member
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], cmp.Or(pair[1].Alias, pair[1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(key, "this is not a name; quote text that holds { or [")
		case seen[key.Value]:
			return nil, errorAt(key, "%s is set twice; remove one", key.Value)
		case key.Tag != "!!merge":
			all = append(all, member{key, value})
		case value.Kind != yaml.MappingNode || depth > 8:
			return nil, errorAt(key, "<< takes one mapping, such as *defaults")
		default:
			if merged, err = members(value, depth+1); err != nil {
				return nil, err
			}
		}
		seen[key.Value] = true
	}
	return append(all, slices.DeleteFunc(merged, func(m member) bool { return seen[m.key.Value] })...), nil
}
