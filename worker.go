package onceward

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/activities"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/sandbox"
	"github.com/onceward/onceward/internal/webhook"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/workflows"
)

// cachedSessions is how many workflows a process keeps in memory. Each takes about 90 KB,
// and most only wait, so the SDK's 10,000 would hold a gigabyte to save a few replays.
const cachedSessions = 1000

// The SDK has one size for the whole process. Setting it this early lets a program set its own.
func init() { worker.SetStickyWorkflowCacheSize(cachedSessions) }

// WorkerOptions adjusts a Worker.
type WorkerOptions struct {
	// Drain is how long Stop waits for running writes before it cancels them with
	// tools.ErrShutdown. Zero means until their own timeouts.
	Drain time.Duration
	// Guest marks a worker that runs only for the length of a command, so that
	// HasWorker does not count on it.
	Guest bool
	// Queue makes the worker run the tools that are routed to that queue, and nothing
	// else. Empty means sessions, model calls and the tools that are not routed.
	Queue string
	// Interceptors are added to the Temporal worker.
	Interceptors []interceptor.WorkerInterceptor
	// OnStop runs in Stop once running writes have ended, to close what the tools
	// use. It does not run if StartWorker fails.
	OnStop []func()
}

// Worker runs the sessions of one agent, for every tenant.
type Worker struct {
	temporal   worker.Worker
	activities *activities.Activities
	drain      time.Duration
	// cleanup runs last in Stop.
	cleanup []func()
	stop    sync.Once
}

// StartWorker checks the agent and starts taking its work.
func (c *Client) StartWorker(ctx context.Context, agent *Agent, options WorkerOptions) (*Worker, error) {
	compiled, err := c.compile(agent)
	if err != nil {
		return nil, fmt.Errorf("agent %s: %w", agent.Name, err)
	}
	w, routed := &Worker{drain: options.Drain, cleanup: slices.Clone(options.OnStop)}, options.Queue == ""
	for each := range compiled.All {
		if each.ModelCheck != nil && options.Queue == "" {
			if err := each.ModelCheck.Check(); err != nil {
				return nil, errorf(ErrInvalid, "agent %s: %w", each.Name, field.In(err, "model"))
			}
		}
		for _, tool := range each.Tools {
			if routed = routed || tool.Queue == options.Queue; options.Drain == 0 {
				w.drain = max(w.drain, tool.WithDefaults().Timeout+time.Second)
			}
		}
	}
	if !routed {
		return nil, errorf(ErrInvalid, "agent %s routes no tool to the queue %q", agent.Name, options.Queue)
	}
	hostname, _ := os.Hostname()
	w.activities = activities.New(activities.Config{
		Agent: compiled, Store: c.store, Temporal: c.temporal, Converter: c.options.DataConverter, Logger: c.logger,
		Worker: fmt.Sprintf("%d@%s", os.Getpid(), cmp.Or(hostname, "unknown")), Queue: options.Queue, Now: c.now,
	})
	if c.sandbox != nil {
		w.register(c.sandbox.Registry)
		return w, nil
	}
	w.temporal = worker.New(c.temporal, wire.ToolQueue(wire.TaskQueue(agent.Name), options.Queue), worker.Options{
		DisableWorkflowWorker:        options.Queue != "",
		Interceptors:                 options.Interceptors,
		WorkerStopTimeout:            w.drain + 5*time.Second,
		MaxHeartbeatThrottleInterval: activities.HeartbeatInterval * 9 / 10,
		StickyScheduleToStartTimeout: time.Second,
		// A task that finds no poller waiting costs Temporal a write, a read and a delete.
		MaxConcurrentWorkflowTaskPollers: 32,
		MaxConcurrentActivityTaskPollers: 4,
		// The workflow never blocks. On a starved machine the default of a second
		// would fail its tasks all the same.
		DeadlockDetectionTimeout: time.Minute,
	})
	w.register(w.temporal)

	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := w.temporal.Start(); err != nil {
		return nil, c.unreachable(err)
	}
	if options.Queue != "" {
		return w, nil
	}
	if agent.Webhook != nil {
		endpoint, _ := webhook.New(agent.Webhook.URL, agent.Webhook.Secret) // compile checked it.
		w.cleanup = append(w.cleanup, endpoint.Serve(c.store, agent.Name, c.logger))
	}
	if presence := c.presence(agent.Name); !options.Guest && presence.RLock() == nil {
		w.cleanup = append(w.cleanup, func() { _ = presence.Close() })
	}
	return w, nil
}

func (w *Worker) register(r sandbox.Registry) {
	if w.activities.Queue == "" {
		r.RegisterWorkflowWithOptions(workflows.Session, workflow.RegisterOptions{Name: wire.Workflow})
	}
	w.activities.Register(r)
}

// compile is Agent.compile with the checks that depend on where the agent runs.
func (c *Client) compile(agent *Agent) (*catalog.Agent, error) {
	outer := &catalog.Agent{Notifies: agent.Webhook != nil}
	if c.Embedded() || c.sandbox != nil {
		outer.Approvers, outer.Gateways = []string{LocalUser()}, []string{DefaultGateway}
	}
	compiled, err := agent.compile(outer, nil)
	if err == nil {
		if err = checkApprovers(compiled); err != nil {
			return nil, errorf(ErrInvalid, "%w", err)
		}
	}
	return compiled, err
}

func checkApprovers(agent *catalog.Agent) error {
	for i, tool := range agent.Tools {
		policy := tool.Approval
		base := len(policy.Approvers) == 0 && policy.When.String() != approval.Never().String()
		if !agent.Unsigned && (base || slices.ContainsFunc(policy.Tiers, func(t approval.Tier) bool { return len(t.Approvers) == 0 })) {
			return field.In(fmt.Errorf(
				`%s needs approval and has no approver; make a key with "starter keys new NAME" and add "approvers: [NAME]" to the agent`, tool.Name), "tools", i)
		}
		if tool.Delegate != nil {
			if err := checkApprovers(tool.Delegate); err != nil {
				return field.In(err, "tools", i)
			}
		}
	}
	return nil
}

// Stop takes no more work, interrupts model calls and reads, which another worker
// will repeat, and waits for running writes to end and be recorded.
func (w *Worker) Stop() {
	w.stop.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), w.drain)
		defer cancel()
		var stopping sync.WaitGroup
		if w.temporal != nil {
			stopping.Go(w.temporal.Stop)
		}
		w.activities.Drain(ctx)
		stopping.Wait()
		for _, cleanup := range w.cleanup {
			cleanup()
		}
	})
}

// presence is a file that each of the agent's workers holds a shared lock on.
func (c *Client) presence(agent string) *flock.Flock {
	return flock.New(filepath.Join(c.home, "worker-"+agent+".lock"))
}

// HasWorker reports whether a worker for the agent, other than a guest, is
// running on this client's home.
func (c *Client) HasWorker(agent string) bool {
	presence := c.presence(agent)
	defer presence.Close()
	free, err := presence.TryLock()
	return err == nil && !free
}
