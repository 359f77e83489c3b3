package message

import (
	"encoding/json"
	"strings"

	"github.com/onceward/onceward/internal/jsonx"
)

// Status is how far a call has come.
type Status string

// A call ends in exactly one of Done, Failed, NotRun and Unknown. Only those
// four appear in a transcript.
const (
	// Pending: the call has not started, or waits between two attempts.
	Pending Status = "pending"
	// Running: an attempt at a write is claimed and has not ended.
	Running Status = "running"
	// Done: the call took effect.
	Done Status = "done"
	// Failed: the call was tried and it is certain that nothing was applied.
	Failed Status = "failed"
	// NotRun: the call was invalid, denied, expired or cancelled.
	NotRun Status = "not_run"
	// Unknown: a write may or may not have taken effect.
	Unknown Status = "unknown"
)

// Settled reports whether the truth about the call is known for good.
func (s Status) Settled() bool { return s == Done || s == Failed || s == NotRun }

// Result is what a model is told about one call. A tool's metadata is not part
// of it, so no adapter can send that to a provider.
type Result struct {
	Key    string `json:"key"`
	Tool   string `json:"tool"`
	Status Status `json:"status"`
	// Write is set if the tool is one that changes something.
	Write  bool            `json:"write,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	Parts  []Part          `json:"parts,omitempty"`
	// Note is the runtime's remark: why the call did not run, what an approver
	// edited, or what was wrong with the output.
	Note string `json:"note,omitempty"`
}

// Message wraps the result as a transcript entry.
func (r Result) Message() Message {
	return Message{Role: Tool, Parts: []Part{{Kind: KindResult, Result: &r}}}
}

// Text renders the result for a model. A plain success is its output alone;
// anything else is a JSON object that leads with the status. Text parts follow.
func (r Result) Text() string {
	var lines []string
	switch {
	case r.Status == Done && r.Note == "" && len(r.Output) > 0:
		lines = append(lines, string(r.Output))
	case r.Status != Done || r.Note != "" || len(r.Parts) == 0:
		lines = append(lines, string(jsonx.Must(struct {
			Status Status          `json:"status"`
			Note   string          `json:"note,omitempty"`
			Output json.RawMessage `json:"output,omitempty"`
		}{r.Status, r.Note, r.Output})))
	}
	for _, part := range r.Parts {
		if part.Kind == KindText {
			lines = append(lines, part.Text)
		}
	}
	return strings.Join(lines, "\n")
}
