//go:build unix

package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/jsonx"
)

// fleet keeps child processes running, whatever is done to them.
type fleet struct {
	mu      sync.Mutex
	alive   map[int]child
	running sync.WaitGroup
}

type child struct {
	*os.Process
	role string
}

// supervise restarts the role whenever it exits.
func (f *fleet) supervise(ctx context.Context, r role) {
	f.running.Go(func() {
		for ctx.Err() == nil {
			if err := f.runOnce(ctx, r); err != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}
	})
}

func (f *fleet) runOnce(ctx context.Context, r role) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self) //nolint:gosec // It is this program.
	if r.Name == "server" && r.Store != "" {
		host, port, _ := net.SplitHostPort(r.Temporal)
		cmd = exec.CommandContext(ctx, "temporal", "server", "start-dev", "--headless", "--ip", host, "--port", port, //nolint:gosec // It is the harness's own address.
			"--db-filename", filepath.Join(r.Home, "temporal.db"), "--sqlite-pragma", "journal_mode=wal",
			"--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000", "--dynamic-config-value", "history.timerProcessorMaxPollRPS=1000",
			"--dynamic-config-value", "matching.numTaskqueueReadPartitions=1", "--dynamic-config-value", "matching.numTaskqueueWritePartitions=1")
	}
	cmd.Env = append(os.Environ(), roleVariable+"="+string(jsonx.Must(r)))
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	f.mu.Lock()
	f.alive[cmd.Process.Pid] = child{cmd.Process, r.Name}
	f.mu.Unlock()
	err = cmd.Wait()
	f.mu.Lock()
	delete(f.alive, cmd.Process.Pid)
	f.mu.Unlock()
	return err
}

// signal reports whether the process was one of ours, and alive to get it.
func (f *fleet) signal(pid int, signal syscall.Signal) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	c, ok := f.alive[pid]
	return ok && c.Signal(signal) == nil
}

// pick returns the nth live process, of the server or of the workers, or zero.
func (f *fleet) pick(server bool, n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	var pids []int
	for pid, c := range f.alive {
		if (c.role == "server") == server {
			pids = append(pids, pid)
		}
	}
	if slices.Sort(pids); len(pids) == 0 {
		return 0
	}
	return pids[n%len(pids)]
}
