package workflows

import (
	"encoding/json"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/wire"
)

// Anyone who can reach Temporal can send a signal. These bounds keep whatever
// they send from outgrowing an activity's input or a continue-as-new.
const (
	maxQueueBytes = 1 << 20
	maxSignal     = 2 * wire.MaxDecision
	maxCarried    = wire.MaxDecision
	maxStrays     = 16
)

func channel(ctx workflow.Context, name string) workflow.ReceiveChannel {
	return workflow.GetSignalChannel(ctx, name)
}

// signalled reports whether any signal is unread.
func signalled(ctx workflow.Context) bool {
	names := []string{wire.SignalMessage, wire.SignalCancel, wire.SignalClose, wire.SignalDecision, wire.SignalRecheck}
	return slices.ContainsFunc(names, func(name string) bool { return channel(ctx, name).Len() > 0 })
}

// listen moves signals into the state as they come.
func (s *session) listen(ctx workflow.Context) {
	for workflow.Await(ctx, func() bool { return signalled(ctx) }) == nil {
		receive(ctx, wire.SignalMessage, func(r wire.Request) { s.enqueue(ctx, r) })
		receive(ctx, wire.SignalCancel, s.cancel)
		receive(ctx, wire.SignalClose, func(any) { s.beginClosing() })
		receive(ctx, wire.SignalRecheck, s.compare)
		receive(ctx, wire.SignalDecision, func(d approval.Decision) {
			if d.Interrupt != "" && size(d) <= maxSignal {
				s.Decisions = append(s.Decisions, wire.Received{
					Decision: d, Seen: workflow.Now(ctx), Run: workflow.GetInfo(ctx).WorkflowExecution.RunID,
				})
			}
		})
	}
}

// receive handles every unread signal of one name. The SDK drops those that do
// not decode, but may have half filled the target, so each is decoded afresh.
func receive[T any](ctx workflow.Context, name string, handle func(T)) {
	for signals := channel(ctx, name); signals.Len() > 0; {
		var payload fresh[T]
		if signals.ReceiveAsync(&payload) {
			handle(payload.value)
		}
	}
}

type fresh[T any] struct{ value T }

func (f *fresh[T]) UnmarshalJSON(raw []byte) error {
	var value T
	err := json.Unmarshal(raw, &value)
	if err == nil {
		f.value = value
	}
	return err
}

// size is how many bytes v takes in a payload. An empty list takes none.
func size(v any) int {
	//workflowcheck:ignore Encoding is deterministic: it sorts the keys of maps.
	raw, _ := json.Marshal(v)
	if len(raw) <= len("null") {
		return 0
	}
	return len(raw)
}

func (s *session) enqueue(ctx workflow.Context, r wire.Request) {
	switch {
	case r.Text == "" && r.Content == "" && r.Undo == nil, r.ID != "" && s.request(r.ID) != nil, s.Parent != "", len(r.ID) > wire.MaxExcerpt:
	case len(s.Queue) >= 3*wire.MaxQueue || size(s.Queue)+size(r) > maxQueueBytes:
		workflow.GetLogger(ctx).Warn("A message was dropped, because the session's queue is full.")
	default:
		if r.Cancelled = false; r.Supersede {
			s.cancel(wire.TurnRef{})
		}
		s.Queue = append(s.Queue, r)
		s.Recheck = s.Recheck || slices.ContainsFunc(s.open(), waits)
	}
}

// request finds the open or queued request with this ID, or the first if id is empty.
func (s *session) request(id string) *wire.Request {
	if s.Turn != nil && (id == "" || s.Turn.Request.ID == id) {
		return &s.Turn.Request
	}
	for i := range s.Queue {
		if id == "" || s.Queue[i].ID == id {
			return &s.Queue[i]
		}
	}
	return nil
}

func (s *session) cancel(ref wire.TurnRef) {
	r := s.request(ref.Turn)
	if r == nil {
		s.compare(ref)
		return
	}
	r.Cancelled = true
	if s.cancelTurn != nil && s.Turn.Request.Cancelled {
		s.cancelTurn()
	}
}

func (s *session) beginClosing() {
	s.Closing = true
	s.cancel(wire.TurnRef{})
}

// compare has the judge look at the store, and end the named turn there if this
// workflow does not know it.
func (s *session) compare(ref wire.TurnRef) {
	s.Recheck = s.Recheck || len(s.open()) > 0
	if ref.Turn != "" && len(ref.Turn) <= wire.MaxExcerpt && s.request(ref.Turn) == nil && len(s.Strays) < maxStrays {
		s.Recheck, s.Strays = true, append(s.Strays, ref.Turn)
	}
}
