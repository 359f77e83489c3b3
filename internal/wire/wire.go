// Package wire defines everything that enters Temporal's history: the names of
// the workflow, its signals and its activities, and their payloads.
//
// Waiting sessions replay these, so a name or a JSON field never changes. None
// of it is trusted: whoever can write to the namespace can forge any of it, so
// activities take the facts about a call from the store.
package wire

import (
	"net/url"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
)

// Workflow is the session workflow's type.
const Workflow = "OncewardSession"

// The signals, with their payloads.
const (
	SignalMessage  = "message"  // Request
	SignalDecision = "decision" // approval.Decision
	SignalCancel   = "cancel"   // TurnRef, or nothing
	SignalClose    = "close"    // nothing
	// SignalRecheck says that the store may know more than the workflow does.
	SignalRecheck = "recheck" // TurnRef, or nothing
)

// The activities, with their inputs and results.
const (
	CallModel    = "CallModel"      // Step → Plan
	PlanUndo     = "PlanUndo"       // Step → Plan
	EndTurn      = "EndTurn"        // Ending → Plan
	Ask          = "AskApproval"    // Calls → Updates
	RunTool      = "RunTool"        // Attempt → Progress
	Reconcile    = "Reconcile"      // Attempt → Progress
	Judge        = "JudgeDecisions" // Docket → Updates
	CloseSession = "CloseSession"   // Closing → Plan
)

// Unavailable is the type of an activity error that says nothing about the
// work: the store is down or is the wrong one, or the worker is stopping. The
// workflow tries again for as long as it takes.
const Unavailable = "Unavailable"

// The search attributes, both of type Keyword.
const (
	AttributeAgent  = "OncewardAgent"
	AttributeStatus = "OncewardStatus"
)

// Limits on what a signal may carry.
const (
	// MaxDecision is the size of a decision's payload and reason together.
	MaxDecision = 256 << 10
	// MaxQueue is how many messages a client lets wait behind the open turn.
	MaxQueue = 100
	// MaxExcerpt is how much of any content is copied into history, for people
	// who read the Temporal UI.
	MaxExcerpt = 512
)

// TaskQueue names an agent's task queue. Like WorkflowID it is escaped, because the
// SDK puts it in a gRPC header, which takes only ASCII.
func TaskQueue(agent string) string { return "onceward-" + url.PathEscape(agent) }

// ToolQueue names the task queue of the tools that an agent routes to queue. For
// an empty queue it is the agent's own.
func ToolQueue(agentQueue, queue string) string {
	if queue == "" {
		return agentQueue
	}
	return agentQueue + ":" + queue
}

// Session identifies a session. The incarnation is minted when the session is
// created, so a later session of the same name shares no key with it.
type Session struct {
	Tenant      string `json:"tenant"`
	ID          string `json:"id"`
	Incarnation string `json:"incarnation"`
	// Seen is the highest Progress.Seen that the workflow has had.
	Seen int64 `json:"seen,omitempty"`
}

// WorkflowID holds a part of the incarnation, so that sessions of one name in
// different tenants or stores never meet in one namespace.
func (s Session) WorkflowID() string {
	tail := strings.ReplaceAll(s.Incarnation, "-", "")
	return url.PathEscape(s.ID) + "@" + tail[:min(len(tail), 12)]
}

// Status is the state of a turn, and of a session by its latest turn.
type Status string

// Only a session is Waiting, and only a turn is Queued.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting"
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// State is the workflow's input: all that survives continue-as-new.
type State struct {
	Session Session `json:"session"`
	// Head is the last entry of the transcript.
	Head string `json:"head,omitempty"`
	// Turns counts the turns begun.
	Turns int       `json:"turns,omitempty"`
	Turn  *Turn     `json:"turn,omitempty"`
	Queue []Request `json:"queue,omitempty"`
	// Unresolved holds the writes of ended turns whose outcome is unknown.
	Unresolved []*Call    `json:"unresolved,omitempty"`
	Decisions  []Received `json:"decisions,omitempty"`
	// Recheck and Strays ask the judge to compare the workflow with the store.
	Recheck bool     `json:"recheck,omitempty"`
	Strays  []string `json:"strays,omitempty"`
	Closing bool     `json:"closing,omitempty"`
	// Parent is set for a sub-agent, which closes after one turn and tells that workflow.
	Parent string `json:"parent,omitempty"`
}

// Turn is the open turn.
type Turn struct {
	Request Request `json:"request"`
	// Steps counts the steps that are planned.
	Steps int `json:"steps,omitempty"`
	// Calls is the latest step's plan.
	Calls []*Call `json:"calls,omitempty"`
}

// Request opens a turn.
type Request struct {
	// ID names the turn. A second request with the same ID is dropped.
	ID string `json:"id,omitempty"`
	// Text is the message or, if Content is set, the start of it.
	Text string `json:"text,omitempty"`
	// Content refers to a message in the store.
	Content   string `json:"content,omitempty"`
	Undo      *Undo  `json:"undo,omitempty"`
	Signature string `json:"signature,omitempty"`
	// For is whose request it is, if a gateway signed on their behalf.
	For *approval.Person `json:"for,omitempty"`
	// Supersede cancels the turn that is open when the request comes.
	Supersede bool `json:"supersede,omitempty"`
	// Cancelled is set by the workflow.
	Cancelled bool `json:"cancelled,omitempty"`
}

// Undo selects the writes to compensate: one call, or all of one turn.
type Undo struct {
	Call string `json:"call,omitempty"`
	Turn string `json:"turn,omitempty"`
}

// TurnRef names a turn. Empty means the open one.
type TurnRef struct {
	Turn string `json:"turn,omitempty"`
}

// Step asks for the next plan of a turn.
type Step struct {
	Session Session `json:"session"`
	Head    string  `json:"head,omitempty"`
	Turn    int     `json:"turn"`
	Number  int     `json:"step"`
	// Request is whole in the first step, and only its ID after that.
	Request Request `json:"request"`
}

// Ending ends a turn in place of its next step.
type Ending struct {
	Step
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
}

// Closing closes a session, whose queued requests will not be handled.
type Closing struct {
	Session Session `json:"session"`
}

// Plan is the outcome of a step: calls to make, or the end of the turn.
type Plan struct {
	Head  string  `json:"head,omitempty"`
	Text  string  `json:"text,omitempty"`
	Calls []*Call `json:"calls,omitempty"`
	End   Status  `json:"end,omitempty"`
	// Unresolved lists the unknown writes that no turn waits for.
	Unresolved []*Call `json:"unresolved,omitempty"`
	// Closed says that the session takes no more turns.
	Closed bool `json:"closed,omitempty"`
}

// Call is what the workflow needs to drive one tool call.
type Call struct {
	Key       string       `json:"key"`
	Tool      string       `json:"tool"`
	Effect    tools.Effect `json:"effect,omitempty"`
	Arguments string       `json:"arguments,omitempty"`
	Limits    tools.Limits `json:"limits,omitzero"`
	// Calls of one stage run in parallel, and stages run in order.
	Stage  int  `json:"stage,omitempty"`
	Inline bool `json:"inline,omitempty"`
	Progress
}

// Next is what the workflow must do for a call.
type Next string

// A call with the zero Next is settled.
const (
	NextAsk       Next = "ask"
	NextWait      Next = "wait"
	NextRun       Next = "run"
	NextReconcile Next = "reconcile"
	NextDelegate  Next = "delegate"
)

// Progress is a call's place in the ledger.
type Progress struct {
	// Revision grows with each change, so that a stale Progress can be ignored.
	Revision int `json:"revision"`
	// Seen is how many events the session had by then. A store with fewer has been restored.
	Seen   int64          `json:"seen,omitempty"`
	Status message.Status `json:"status"`
	Next   Next           `json:"next,omitempty"`
	// After is the wait before Next. While waiting for a person, it is the time
	// until the reconciler is asked again, and zero if it never is.
	After     time.Duration `json:"after,omitempty"`
	Interrupt *Interrupt    `json:"interrupt,omitempty"`
	// Queue is where the tool is routed today.
	Queue string `json:"queue,omitempty"`
	Child *Child `json:"child,omitempty"`
	// Input and Result are excerpts. Input is set by an inline read, whose own
	// input is not recorded.
	Input  string `json:"input,omitempty"`
	Result string `json:"result,omitempty"`
}

// Child is the sub-agent's session that a call waits for.
type Child struct {
	Session Session `json:"session"`
	Agent   string  `json:"agent"`
	Request Request `json:"request"`
	// Stop says that the session is to be closed.
	Stop bool `json:"stop,omitempty"`
}

// Interrupt is what a call waits for.
type Interrupt struct {
	ID        string        `json:"id"`
	Kind      approval.Kind `json:"kind"`
	ExpiresAt time.Time     `json:"expires_at,omitzero"`
}

// Attempt names a call to run or to reconcile.
type Attempt struct {
	Session   Session `json:"session"`
	Key       string  `json:"key"`
	Tool      string  `json:"tool"`
	Arguments string  `json:"arguments,omitempty"`
	// Failure is how the last RunTool activity failed, if it did.
	Failure string `json:"failure,omitempty"`
}

// Calls names several calls.
type Calls struct {
	Session Session  `json:"session"`
	Keys    []string `json:"keys"`
}

// Updates maps the keys of calls to their progress.
type Updates map[string]Progress

// Received is a decision as the workflow got it.
type Received struct {
	approval.Decision
	// Seen is when a worker first saw it, and Run is the run that it came to.
	// It may have reached that run's history much earlier.
	Seen time.Time `json:"seen"`
	Run  string    `json:"run"`
}

// Docket is the work of one Judge activity.
type Docket struct {
	Session   Session    `json:"session"`
	Decisions []Received `json:"decisions,omitempty"`
	// Calls maps each call that the workflow drives to the revision it knows.
	Calls map[string]int `json:"calls,omitempty"`
	// Through is a time up to which every decision is in this docket or an
	// earlier one. Interrupts that were due by then expire.
	Through time.Time `json:"through,omitzero"`
	// Strays names turns that a client believes open and the workflow does not
	// know, because a reset took them out of its history.
	Strays []string `json:"strays,omitempty"`
}
