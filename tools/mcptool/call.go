package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

// KeyMeta is the member of a request's _meta that holds the call's key. MCP has no
// idempotency key of its own, so only a server that was written for this reads it.
const KeyMeta = "onceward/idempotency-key"

const maxError = 4 << 10

type result = tools.Result[json.RawMessage]

// tool is one of a server's tools, by the server's name for it.
type tool struct {
	client   *Client
	name     string
	effect   tools.Effect
	refusals []*regexp.Regexp
	// asksFirst holds if the tool has changed nothing when it asks for input.
	asksFirst bool
}

func (t *tool) run(ctx context.Context, call tools.Call) (result, error) {
	if t.effect.Writes() {
		var release func()
		ctx, release = httptool.WriteContext(ctx)
		defer release()
	}
	d, err := resume(call)
	if err != nil {
		return result{}, tools.Refuse(err)
	}
	s, err := t.client.acquire(ctx, t.effect.Writes())
	if err != nil {
		return result{}, tools.NotSent(err)
	}
	defer s.users.Done()

	for round := 1; ; round++ {
		r, err := t.send(ctx, s, call, d)
		switch {
		case r == nil:
			return result{}, s.secrets.RedactError(err)
		case d.interrupted() && (err != nil || r.IsError):
			return t.ask(s, d), nil
		case err != nil:
			return result{}, err
		case r.IsError:
			return result{}, t.failure(r.errorText(s.secrets), true)
		case r.ResultType != "input_required":
			return r.respond(s.secrets, t), nil
		}
		if err := d.take(r); err != nil {
			return result{}, t.abandon(err)
		}
		if d.interrupted() {
			return t.ask(s, d), nil
		}
		// The server asks nothing, and only wants the call again with its state.
		if !t.asksFirst {
			return result{}, errors.New("the server wants the call sent again, and has not said that it changed nothing")
		}
		select {
		case <-time.After(tools.Backoff(round)):
		case <-ctx.Done():
			return result{}, fmt.Errorf("the server kept putting the call off: %w", context.Cause(ctx))
		}
	}
}

// send makes one request. The reply is nil if the server gave none, and empty if
// it gave a protocol error.
func (t *tool) send(ctx context.Context, s *session, call tools.Call, d *dialogue) (*reply, error) {
	ctx, forget := context.WithCancel(ctx)
	defer forget()
	x := &exchange{dialogue: d}
	if t.effect.Writes() {
		x.key = call.Key
	}
	params := &mcp.CallToolParams{Meta: mcp.Meta{KeyMeta: call.Key}, Name: t.name, Arguments: call.Arguments}
	d.attach(params)
	_, err := s.sdk.CallTool(x.watch(ctx), params)

	r, raw := &reply{}, x.reply.Load()
	if failed := x.protocolError(err); failed != nil {
		// Servers also use "invalid params" for output that breaks its schema, when
		// the tool has run. So no code is a refusal of a write.
		return r, t.failure(s.secrets.Redact(failed.Message), failed.Code != jsonrpc.CodeInternalError)
	}
	if raw == nil {
		s.suspect.Store(true)
		return nil, t.unanswered(x, err)
	}
	if err := json.Unmarshal(raw.Result, r); err != nil || string(raw.Result) == "null" {
		return nil, errors.New("the server's reply is not a tool's result")
	}
	return r, nil
}

// unanswered classifies a request that got no reply.
func (t *tool) unanswered(x *exchange, err error) error {
	// Only the text is kept: the SDK may repeat another request's error, with its certainty.
	err = fmt.Errorf("the MCP server %s did not reply: %v", t.client.server.Name, err) //nolint:errorlint // See above.
	switch {
	case !x.left:
		return tools.NotSent(err)
	case x.rejection == nil:
		return err
	}
	err = fmt.Errorf("HTTP %d: %w", x.rejection.StatusCode, err)
	// 404 means that the session is gone, which may be after the call ran. Many
	// servers say 400 instead, and a read is worth trying again on a fresh session.
	if status := x.rejection.StatusCode; status == http.StatusNotFound || status == http.StatusBadRequest && !t.effect.Writes() {
		return err
	}
	return httptool.StatusError(t.effect, x.rejection, err)
}

// failure classifies an error that the server reported. If it is final, a read is
// not tried again.
func (t *tool) failure(said string, final bool) error {
	err := errors.New(text.Cut(said, maxError))
	if final && !t.effect.Writes() || slices.ContainsFunc(t.refusals, func(r *regexp.Regexp) bool { return r.MatchString(said) }) {
		return tools.Refuse(err)
	}
	return err
}

// abandon ends a call whose request for input cannot be met.
func (t *tool) abandon(err error) error {
	if t.asksFirst {
		return tools.Refuse(err)
	}
	return err
}

func (t *tool) ask(s *session, d *dialogue) result {
	question := d.question(t.client.server.Name)
	question.Prompt, question.Untouched = s.secrets.Redact(question.Prompt), t.asksFirst
	question.Schema = json.RawMessage(s.secrets.Redact(string(question.Schema)))
	return result{Question: &question}
}
