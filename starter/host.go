package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
)

// guest is the worker that a command runs for as long as it lasts.
type guest struct {
	mu      sync.Mutex
	worker  *onceward.Worker
	stopped bool
}

// stop lets running writes finish.
func (g *guest) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped = true; g.worker != nil {
		g.worker.Stop()
	}
}

func (g *guest) running() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.worker != nil
}

// host sees that the agent has a worker, on the embedded Temporal: one that is
// running, or else a guest, now or as soon as that one exits. An external
// Temporal's task queue is never joined from someone's terminal.
func (a *app) host(ctx context.Context, agent string, load func() (*agentfile.File, error)) error {
	if !a.embedded() {
		return nil
	}
	if !a.client.HasWorker(agent) {
		return a.startGuest(ctx, load)
	}
	go func() {
		for a.client.HasWorker(agent) {
			time.Sleep(250 * time.Millisecond)
		}
		if err := a.startGuest(ctx, load); err != nil && ctx.Err() == nil {
			a.warnNoGuest(err)
		}
	}()
	return nil
}

func (a *app) startGuest(ctx context.Context, load func() (*agentfile.File, error)) error {
	a.guest.mu.Lock()
	defer a.guest.mu.Unlock()
	if a.guest.stopped || a.guest.worker != nil {
		return nil
	}
	file, err := load()
	if err != nil {
		return err
	}
	a.guest.worker, err = file.StartWorker(ctx, a.client, onceward.WorkerOptions{Guest: true})
	return err
}

// hostSession is host for the agent file that the home remembers. It reports
// whether a worker can be counted on.
func (a *app) hostSession(ctx context.Context, id string) (served bool, err error) {
	s, err := a.api.Summary(ctx, id)
	if err != nil || s.Closed {
		return false, err
	}
	if err := a.host(ctx, s.Host, remembered(s)); err != nil {
		a.warnNoGuest(err)
		return false, nil
	}
	return a.embedded(), nil
}

func (a *app) warnNoGuest(err error) {
	fmt.Fprintf(a.log, "No worker is running, and this command cannot host one: %s\n", block(err.Error()))
}

func fileAt(path string) func() (*agentfile.File, error) {
	return func() (*agentfile.File, error) { return agentfile.Load(path) }
}

// remembered loads the file that a session was last run with.
func remembered(s *onceward.Summary) func() (*agentfile.File, error) {
	return func() (*agentfile.File, error) {
		if s.Source == "" {
			return nil, fmt.Errorf("the agent %s is not from a file; start the program that defines it", s.Agent)
		}
		file, err := agentfile.Load(s.Source)
		if err == nil && file.Agent.Name != s.Host {
			return nil, file.Locate(fmt.Errorf("it now defines the agent %s, and the session belongs to %s", file.Agent.Name, s.Host))
		}
		return file, err
	}
}
