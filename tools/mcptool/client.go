package mcptool

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
)

// Client is the connection to one server. It is safe for concurrent use.
type Client struct {
	server Server
	specs  []tools.Spec

	// lock guards current and closed. It is a channel, so that a call can give up
	// while another connects.
	lock    chan struct{}
	current *session
	closed  bool
	// closing counts the sessions that have been replaced and are not yet closed.
	closing sync.WaitGroup
}

// Connect starts or reaches the server, and lists its tools. They stay as listed
// for the life of the Client, which ctx does not bound.
func Connect(ctx context.Context, server Server) (*Client, error) {
	if err := server.Check(); err != nil {
		return nil, err
	}
	c := &Client{server: server, lock: make(chan struct{}, 1)}
	s, _, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	s.users.Done()
	if err := c.adopt(s.tools); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Tools returns the tools for an agent. Each is a tools.Spec.
func (c *Client) Tools() []tools.Tool {
	list := make([]tools.Tool, len(c.specs))
	for i, spec := range c.specs {
		list[i] = spec
	}
	return list
}

// Close waits for running calls, and then ends the connection and a stdio server's
// processes. It fits onceward.WorkerOptions.OnStop.
func (c *Client) Close() {
	c.lock <- struct{}{}
	c.closed = true
	c.retire()
	<-c.lock
	c.closing.Wait()
}

// acquire returns a session for one call, after which the caller calls users.Done.
//
// A write that is sent into a dead session has an unknown outcome, so the session
// must first answer a request that is safe to lose.
func (c *Client) acquire(ctx context.Context, write bool) (*session, error) {
	for {
		s, fresh, err := c.session(ctx)
		if err != nil || fresh || !write && !s.suspect.Load() || s.answers(ctx) {
			return s, err
		}
		s.users.Done()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the MCP server %s is not answering: %w", c.server.Name, context.Cause(ctx))
		}
		s.dead.Store(true)
	}
}

// session returns the current session, with one more user. It makes a fresh one if
// that has died, or if a variable in its address has changed.
func (c *Client) session(ctx context.Context) (s *session, fresh bool, err error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if c.closed {
		return nil, false, errors.New("the MCP client is closed")
	}
	scope := template.For(tools.Call{})
	at, err := c.server.resolve(scope)
	if err != nil {
		return nil, false, err
	}
	if fresh = c.current == nil || c.current.dead.Load() || !reflect.DeepEqual(c.current.address, at); fresh {
		c.retire()
		if c.current, err = dial(ctx, c.server, at, scope); err != nil {
			return nil, false, fmt.Errorf("the MCP server %s cannot be reached: %w", c.server.Name, err)
		}
	}
	c.current.users.Add(1)
	return c.current, fresh, nil
}

// retire closes the current session once the calls that use it have ended.
func (c *Client) retire() {
	if s := c.current; s != nil {
		c.current = nil
		c.closing.Go(func() {
			s.users.Wait()
			s.close()
		})
	}
}
