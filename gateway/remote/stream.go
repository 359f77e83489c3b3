package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
)

const (
	// silence is how long a connection may bring nothing before it is taken for dead.
	silence  = 6 * rest.Heartbeat
	minPause = 50 * time.Millisecond
	maxPause = 2 * time.Second
)

// Follow is [onceward.Client.Follow]. It resumes a broken stream where it broke.
func (c *Client) Follow(ctx context.Context, from onceward.Cursor, onEvent func(onceward.Event)) (*onceward.Session, error) {
	s := stream{Client: c, after: from.After, request: get(sessions, from.Session, "events").with("until", rest.EventRest).with("turn", from.Turn)}
	s.deliver = func(e onceward.Event) bool {
		if onEvent != nil {
			onEvent(e)
		}
		return true
	}
	err := s.run(ctx)
	return s.rested, err
}

// Events is [onceward.Client.Events]. It resumes a broken stream where it broke.
func (c *Client) Events(ctx context.Context, session string, after int64) iter.Seq2[onceward.Event, error] {
	return func(yield func(onceward.Event, error) bool) {
		s := stream{Client: c, after: after, request: get(sessions, session, "events"), deliver: func(e onceward.Event) bool { return yield(e, nil) }}
		if err := s.run(ctx); err != nil {
			yield(onceward.Event{}, err)
		}
	}
}

// stream is a session's events, over as many connections as it takes.
type stream struct {
	*Client
	request request
	// deliver reports whether more is wanted.
	deliver func(onceward.Event) bool
	after   int64
	rested  *onceward.Session
	// heard is when the gateway last sent an event or a heartbeat.
	heard time.Time
}

func (s *stream) run(ctx context.Context) error {
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		began := time.Now()
		err := s.connect(ctx)
		problem, answered := errors.AsType[*rest.Problem](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case answered && problem.Unwrap() != nil && !errors.Is(err, onceward.ErrBusy):
			return err
		case s.heard.IsZero():
			s.heard = began
		case s.heard.After(began):
			pause = minPause
		}
		if time.Since(s.heard) > s.config.Reconnect {
			return fmt.Errorf("the stream from %s cannot be resumed: %w", s.config.URL, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// connect reads one connection. It returns nil if the stream has come to its proper end.
func (s *stream) connect(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	response, err := s.open(ctx, s.request.with("after", strconv.FormatInt(s.after, 10)))
	if err != nil {
		return err
	}
	defer response.Body.Close()

	// The gateway puts an event's data on one line, which is its last.
	for reader, name := bufio.NewReader(response.Body), ""; ; watchdog.Reset(silence) {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return err
		}
		watchdog.Stop()
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case ":":
			s.heard = time.Now()
		case "event":
			name = string(value)
		case "data":
			if more, err := s.receive(name, value); !more {
				return err
			}
			name = ""
		}
	}
}

func (s *stream) receive(name string, data []byte) (more bool, err error) {
	switch name {
	case rest.EventRest:
		return false, json.Unmarshal(data, &s.rested)
	case rest.EventProblem:
		problem := new(rest.Problem)
		if err := json.Unmarshal(data, problem); err != nil {
			return false, err
		}
		return false, problem
	case "":
		var event onceward.Event
		if err := json.Unmarshal(data, &event); err != nil {
			return false, err
		}
		more = s.deliver(event)
		s.after, s.heard = event.Seq, time.Now()
		return more, nil
	}
	return true, nil
}
