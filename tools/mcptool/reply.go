package mcptool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/message"
)

// reply is the result of tools/call. mcp.CallToolResult would round its numbers,
// and lose all of it to one block of a type that the SDK does not know.
type reply struct {
	Content    []json.RawMessage `json:"content"`
	Structured json.RawMessage   `json:"structuredContent"`
	IsError    bool              `json:"isError"`
	Meta       json.RawMessage   `json:"_meta"`

	ResultType    string `json:"resultType"`
	RequestState  string `json:"requestState"`
	InputRequests map[string]struct {
		Method string      `json:"method"`
		Params elicitation `json:"params"`
	} `json:"inputRequests"`
}

// block is one piece of content, or the resource that is embedded in one.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	MIMEType string `json:"mimeType"`
	Data     []byte `json:"data"`
	Blob     []byte `json:"blob"`
	URI      string `json:"uri"`
	Name     string `json:"name"`
	Resource *block `json:"resource"`
}

// respond maps structured content to the output, content to parts, and _meta to metadata.
func (r *reply) respond(secrets *template.Scope, t *tool) (out result) {
	redact := func(raw json.RawMessage) json.RawMessage { return jsonx.OrText([]byte(secrets.Redact(string(raw)))) }
	structured, _ := jsonx.Decode(r.Structured)
	if structured != nil {
		out.Output = redact(r.Structured)
	}
	for _, raw := range r.Content {
		if p := part(raw); p.Kind != message.KindText || !repeats(p.Text, structured) {
			p.Text = secrets.Redact(p.Text)
			out.Parts = append(out.Parts, p)
		}
	}
	out.Metadata = map[string]any{"mcp_server": t.client.server.Name, "mcp_tool": t.name}
	if len(r.Meta) > 0 {
		out.Metadata["mcp_meta"] = redact(r.Meta)
	}
	return out
}

func (r *reply) errorText(secrets *template.Scope) string {
	var lines []string
	for _, raw := range r.Content {
		lines = append(lines, part(raw).Text)
	}
	return secrets.Redact(cmp.Or(strings.TrimSpace(strings.Join(lines, "\n")), string(r.Structured), "the tool failed and did not say why"))
}

func part(raw json.RawMessage) message.Part {
	var b block
	switch err := json.Unmarshal(raw, &b); {
	case err != nil:
	case b.Type == "text":
		return message.Text(b.Text)
	case b.Type == "image" || b.Type == "audio":
		return message.File(b.MIMEType, b.Data)
	case b.Type == "resource_link":
		return message.Text(strings.TrimSpace(fmt.Sprintf("A link to the resource %s %s", b.URI, b.Name)))
	case b.Resource != nil && b.Resource.Blob != nil:
		return message.File(cmp.Or(b.Resource.MIMEType, "application/octet-stream"), b.Resource.Blob)
	case b.Resource != nil:
		return message.Text(fmt.Sprintf("The resource %s:\n%s", b.Resource.URI, b.Resource.Text))
	}
	return message.Text(fmt.Sprintf("[Content of type %.40q was left out: it could not be read.]", b.Type))
}

// repeats reports whether text is only the copy of structured content that servers
// add for older clients: its JSON, or the text of its one member.
func repeats(text string, structured any) bool {
	if members, ok := structured.(map[string]any); ok && len(members) == 1 && slices.Collect(maps.Values(members))[0] == any(text) {
		return true
	}
	value, _ := jsonx.Decode([]byte(text))
	return structured != nil && json.Valid([]byte(text)) && reflect.DeepEqual(value, structured)
}
