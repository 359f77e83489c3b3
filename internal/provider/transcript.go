package provider

import (
	"regexp"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
)

// Round is what a model was told between two of its replies, and the second of them.
type Round struct {
	// Results answers the calls of the round before, in order.
	Results []Result
	// User holds what users and the runtime then said: text that is not blank, and
	// media that the model accepts.
	User []message.Part
	// Replied is false for the last round. Reply may be empty in any.
	Replied bool
	// Reply has opaque state and reasoning only from the origin. Each of its calls
	// has a valid name and an ID that no other has.
	Reply []message.Part
}

// Result is a tool's result as a model is shown it.
type Result struct {
	// ID and Tool are those under which its call is sent.
	ID, Tool string
	Status   message.Status
	Text     string
	Media    []*message.Media
}

// Failed reports whether the call is known to have had no effect. An unknown outcome
// is never shown to a model as an error, which would invite it to try again.
func (r Result) Failed() bool { return r.Status == message.Failed || r.Status == message.NotRun }

// Aside returns media of the result as a user's parts, for an API that has no room
// for it in the result itself.
func (r Result) Aside(media *message.Media) []message.Part {
	return []message.Part{
		message.Text("[A part of the result of " + r.Tool + ", not from the user]"),
		{Kind: message.KindMedia, Media: media},
	}
}

// Rounds prepares a transcript for the model at origin, which accepts some media.
// A longer transcript never changes the earlier rounds, so caches keep hitting.
func Rounds(messages []message.Message, origin string, accepts func(*message.Media) bool) []Round {
	rounds := []Round{{}}
	calls := callNames{byKey: map[string]*message.Call{}, taken: map[string]bool{}}
	for _, entry := range messages {
		round := &rounds[len(rounds)-1]
		switch entry.Role {
		case message.Assistant:
			round.Replied, round.Reply = true, reply(entry.Parts, origin, calls)
			rounds = append(rounds, Round{})
		case message.Tool:
			round.Results = append(round.Results, result(*entry.Result(), calls, accepts))
		case message.Notice:
			round.User = append(round.User, message.Text("[Notice from the runtime, not from the user] "+entry.Text()))
		default:
			round.User = append(round.User, show(entry.Parts, accepts)...)
		}
	}
	return rounds
}

func reply(parts []message.Part, origin string, calls callNames) (out []message.Part) {
	for _, part := range parts {
		own := part.Origin == origin
		if !own {
			part.Opaque = nil
		}
		if part.Call != nil {
			part.Call = calls.name(*part.Call, own)
		}
		if part.Call != nil || part.Opaque != nil || part.Kind == message.KindText && !Blank(part.Text) {
			out = append(out, part)
		}
	}
	return out
}

func result(r message.Result, calls callNames, accepts func(*message.Media) bool) Result {
	r.Parts = show(r.Parts, accepts)
	out := Result{Tool: r.Tool, Status: r.Status, Text: r.Text()}
	if call := calls.byKey[r.Key]; call != nil {
		out.ID, out.Tool = call.ID, call.Tool
	}
	if out.Text == "" {
		out.Text = message.Result{Status: r.Status}.Text()
	}
	for _, part := range r.Parts {
		if part.Media != nil {
			out.Media = append(out.Media, part.Media)
		}
	}
	return out
}

var (
	portableID   = regexp.MustCompile(`^[\w-]{1,40}$`)
	portableName = regexp.MustCompile(`^[a-zA-Z_][\w-]{0,63}$`)
)

// callNames names a transcript's calls for one request. Providers omit and repeat
// IDs, models make up names, and both then reject a transcript that has them.
type callNames struct {
	byKey map[string]*message.Call
	taken map[string]bool
}

// name keeps the ID that a call came with if that is unique, and either the origin's
// own or safe anywhere. Otherwise it makes one from the call's key.
func (c callNames) name(call message.Call, own bool) *message.Call {
	if call.ID == "" || c.taken[call.ID] || !own && !portableID.MatchString(call.ID) {
		call.ID = "call_" + text.Head(call.Key, 24)
	}
	if !portableName.MatchString(call.Tool) {
		call.Tool = "invalid_tool_name"
	}
	c.byKey[call.Key], c.taken[call.ID] = &call, true
	return &call
}
