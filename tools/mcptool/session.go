package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/tools/commandtool/process"
)

const (
	// stateless is the first version of MCP with no ping and no requests from the server.
	stateless    = "2026-07-28"
	probeTimeout = 5 * time.Second
	maxPages     = 1000
	maxStderr    = 2 << 10
)

// session is one connection to a server.
type session struct {
	sdk     *mcp.ClientSession
	tap     *tap
	address address
	// secrets holds the values that this connection was given.
	secrets *template.Scope
	tools   []listed

	users sync.WaitGroup
	// suspect is set when a request has gone unanswered, and dead when none will be.
	suspect, dead atomic.Bool
}

func dial(ctx context.Context, server Server, at address, secrets *template.Scope) (_ *session, err error) {
	timeout := cmp.Or(server.StartTimeout, DefaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not list its tools within %s", text.Duration(timeout)))
	defer cancel()

	s := &session{tap: &tap{}, address: at, secrets: secrets}
	stderr := &process.Head{Limit: maxStderr}
	if at.url != nil {
		s.tap.Connection, err = connectHTTP(ctx, at, &s.tap.version)
	} else {
		s.tap.Connection, err = startStdio(at, stderr)
	}
	if err != nil {
		return nil, secrets.RedactError(err)
	}
	if err = s.open(ctx); err == nil {
		return s, nil
	}
	err = cmp.Or(context.Cause(ctx), err)
	s.close()
	if said, _ := stderr.Text(); strings.TrimSpace(said) != "" {
		err = fmt.Errorf("%w; it wrote: %s", err, strings.TrimSpace(secrets.RedactHead(said)))
	}
	return nil, secrets.RedactError(err)
}

func (s *session) open(ctx context.Context) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "onceward", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{
			Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{},
		}},
		// The SDK would otherwise send a call again by itself.
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	client.AddReceivingMiddleware(s.routeQuestions)
	if s.sdk, err = client.Connect(ctx, s.tap, nil); err != nil {
		return err
	}
	s.tap.version.Store(&s.sdk.InitializeResult().ProtocolVersion)
	go func() {
		_ = s.sdk.Wait() // Each call has its own error.
		s.dead.Store(true)
	}()
	// Every connection lists, because the SDK learns a tool's HTTP headers from that.
	return s.list(ctx)
}

func (s *session) list(ctx context.Context) error {
	cursor := ""
	for range maxPages {
		x := &exchange{}
		if _, err := s.sdk.ListTools(x.watch(ctx), &mcp.ListToolsParams{Cursor: cursor}); err != nil {
			return err
		}
		reply := x.reply.Load()
		if reply == nil {
			break // The SDK had this page already.
		}
		var page struct {
			Tools      []listed `json:"tools"`
			NextCursor string   `json:"nextCursor"`
		}
		if err := json.Unmarshal(reply.Result, &page); err != nil {
			return fmt.Errorf("its list of tools is not valid: %w", err)
		}
		for _, l := range page.Tools {
			l.Description = s.secrets.Redact(l.Description)
			s.tools = append(s.tools, l)
		}
		if cursor = page.NextCursor; cursor == "" {
			return nil
		}
	}
	return errors.New("its list of tools has no end")
}

// answers reports whether the server still knows this session.
func (s *session) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	x := &exchange{}
	var err error
	switch {
	case s.sdk.InitializeResult().ProtocolVersion < stateless:
		err = s.sdk.Ping(x.watch(ctx), nil)
	case s.address.url == nil:
		_, err = s.sdk.ListTools(x.watch(ctx), nil)
	}
	// A server that has no ping shows that it is there by saying so.
	alive := err == nil || x.reply.Load() != nil
	s.suspect.Store(!alive)
	return alive
}

// routeQuestions hands an older server's question to the call that it is about.
func (s *session) routeQuestions(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		params, asks := request.GetParams().(*mcp.ElicitParams)
		if !asks || params == nil {
			return next(ctx, method, request)
		}
		d := s.tap.soleDialogue()
		if d == nil {
			return nil, errors.New("the client cannot tell which of its running calls this question is about")
		}
		return d.hear(params)
	}
}

func (s *session) close() {
	// Closing the transport first ends the requests that the SDK would wait for.
	_ = s.tap.Close()
	if s.sdk != nil {
		_ = s.sdk.Close()
	}
}
