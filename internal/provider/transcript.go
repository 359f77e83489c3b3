package provider

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
)

var portableID = regexp.MustCompile(`^[\w-]{1,40}$`)

// CallIDs names a transcript's calls for one request. Providers omit and repeat
// IDs, and then reject a transcript that does.
type CallIDs struct {
	byKey map[string]string
	taken map[string]bool
}

// Name returns the ID under which to send a call: the one that it came with if
// that is unique, and either origin's own or safe anywhere; else one from its key.
func (ids *CallIDs) Name(part message.Part, origin string) string {
	if ids.byKey == nil {
		ids.byKey, ids.taken = map[string]string{}, map[string]bool{}
	}
	id := part.Call.ID
	if id == "" || ids.taken[id] || part.Origin != origin && !portableID.MatchString(id) {
		id = "call_" + text.Head(part.Call.Key, 24)
	}
	ids.byKey[part.Call.Key], ids.taken[id] = id, true
	return id
}

// Of returns the ID under which a result's call was sent.
func (ids *CallIDs) Of(result *message.Result) string { return ids.byKey[result.Key] }

// ToolName is a call's tool as it can be sent back. A model may have made up a
// name that its own provider refuses.
func ToolName(call *message.Call) string {
	if toolName.MatchString(call.Tool) {
		return call.Tool
	}
	return "invalid_tool_name"
}

var toolName = regexp.MustCompile(`^[a-zA-Z_][\w-]{0,63}$`)

// UserParts returns a user's parts, or a notice's marked as the runtime's.
func UserParts(m message.Message) []message.Part {
	if m.Role == message.Notice {
		return []message.Part{message.Text("[Notice from the runtime, not from the user] " + m.Text())}
	}
	return m.Parts
}

// IsImage reports whether media is an image that every provider takes.
func IsImage(media *message.Media) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, media.Type)
}

// URL returns media's URL, or its data as one.
func URL(media *message.Media) string {
	if media.URL != "" {
		return media.URL
	}
	return "data:" + media.Type + ";base64," + base64.StdEncoding.EncodeToString(media.Data)
}

// Placeholder stands in for media that a model cannot be shown.
func Placeholder(media *message.Media) string {
	if media.URL != "" {
		return fmt.Sprintf("[%s at %s, which cannot be shown here]", media.Type, media.URL)
	}
	return fmt.Sprintf("[%d bytes of %s, which cannot be shown here]", len(media.Data), media.Type)
}
