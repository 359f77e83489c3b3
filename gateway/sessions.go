package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
)

type (
	sessionInput struct {
		Session string `path:"session"`
	}
	// changeInput is a request about a session whose body may be left out.
	changeInput[T any] struct {
		Session string `path:"session"`
		Body    *T
	}
	createInput struct {
		Key  string `header:"Idempotency-Key" doc:"Makes it harmless to send the request again. It becomes the turn's ID."`
		Body rest.Opening
	}
	sendInput struct {
		Session string `path:"session"`
		Key     string `header:"Idempotency-Key" doc:"Makes it harmless to send the request again. It becomes the turn's ID."`
		Body    rest.Said
	}
	sessionsInput struct {
		Agent string `query:"agent"`
		PageQuery
	}
	cursorBody = body[onceward.Cursor]
)

func (in *changeInput[T]) value() (value T) {
	if in.Body != nil {
		value = *in.Body
	}
	return value
}

func (g *Gateway) sessionRoutes() {
	change := func(id, pattern, summary string) route {
		return route{id: id, pattern: pattern, summary: summary, right: onceward.RightUse, status: http.StatusAccepted}
	}
	create := change("createSession", "POST /v1/sessions", "Start a session with its first message")
	send := change("sendMessage", "POST /v1/sessions/{session}/messages", "Start a turn, or queue it behind the open one")
	fork := change("forkSession", "POST /v1/sessions/{session}/fork", "Branch a new session from the end of a turn")
	remove := change("deleteSession", "DELETE /v1/sessions/{session}", "Remove a session's data for good")
	create.message, send.message, fork.status, remove.status = true, true, http.StatusCreated, http.StatusNoContent

	handle(g, create, g.createSession)
	handle(g, send, func(ctx context.Context, who *caller, in *sendInput) (*cursorBody, error) {
		return respond(g.send(ctx, who, in.Session, in.Key, in.Body))
	})
	handle(g, fork, g.forkSession)
	handle(g, change("undoWrites", "POST /v1/sessions/{session}/undo", "Start a turn that compensates writes"), g.undo)
	handle(g, change("cancelTurn", "POST /v1/sessions/{session}/cancel", "Cancel the open turn"),
		func(ctx context.Context, _ *caller, in *sessionInput) (*cursorBody, error) {
			return respond(g.client.Cancel(ctx, in.Session))
		})
	handle(g, change("closeSession", "POST /v1/sessions/{session}/close", "End a session, and keep its record"),
		func(ctx context.Context, _ *caller, in *sessionInput) (*cursorBody, error) {
			return respond(g.client.CloseSession(ctx, in.Session))
		})
	handle(g, remove, func(ctx context.Context, _ *caller, in *sessionInput) (*struct{}, error) {
		return nil, g.client.Delete(ctx, in.Session)
	})

	handle(g, route{id: "listSessions", pattern: "GET /v1/sessions", summary: "List sessions, newest first"}, g.listSessions)
	handle(g, route{id: "getSession", pattern: "GET /v1/sessions/{session}", summary: "Read all that a session has done and waits for"},
		func(ctx context.Context, _ *caller, in *sessionInput) (*body[*onceward.Session], error) {
			return respond(publicSession(g.client.Session(ctx, in.Session)))
		})
	handle(g, route{id: "getSummary", pattern: "GET /v1/sessions/{session}/summary", summary: "Read where a session stands"},
		func(ctx context.Context, _ *caller, in *sessionInput) (*body[*onceward.Summary], error) {
			return respond(publicSummary(g.client.Summary(ctx, in.Session)))
		})
}

// publicSummary leaves out the path of the agent file, which is the server's own business.
func publicSummary(s *onceward.Summary, err error) (*onceward.Summary, error) {
	if s != nil {
		s.Source = ""
	}
	return s, err
}

func publicSession(s *onceward.Session, err error) (*onceward.Session, error) {
	if s != nil {
		_, err = publicSummary(&s.Summary, err)
	}
	return s, err
}

func (g *Gateway) createSession(ctx context.Context, who *caller, in *createInput) (*cursorBody, error) {
	session := in.Body.Session
	if session == "" && in.Body.Agent == "" {
		return nil, invalid("name the agent of the new session")
	}
	// A request that is sent again must find the session that it made.
	if session == "" && in.Key != "" {
		session = "s-" + jsonx.Digest([]string{who.key(), in.Key})[:20]
	}
	return respond(g.send(ctx, who, session, in.Key, in.Body.Said))
}

func (g *Gateway) send(ctx context.Context, who *caller, session, key string, said rest.Said) (onceward.Cursor, error) {
	client, err := g.clientFor(ctx, who, session, said.Agent)
	if err != nil {
		return onceward.Cursor{}, err
	}
	return client.Send(ctx, onceward.Message{
		Session: session, RequestID: key, Agent: said.Agent, Text: said.Text, Files: said.Files, Interrupt: said.Interrupt,
	})
}

func (g *Gateway) forkSession(ctx context.Context, who *caller, in *changeInput[rest.Branch]) (*body[*onceward.Summary], error) {
	client, err := g.clientFor(ctx, who, in.Session, "")
	if err != nil {
		return nil, err
	}
	return respond(publicSummary(client.Fork(ctx, onceward.Fork{Session: in.Session, Turn: in.value().Turn, As: in.value().As})))
}

func (g *Gateway) undo(ctx context.Context, who *caller, in *changeInput[rest.Writes]) (*cursorBody, error) {
	client, err := g.clientFor(ctx, who, in.Session, "")
	if err != nil {
		return nil, err
	}
	return respond(client.Undo(ctx, onceward.Undo{Session: in.Session, Call: in.value().Call, Turn: in.value().Turn}))
}

// clientFor is actFor for giving work to an agent, which the gateway must have been told of.
// An empty agent means the session's.
func (g *Gateway) clientFor(ctx context.Context, who *caller, session, agent string) (*onceward.Client, error) {
	if agent == "" {
		s, err := g.client.Summary(ctx, session)
		if err != nil {
			return nil, err
		}
		agent = s.Host
	}
	if err := g.serves(agent); err != nil {
		return nil, err
	}
	return g.actFor(ctx, who)
}

func (g *Gateway) serves(agent string) error {
	if !slices.Contains(g.config.Agents, agent) {
		return invalid("this gateway does not serve the agent %.64q; it serves %q", agent, g.config.Agents)
	}
	return nil
}

func (g *Gateway) listSessions(ctx context.Context, _ *caller, in *sessionsInput) (*body[rest.List[onceward.Summary]], error) {
	sessions, err := g.client.Sessions(ctx, in.Agent, in.probe())
	for i := range sessions {
		_, err = publicSummary(&sessions[i], err)
	}
	return respond(pageOf(sessions, in.Limit, func(s onceward.Summary) string { return s.ID }), err)
}

func invalid(format string, args ...any) error {
	return rest.NewProblem(http.StatusUnprocessableEntity, fmt.Sprintf(format, args...))
}
