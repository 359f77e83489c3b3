package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/store"
)

// These measures need the worker in a process of its own. They read /proc, as on Linux.

// serve is the worker process. It ends with its standard input.
func serve(home string) error {
	client, err := connect(context.Background(), home, nil)
	if err != nil {
		return err
	}
	if _, err := client.StartWorker(context.Background(), agent(nil), onceward.WorkerOptions{}); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func (b *bench) spawn() (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "--worker", b.home) //nolint:gosec // It is this program.
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	if !bufio.NewScanner(stdout).Scan() {
		return nil, errors.New("the worker did not start")
	}
	return cmd, nil
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// usage returns a process's resident megabytes and CPU seconds, or zeros.
func usage(cmd *exec.Cmd) (megabytes, seconds float64) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", cmd.Process.Pid))
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	field := func(n int) (value float64) {
		if n-3 < len(fields) {
			value, _ = strconv.ParseFloat(fields[n-3], 64)
		}
		return value
	}
	return field(24) * float64(os.Getpagesize()) / 1e6, (field(14) + field(15)) / 100
}

// stream times tokens from a worker process to a client here.
func (b *bench) stream() error {
	worker, err := b.spawn()
	if err != nil {
		return err
	}
	defer kill(worker)
	cursor, err := b.client.Send(b.ctx, job{Tokens: 200}.message())
	if err != nil {
		return err
	}
	var delays []float64
	_, err = b.client.Follow(b.ctx, cursor, func(e onceward.Event) {
		for _, token := range strings.Fields(e.Text) {
			if sent, err := strconv.ParseInt(token, 10, 64); err == nil && e.Kind == store.EventText {
				delays = append(delays, millis(time.Since(time.Unix(0, sent))))
			}
		}
	})
	if err == nil {
		b.report("token_to_client_ms", median(delays))
	}
	return err
}

// long runs one turn of 5,000 steps, and kills its worker at step 2,500.
func (b *bench) long() error {
	worker, err := b.spawn()
	if err != nil {
		return err
	}
	defer func() { kill(worker) }()
	j := standard.with(func(j *job) { j.Steps = 5000 })
	cursor, err := b.client.Send(b.ctx, j.message())
	if err != nil {
		return err
	}
	reached := map[int]time.Time{}
	var spawnErr error
	s, err := b.client.Follow(b.ctx, cursor, func(e onceward.Event) {
		var at job
		if e.Kind != store.EventCall || json.Unmarshal([]byte(e.Arguments), &at) != nil || !reached[at.Step].IsZero() {
			return
		}
		reached[at.Step] = e.Time
		if slices.Contains([]int{1000, 2400, 4000, 4990}, at.Step) {
			megabytes, _ := usage(worker)
			b.report(fmt.Sprintf("long_worker_mb_at_step_%d", at.Step), megabytes)
		}
		if at.Step == 2500 {
			kill(worker)
			worker, spawnErr = b.spawn()
		}
	})
	if err := errors.Join(err, spawnErr); err != nil {
		return err
	}
	if s.Status != onceward.Done || s.Usage.Steps != j.Steps+1 {
		return fmt.Errorf("the turn is %s after %d steps: %s", s.Status, s.Usage.Steps, s.Error)
	}
	runs, err := b.client.Temporal().CountWorkflow(b.ctx, &workflowservice.CountWorkflowExecutionsRequest{})
	early, late := millis(reached[200].Sub(reached[20]))/180, millis(reached[5000].Sub(reached[4820]))/180
	b.report("long_runs", float64(runs.GetCount()))
	b.report("long_ms_per_step_near_100", early)
	b.report("long_ms_per_step_near_5000", late)
	b.report("long_step_ratio", late/early)
	return err
}

// waiting leaves 10,000 sessions waiting for approval.
func (b *bench) waiting() error {
	starter, err := b.buildStarter()
	if err != nil {
		return err
	}
	worker, err := b.spawn()
	if err != nil {
		return err
	}
	defer kill(worker)

	var pages []float64
	have := 0
	for _, n := range []int{100, 10_000} {
		var group errgroup.Group
		for group.SetLimit(atOnce); have < n; have++ {
			group.Go(func() error {
				_, err := b.client.Run(b.ctx, gatedJob.message())
				return err
			})
		}
		err := group.Wait()
		time.Sleep(10 * time.Second)
		page, pageErr := typical(21, func() error {
			_, err := b.client.Pending(b.ctx, onceward.Filter{Page: onceward.Page{Limit: 100}})
			return err
		})
		command, commandErr := typical(21, func() error { return starter("pending") })
		if err := errors.Join(err, pageErr, commandErr); err != nil {
			return err
		}
		pages = append(pages, page)
		b.report(fmt.Sprintf("waiting_%d_first_page_ms", n), page)
		b.report(fmt.Sprintf("waiting_%d_starter_pending_ms", n), command)
	}
	b.report("waiting_first_page_ratio", pages[1]/pages[0])
	_, before := usage(worker)
	time.Sleep(10 * time.Second)
	megabytes, after := usage(worker)
	b.report("waiting_worker_mb", megabytes)
	b.report("waiting_worker_cpu_percent", (after-before)*10)
	return nil
}
