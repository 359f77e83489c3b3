package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
)

const (
	eventStream = "text/event-stream"
	// writeTimeout is how long a client may leave an event unread before it is cut off.
	writeTimeout = 30 * time.Second
)

// sse writes server-sent events. After a write fails, the stream's context ends.
type sse struct {
	mu  sync.Mutex
	w   http.ResponseWriter
	end context.CancelCauseFunc
}

// send writes an event whose data is v, after the given fields, each of which ends a line.
func (s *sse) send(fields string, v any) { s.write("%sdata: %s\n\n", fields, jsonx.Must(v)) }

func (s *sse) sendNamed(name string, v any) { s.send("event: "+name+"\n", v) }

func (s *sse) sendEvent(e onceward.Event) { s.send(fmt.Sprintf("id: %d\n", e.Seq), e) }

func (s *sse) write(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	controller := http.NewResponseController(s.w)
	// A wrapped writer may take no deadline. One that is left set would cut an idle stream.
	_ = controller.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer controller.SetWriteDeadline(time.Time{}) //nolint:errcheck // As above.
	if _, err := fmt.Fprintf(s.w, format, args...); err != nil || controller.Flush() != nil {
		s.end(nil)
	}
}

// stream responds with what produce sends. It ends early, with no last word, if the client
// leaves or the gateway closes. It passes fail the error of produce, or of a credential
// that has stopped being valid.
func (g *Gateway) stream(who *caller, produce func(context.Context, *sse) error, fail func(*sse, *rest.Problem)) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(request huma.Context) {
		r, w := humago.Unwrap(request)
		w.Header().Set("Content-Type", eventStream)
		w.Header().Set("X-Accel-Buffering", "no")
		if r.Method == http.MethodHead {
			return
		}
		ctx, end := context.WithCancelCause(request.Context())
		defer context.AfterFunc(g.open, func() { end(nil) })()
		out := &sse{w: w, end: end}
		out.write(": open\n\n")

		var keeper sync.WaitGroup
		keeper.Go(func() { g.keepAlive(ctx, who, out) })
		err := produce(ctx, out)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		end(nil)
		if keeper.Wait(); err != nil && !errors.Is(err, context.Canceled) {
			fail(out, g.problem(err))
		}
	}}
}

// keepAlive shows that the stream is alive for as long as its credential is.
func (g *Gateway) keepAlive(ctx context.Context, who *caller, out *sse) {
	for beat := time.Tick(rest.Heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-beat:
		}
		if _, err := g.authenticate(who.request); err != nil {
			out.end(err)
			return
		}
		out.write(":\n\n")
	}
}

func sendProblem(out *sse, problem *rest.Problem) { out.sendNamed(rest.EventProblem, problem) }

type eventsInput struct {
	Session string `path:"session"`
	After   int64  `query:"after" minimum:"0" doc:"The seq of the last event that has been seen."`
	Last    int64  `header:"Last-Event-ID" minimum:"0" doc:"The same, as a browser sends it when it reconnects. The greater counts."`
	Until   string `query:"until" enum:"rest" doc:"End with an event named rest, which holds the session, once the turn has ended or needs a person."`
	Turn    string `query:"turn" doc:"The turn that until waits for. By default all that are open."`
}

func (g *Gateway) streamRoutes() {
	handle(g, route{
		id: "streamEvents", pattern: "GET /v1/sessions/{session}/events", summary: "Stream a session's events", stream: true,
		responses: map[string]*huma.Response{"200": describe[onceward.Event](g, eventStream, "Events in order, each with its seq as its id. An event named problem ends the stream.")},
	}, g.streamEvents)

	handle(g, route{
		id: "streamInbox", pattern: "GET /v1/inbox", summary: "Stream a page of what waits, whenever it changes", stream: true,
		responses: map[string]*huma.Response{"200": describe[rest.List[onceward.Interrupt]](g, eventStream, "Each event holds the whole page.")},
	}, func(_ context.Context, who *caller, in *PageQuery) (*huma.StreamResponse, error) {
		return g.stream(who, func(ctx context.Context, out *sse) error {
			for pending, err := range g.client.Inbox(ctx, in.probe()) {
				if err != nil {
					return err
				}
				out.send("", pageOf(pending, in.Limit, interruptID))
			}
			return nil
		}, sendProblem), nil
	})
}

func (g *Gateway) streamEvents(ctx context.Context, who *caller, in *eventsInput) (*huma.StreamResponse, error) {
	if _, err := g.client.Summary(ctx, in.Session); err != nil {
		return nil, err
	}
	from := onceward.Cursor{Session: in.Session, Turn: in.Turn, After: max(in.After, in.Last)}
	return g.stream(who, func(ctx context.Context, out *sse) error {
		if in.Until != "" {
			s, err := publicSession(g.client.Follow(ctx, from, out.sendEvent))
			if err == nil {
				out.sendNamed(rest.EventRest, s)
			}
			return err
		}
		for event, err := range g.client.Events(ctx, from.Session, from.After) {
			if err != nil {
				return err
			}
			out.sendEvent(event)
		}
		return nil
	}, sendProblem), nil
}
