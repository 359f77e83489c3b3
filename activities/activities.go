// Package activities does a session's I/O: it calls the model, runs tools, asks
// reconcilers and judges decisions.
//
// Each activity is a thin shell around the ledger's rules, and is safe to run
// any number of times. onceward.Worker registers them; an application has no
// need to import this package.
package activities

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/sandbox"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// HeartbeatInterval is how often a running activity reports to Temporal, and so
// how soon it learns that it is cancelled.
const HeartbeatInterval = time.Second

// Config is what the activities work with. Every field but Queue is required.
type Config struct {
	Agent     *catalog.Agent
	Store     *store.Store
	Temporal  client.Client
	Converter converter.DataConverter
	Logger    *slog.Logger
	// Worker names this process in the ledger.
	Worker string
	// Queue is the queue of routed tools that the worker serves. Empty means the agent's own.
	Queue string
	// Now is the ledger's clock.
	Now func() time.Time
}

// Activities is one agent's activities on one worker.
type Activities struct {
	Config
	conversations *conversations

	// stopping ends when the worker begins to stop, and halted when its time to
	// drain is up. Writes counts the tools that may be sending a write.
	stopping, halted context.Context
	stop, halt       context.CancelFunc
	mu               sync.Mutex
	writes           sync.WaitGroup
}

// New returns the agent's activities.
func New(config Config) *Activities {
	a := &Activities{Config: config, conversations: newConversations()}
	a.stopping, a.stop = context.WithCancel(context.Background())
	a.halted, a.halt = context.WithCancel(context.Background())
	a.Agent.AddBuiltin(a.readMore())
	return a
}

// Register registers the activities under their durable names.
func (a *Activities) Register(r sandbox.Registry) {
	register(r, wire.Ask, a.ask)
	register(r, wire.RunTool, a.runTool)
	register(r, wire.Reconcile, a.reconcile)
	if a.Queue != "" {
		return
	}
	register(r, wire.CallModel, a.callModel)
	register(r, wire.PlanUndo, a.planUndo)
	register(r, wire.EndTurn, a.endTurn)
	register(r, wire.Judge, a.judge)
	register(r, wire.CloseSession, a.closeSession)
}

// register adds a heartbeat that covers the whole of fn, whatever it blocks on.
func register[In, Out any](r sandbox.Registry, name string, fn func(context.Context, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		ticker, done := time.NewTicker(HeartbeatInterval), make(chan struct{})
		defer ticker.Stop()
		defer close(done)
		go func() {
			for {
				select {
				case <-done:
					return
				case <-ticker.C:
					activity.RecordHeartbeat(ctx)
				}
			}
		}()
		return fn(ctx, in)
	}, activity.RegisterOptions{Name: name})
}

// Drain interrupts model calls and reads, starts no more writes, and waits for
// running writes. When ctx ends it cancels those too, with tools.ErrShutdown.
func (a *Activities) Drain(ctx context.Context) {
	a.mu.Lock()
	a.stop()
	a.mu.Unlock()

	drained := make(chan struct{})
	go func() {
		a.writes.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
	a.halt()
	select {
	case <-drained:
	case <-time.After(2 * grace):
	}
}

// beginWrite counts a write for Drain, unless the worker is stopping.
func (a *Activities) beginWrite() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopping.Err() != nil {
		return false
	}
	a.writes.Add(1)
	return true
}

// update applies a rule to the session's records.
func (a *Activities) update(ctx context.Context, s wire.Session, rule func(*ledger.Book) error) error {
	return a.transact(ctx, a.Store.Update, s, func(b *ledger.Book) error {
		b.CatchUp(s.Seen)
		return rule(b)
	})
}

// view reads the session's records.
func (a *Activities) view(ctx context.Context, s wire.Session, read func(*ledger.Book)) error {
	return a.transact(ctx, a.Store.View, s, func(b *ledger.Book) error {
		read(b)
		return nil
	})
}

// advance applies a rule to one call, and returns what follows for it.
func (a *Activities) advance(ctx context.Context, in wire.Attempt, rule func(*ledger.Book, *store.Call)) (p wire.Progress, err error) {
	err = a.update(ctx, in.Session, func(b *ledger.Book) error {
		c := b.Call(in.Key)
		rule(b, c)
		p = b.Progress(c)
		return nil
	})
	return p, err
}

type transaction = func(context.Context, string, func(*store.Tx) error) error

func (a *Activities) transact(ctx context.Context, begin transaction, s wire.Session, fn func(*ledger.Book) error) error {
	return unavailable(begin(store.WithTenant(ctx, s.Tenant), s.ID, func(tx *store.Tx) error {
		b, err := ledger.Open(tx, s, a.Agent, a.Now())
		if err != nil {
			return err
		}
		return fn(b)
	}))
}

// unavailable marks an error as the worker's and not the work's.
func unavailable(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	options := temporal.ApplicationErrorOptions{}
	if errors.Is(err, ledger.ErrStale) {
		options.Cause = ledger.ErrStale
	}
	if errors.Is(err, tools.ErrShutdown) || options.Cause != nil {
		options.Category = temporal.ApplicationErrorCategoryBenign
	}
	return temporal.NewApplicationErrorWithOptions(err.Error(), wire.Unavailable, options)
}

// insist repeats an update that holds what only this process knows, until the store takes
// it or giveUp ends.
func (a *Activities) insist(giveUp context.Context, update func() error) error {
	for try := 1; ; try++ {
		err := update()
		if err == nil || errors.Is(err, ledger.ErrStale) {
			return err
		}
		a.Logger.Warn("A result could not be stored yet.", "error", err)
		select {
		case <-giveUp.Done():
			return err
		case <-time.After(min(tools.Backoff(try), 2*time.Second)):
		}
	}
}

// retryAfter asks Temporal, the one layer that retries, for another attempt.
func retryAfter(delay time.Duration, kind, cause string) error {
	return temporal.NewApplicationErrorWithOptions(cause, kind, temporal.ApplicationErrorOptions{
		NextRetryDelay: max(delay, time.Millisecond), Category: temporal.ApplicationErrorCategoryBenign,
	})
}
