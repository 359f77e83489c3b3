// Package rest holds the bodies, headers and statuses that the gateway and its Go
// client agree on.
package rest

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
)

const (
	// MaxPage is the most items in one page of a list.
	MaxPage = 500
	// MaxWait is the longest that a request waits for the verdict on a decision.
	MaxWait = time.Minute
	// Heartbeat is the longest that a stream stays silent.
	Heartbeat = 5 * time.Second
	// MediaTypeHeader holds an artifact's own type, where Content-Type holds a harmless one.
	MediaTypeHeader = "Onceward-Media-Type"
)

// The names of the server-sent events that end a stream. The others have no name.
const (
	// EventRest holds the session, once the turn has ended or needs a person.
	EventRest = "rest"
	// EventProblem holds a Problem.
	EventProblem = "problem"
)

// Identity is who a credential stands for.
type Identity struct {
	approval.Person
	Tenant string           `json:"tenant"`
	Rights []onceward.Right `json:"rights"`
	Agents []string         `json:"agents" doc:"The agents that this gateway takes messages for."`
}

// Said is a message to a session.
type Said struct {
	Agent     string          `json:"agent,omitempty" doc:"Required if the session is new."`
	Text      string          `json:"text,omitempty"`
	Files     []message.Media `json:"files,omitempty"`
	Interrupt bool            `json:"interrupt,omitempty" doc:"Cancel the open turn instead of queueing behind it."`
}

// Opening is the first message of a session.
type Opening struct {
	Session string `json:"session,omitempty" doc:"The session's ID. By default the gateway picks one."`
	Said
}

// Branch says where to fork a session.
type Branch struct {
	Turn string `json:"turn,omitempty" doc:"The turn at whose end the fork begins. By default the latest that has ended."`
	As   string `json:"as,omitempty" doc:"The new session's ID. By default a random one."`
}

// Writes selects what to undo.
type Writes struct {
	Call string `json:"call,omitempty" doc:"The key of one write."`
	Turn string `json:"turn,omitempty" doc:"A turn, all of whose writes are undone. By default the latest that wrote."`
}

// Answer is a decision. Who made it and when is for the gateway to say.
type Answer struct {
	Action  approval.Action `json:"action" enum:"approve,deny,respond,restart,applied,not_applied"`
	Payload json.RawMessage `json:"payload,omitempty" doc:"The edited arguments of an approve, the output of a respond or an applied, or the answer of a restart."`
	Reason  string          `json:"reason,omitempty"`
}

// Verdict is what became of a decision that was not refused.
type Verdict struct {
	Receipt *onceward.Receipt `json:"receipt,omitempty" doc:"Absent while no worker has judged the decision."`
	Note    string            `json:"note,omitempty"`
}

// List is one page of a listing.
type List[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty" doc:"If there is more, what to pass as after."`
}

// Problem is an error as RFC 9457 has it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Errors lists what is wrong with a request that does not fit its schema.
	Errors []Mistake `json:"errors,omitempty"`
	// Receipt is set if a decision was refused.
	Receipt *onceward.Receipt `json:"receipt,omitempty"`
}

// Mistake is one fault in a request.
type Mistake struct {
	Location string `json:"location"`
	Message  string `json:"message"`
}

// NewProblem returns a problem with the given HTTP status.
func NewProblem(status int, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

func (p *Problem) Error() string {
	text := p.Detail
	for _, mistake := range p.Errors {
		text += "; " + mistake.Location + ": " + mistake.Message
	}
	return text
}

// GetStatus returns the HTTP status.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType returns the media type of a problem.
func (*Problem) ContentType(string) string { return "application/problem+json" }

// kinds pairs statuses with kinds of error. A kind's first status is the one that it gets.
var kinds = []struct {
	status int
	kind   error
}{
	{http.StatusUnprocessableEntity, onceward.ErrInvalid},
	{http.StatusBadRequest, onceward.ErrInvalid},
	{http.StatusRequestEntityTooLarge, onceward.ErrInvalid},
	{http.StatusUnauthorized, onceward.ErrDenied},
	{http.StatusForbidden, onceward.ErrDenied},
	{http.StatusNotFound, onceward.ErrNotFound},
	{http.StatusConflict, onceward.ErrConflict},
	{http.StatusTooManyRequests, onceward.ErrBusy},
}

// Unwrap returns the kind of error that the status stands for, if any.
func (p *Problem) Unwrap() error {
	for _, k := range kinds {
		if k.status == p.Status {
			return k.kind
		}
	}
	return nil
}

// AsProblem describes an error that is the caller's to act on. For any other it returns nil.
func AsProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	for _, k := range kinds {
		if errors.Is(err, k.kind) {
			return NewProblem(k.status, err.Error())
		}
	}
	return nil
}
