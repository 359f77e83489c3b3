package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
)

// startDoomedWorker runs the agent in a child process, which the shop has killed
// when it has made the refund and not yet said so. This process then takes over.
func (d *demo) startDoomedWorker(ctx context.Context, path string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, self, "demo", "worker", path) //nolint:gosec // It is this program.
	child.Env, child.Stderr = append(os.Environ(), "ONCEWARD_HOME="+d.home), d.log
	stdout, err := child.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := child.Start(); err != nil {
		return nil, err
	}
	kill := sync.OnceFunc(func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	})
	if !bufio.NewScanner(stdout).Scan() {
		kill()
		return nil, errors.New("the demo's worker did not start")
	}

	d.shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		if r.Method != http.MethodPost {
			shop.ServeHTTP(w, r)
			return
		}
		d.shop.Intercept(nil)
		shop.ServeHTTP(httptest.NewRecorder(), r)
		kill()
		d.say("\n  kill -9 %d: the shop has made the refund, and the worker died before it heard so.", child.Process.Pid)
		d.say("  A new worker is starting. A plain retry would now refund again.\n")
		if err := d.startGuest(ctx, fileAt(path)); err != nil {
			d.warnNoGuest(err)
		}
	})
	return kill, nil
}

// demoWorkerCommand is the child's side of startDoomedWorker.
func (a *app) demoWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use: "worker FILE", Hidden: true, Args: arguments("FILE"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			file, err := agentfile.Load(args[0])
			if err != nil {
				return err
			}
			worker, err := file.StartWorker(ctx, a.client, onceward.WorkerOptions{})
			if err != nil {
				return err
			}
			defer worker.Stop()
			fmt.Fprintln(a.out, "ready")
			<-ctx.Done()
			return nil
		}),
	}
}
