package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// exchange is what happened on the wire to one request. The SDK tells neither
// whether a request left nor what its reply said digit for digit.
type exchange struct {
	// key is a write's idempotency key.
	key string
	// dialogue is set if the request is a tool call.
	dialogue *dialogue

	// left is set by the transport once the server may have the request, and
	// rejection if HTTP answered with other than 2xx. The SDK writes a request on
	// its caller's goroutine, so they need no lock.
	left      bool
	rejection *http.Response
	reply     atomic.Pointer[jsonrpc.Response]
}

type exchangeKey struct{}

// watch returns the context under which the SDK must send the exchange's request.
func (x *exchange) watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

// protocolError returns the JSON-RPC error that the server answered with, if any,
// given the SDK's error. Since 2026-07-28, HTTP carries two that a running tool may
// raise under the status 400, which must not be taken for a refusal.
func (x *exchange) protocolError(err error) *jsonrpc.Error {
	if reply := x.reply.Load(); reply != nil {
		failed, _ := errors.AsType[*jsonrpc.Error](reply.Error)
		return failed
	}
	failed, ok := errors.AsType[*jsonrpc.Error](err)
	if ok && x.rejection != nil && (failed.Code == jsonrpc.CodeInvalidParams || failed.Code == mcp.CodeMissingRequiredClientCapabilities) {
		return failed
	}
	return nil
}

// watched returns the exchange of the message that a transport is sending, or nil.
func watched(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// tap stands between the SDK and a transport, and fills in exchanges.
type tap struct {
	mcp.Connection
	// version is the protocol version, once that is agreed.
	version atomic.Pointer[string]
	// waiting maps the ID of each request that awaits a reply to its exchange.
	waiting sync.Map
	// initialize is the ID of the handshake's request.
	initialize atomic.Pointer[jsonrpc.ID]
}

// Connect makes a tap an mcp.Transport.
func (t *tap) Connect(context.Context) (mcp.Connection, error) { return t, nil }

func (t *tap) Write(ctx context.Context, message jsonrpc.Message) error {
	request, _ := message.(*jsonrpc.Request)
	switch x := watched(ctx); {
	case request == nil || !request.IsCall():
		// The notice that cancels a request has that request's context.
		ctx = (*exchange)(nil).watch(ctx)
	case request.Method == "initialize":
		t.initialize.Store(&request.ID)
	case x != nil:
		t.waiting.Store(request.ID, x)
		context.AfterFunc(ctx, func() { t.waiting.Delete(request.ID) })
	}
	return t.Connection.Write(ctx, message)
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	reply, ok := message.(*jsonrpc.Response)
	if !ok {
		return message, err
	}
	// The SDK makes up a reply, with another type of error, when a stream breaks.
	_, serversError := reply.Error.(*jsonrpc.Error) //nolint:errorlint // A wrapped one is not the server's.
	if x, waits := t.waiting.LoadAndDelete(reply.ID); waits && (reply.Error == nil || serversError) {
		x.(*exchange).reply.Store(reply)
	}
	if id := t.initialize.Load(); id != nil && *id == reply.ID {
		var agreed mcp.InitializeResult
		if json.Unmarshal(reply.Result, &agreed) == nil {
			t.version.Store(&agreed.ProtocolVersion)
		}
	}
	return message, err
}

// soleDialogue returns the dialogue of the one running tool call, or else nil.
func (t *tap) soleDialogue() (sole *dialogue) {
	for _, x := range t.waiting.Range {
		if d := x.(*exchange).dialogue; d != nil {
			if sole != nil {
				return nil
			}
			sole = d
		}
	}
	return sole
}
