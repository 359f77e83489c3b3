package agui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// Event is an event of the protocol, or an object within one.
type Event map[string]any

// Thread is a session as a chat front end shows it. It takes in the session's events from
// the first, and between Start and Finish passes on what they mean.
type Thread struct {
	// Session gives what events hold only excerpts of. Renew it when Stale says so.
	Session *onceward.Session

	input   RunInput
	emit    func(Event)
	entries []entry
	// seen holds the IDs of the entries.
	seen map[string]bool
	// writing is the ID of the message that is being streamed, and text its text so far.
	writing string
	text    strings.Builder
}

// entry is a message of the thread. Those of users and calls are filled in from the session.
type entry struct {
	kind entryKind
	id   string
	text string
}

type entryKind string

const (
	said     entryKind = "said"
	wrote    entryKind = "wrote"
	called   entryKind = "call"
	answered entryKind = "result"
)

func (e entry) messageID() string {
	if e.kind == said {
		return strings.TrimPrefix(e.id, turnPrefix)
	}
	return string(e.kind) + "-" + e.id
}

// NewThread returns the thread of a run, before any event.
func NewThread(input RunInput, session *onceward.Session) *Thread {
	return &Thread{Session: session, input: input, emit: func(Event) {}, seen: map[string]bool{}}
}

// Stale reports whether Add needs a newer Session for this event.
func (t *Thread) Stale(e onceward.Event) bool {
	return e.Seq > t.Session.Cursor.After && (e.Kind == store.EventCall || e.Kind == store.EventState || e.Kind == store.EventTurn)
}

// Start begins the run with the thread as it stands.
func (t *Thread) Start(emit func(Event)) {
	t.emit = emit
	emit(Event{"type": "RUN_STARTED", "threadId": t.input.ThreadID, "runId": t.input.RunID, "protocolVersion": "1.0"})
	t.sendState()
	t.sendMessages()
	if t.writing != "" {
		t.sendText("START", "role", "assistant")
		t.sendText("CONTENT", "delta", t.text.String())
	}
}

// Add takes in the session's next event.
func (t *Thread) Add(e onceward.Event) {
	switch e.Kind {
	case store.EventTurn:
		t.add(entry{kind: said, id: e.Turn})
	case store.EventText:
		if t.writing == "" {
			t.writing = fmt.Sprint(e.Seq)
			t.sendText("START", "role", "assistant")
		}
		t.text.WriteString(e.Text)
		t.sendText("CONTENT", "delta", e.Text)
	case store.EventMessage:
		t.endText(true)
	case store.EventRetract:
		// The protocol takes a message back by a snapshot without it.
		t.endText(false)
		t.sendMessages()
	case store.EventCall:
		t.addCall(e)
	case store.EventState:
		t.sendState()
	case store.EventProgress, store.EventArtifact:
		t.emit(Event{"type": "CUSTOM", "name": "onceward." + string(e.Kind), "value": Event{"toolCallId": e.Key, "text": e.Text}})
	}
}

// Finish ends the run, given the session as it came to rest.
func (t *Thread) Finish(s *onceward.Session) {
	t.Session = s
	t.endText(true)
	t.sendState()
	t.sendMessages()
	end := Event{"type": "RUN_FINISHED", "threadId": t.input.ThreadID, "runId": t.input.RunID, "outcome": Event{"type": "success"}}
	switch {
	case s.Status == onceward.Failed:
		end = Failure("turn_failed", s.Error)
	case s.Status == onceward.Cancelled:
		end["outcome"] = Event{"type": "cancelled"}
	case s.Status == onceward.Waiting:
		var interrupts []Event
		for _, i := range s.Pending {
			interrupts = append(interrupts, interrupt(i))
		}
		end["outcome"] = Event{"type": "interrupt", "interrupts": interrupts}
	case s.Answer != nil:
		end["result"] = s.Answer
	}
	t.emit(end)
}

// Failure is the event that ends a run with an error.
func Failure(code, text string) Event {
	return Event{"type": "RUN_ERROR", "code": code, "message": text}
}

// add reports whether the entry is new.
func (t *Thread) add(e entry) bool {
	key := string(e.kind) + e.id
	if t.seen[key] {
		return false
	}
	t.seen[key], t.entries = true, append(t.entries, e)
	return true
}

func (t *Thread) addCall(e onceward.Event) {
	at := slices.IndexFunc(t.Session.Calls, func(c onceward.Call) bool { return c.Key == e.Key })
	if at < 0 {
		return
	}
	call, request, result := t.Session.Calls[at], entry{kind: called, id: e.Key}, entry{kind: answered, id: e.Key}
	if t.add(request) {
		t.emit(Event{"type": "TOOL_CALL_START", "toolCallId": e.Key, "toolCallName": call.Tool, "parentMessageId": request.messageID()})
		t.emit(Event{"type": "TOOL_CALL_ARGS", "toolCallId": e.Key, "delta": string(call.Arguments)})
		t.emit(Event{"type": "TOOL_CALL_END", "toolCallId": e.Key})
	}
	// A call whose outcome is unknown has no result yet.
	if message.Status(e.Status).Settled() && t.add(result) {
		t.emit(Event{"type": "TOOL_CALL_RESULT", "toolCallId": e.Key, "messageId": result.messageID(), "role": "tool", "content": resultText(call)})
	}
}

func resultText(c onceward.Call) string {
	return message.Result{Status: c.Status, Output: c.Output, Parts: c.Parts, Note: c.Note}.Text()
}

func (t *Thread) sendText(phase, field string, value any) {
	t.emit(Event{"type": "TEXT_MESSAGE_" + phase, "messageId": entry{kind: wrote, id: t.writing}.messageID(), field: value})
}

func (t *Thread) endText(keep bool) {
	if t.writing == "" {
		return
	}
	whole := entry{wrote, t.writing, t.text.String()}
	if t.emit(Event{"type": "TEXT_MESSAGE_END", "messageId": whole.messageID()}); keep {
		t.add(whole)
	}
	t.writing = ""
	t.text.Reset()
}

func (t *Thread) sendState() {
	var state any = Event{}
	if strings.HasPrefix(string(t.Session.State), "{") {
		state = t.Session.State
	}
	t.emit(Event{"type": "STATE_SNAPSHOT", "snapshot": state})
}

// sendMessages replaces the client's history with the session's, queued messages last.
func (t *Thread) sendMessages() {
	calls, turns, entries := map[string]onceward.Call{}, map[string]onceward.Turn{}, slices.Clone(t.entries)
	for _, call := range t.Session.Calls {
		calls[call.Key] = call
	}
	for _, turn := range t.Session.Turns {
		if turns[turn.ID] = turn; !t.seen[string(said)+turn.ID] {
			entries = append(entries, entry{kind: said, id: turn.ID})
		}
	}
	messages := []Event{}
	for _, e := range entries {
		m, call := Event{"id": e.messageID(), "role": "assistant"}, calls[e.id]
		switch e.kind {
		case said:
			m["role"], m["content"] = "user", userContent(turns[e.id])
		case wrote:
			m["content"] = e.text
		case called:
			m["toolCalls"] = []Event{{"id": e.id, "type": "function", "function": Event{"name": call.Tool, "arguments": string(call.Arguments)}}}
		case answered:
			m["role"], m["toolCallId"], m["content"] = "tool", e.id, resultText(call)
		}
		messages = append(messages, m)
	}
	t.emit(Event{"type": "MESSAGES_SNAPSHOT", "messages": messages})
}

func userContent(turn onceward.Turn) any {
	if len(turn.Files) == 0 {
		return turn.Message
	}
	var parts []part
	if turn.Message != "" {
		parts = append(parts, part{Type: "text", Text: turn.Message})
	}
	for _, file := range turn.Files {
		p := part{Type: "document", Source: &source{"data", jsonx.Must(append([]byte{}, file.Data...)), file.Type}}
		if major, _, _ := strings.Cut(file.Type, "/"); major == "image" || major == "audio" || major == "video" {
			p.Type = major
		}
		if file.URL != "" {
			p.Source.Type, p.Source.Value = "url", jsonx.Must(file.URL)
		}
		parts = append(parts, p)
	}
	return parts
}
