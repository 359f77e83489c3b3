package oncewardtest

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
)

const (
	// tick is how much time passes before the first look at whether the session rests.
	tick = time.Second
	// forever is how long a turn may run before the test fails.
	forever = 30 * 24 * time.Hour
)

// server is as much of a Temporal client as Onceward's own uses, over the SDK's test
// environment. That runs in a goroutine, and is parked in a callback whenever the
// session rests; a signal lets it run until it rests again.
type server struct {
	client.Client
	env *testsuite.TestWorkflowEnvironment
	// running reports whether the session has work in hand.
	running func() bool

	workflowID string
	parked     chan error
	resume     chan time.Duration
	ended      chan struct{}
}

func newServer() *server {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	s := &server{env: suite.NewTestWorkflowEnvironment(), parked: make(chan error), resume: make(chan time.Duration), ended: make(chan struct{})}
	s.env.SetTestTimeout(time.Hour).SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Hour})
	return s
}

// look parks the environment after d, or later if the session is running then.
func (s *server) look(d, waited time.Duration) {
	s.env.RegisterDelayedCallback(func() {
		var err error
		if s.running() && waited < forever {
			s.look(max(tick, waited/4), waited+max(tick, waited/4))
			return
		} else if waited >= forever {
			err = errors.New("the turn is still running after 30 simulated days")
		}
		s.parked <- err
		next, open := <-s.resume
		if !open {
			runtime.Goexit()
		}
		s.look(next, 0)
	}, d)
}

func (s *server) untilRest() error {
	select {
	case err := <-s.parked:
		return err
	case <-s.ended:
		return s.env.GetWorkflowError()
	}
}

// advance lets at least d pass.
func (s *server) advance(d time.Duration) error {
	if s.workflowID == "" {
		return errors.New("the session has not begun; send a message first")
	}
	select {
	case s.resume <- max(d, tick):
	case <-s.ended:
	}
	return s.untilRest()
}

func (s *server) stop() { close(s.resume) }

func (s *server) SignalWithStartWorkflow(_ context.Context, id, signal string, payload any, options client.StartWorkflowOptions, workflow any, args ...any) (client.WorkflowRun, error) {
	if s.workflowID != "" {
		return nil, errors.New("a harness runs one session, once")
	}
	s.workflowID = id
	s.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: id, TaskQueue: options.TaskQueue})
	s.env.RegisterDelayedCallback(func() { s.env.SignalWorkflow(signal, payload) }, 0)
	s.look(tick, 0)
	go func() {
		defer close(s.ended)
		s.env.ExecuteWorkflow(workflow, args...)
	}()
	return nil, s.untilRest()
}

func (s *server) SignalWorkflow(ctx context.Context, id, _, signal string, payload any) error {
	s.env.RegisterDelayedCallback(func() { _ = s.env.SignalWorkflowByID(id, signal, payload) }, 0)
	if activity.IsActivity(ctx) {
		return nil
	}
	return s.advance(tick)
}

func (s *server) DescribeWorkflowExecution(context.Context, string, string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	return &workflowservice.DescribeWorkflowExecutionResponse{
		WorkflowExecutionInfo: &workflowpb.WorkflowExecutionInfo{Status: enums.WORKFLOW_EXECUTION_STATUS_RUNNING},
	}, nil
}

func (s *server) ListWorkflow(context.Context, *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	return &workflowservice.ListWorkflowExecutionsResponse{}, nil
}

// GetWorkflowHistory is asked only about a decision that came late, which here it did.
func (s *server) GetWorkflowHistory(context.Context, string, string, bool, enums.HistoryEventFilterType) client.HistoryEventIterator {
	return noHistory{}
}

type noHistory struct{ client.HistoryEventIterator }

func (noHistory) HasNext() bool { return false }

func (s *server) Close() {}
