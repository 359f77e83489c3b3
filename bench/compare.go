package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
)

const atOnce = 16

// finisher runs a session of one pattern, and returns its workflow's ID.
type finisher = func(job) (string, error)

// withWorkers runs fn with a worker of each pattern on the bench's server.
func (b *bench) withWorkers(onStart func(), fn func(*plain) error) error {
	ours, err := b.client.StartWorker(b.ctx, agent(onStart), onceward.WorkerOptions{})
	if err != nil {
		return err
	}
	defer ours.Stop()
	theirs, err := startPlain(b.ctx, b.client.Temporal())
	if err != nil {
		return err
	}
	defer theirs.Stop()
	return fn(theirs)
}

// race alternates between the patterns, after a warm-up. It returns each one's median
// steps a second, and one of its workflows.
func (b *bench) race(j job, sessions, parallel int, patterns ...finisher) (rates []float64, workflows []string, err error) {
	samples := make([][]float64, len(patterns))
	workflows = make([]string, len(patterns))
	for round := -1; round < b.rounds; round++ {
		for i, finish := range patterns {
			j, ids := j, make([]string, sessions)
			if round < 0 {
				j.Steps, ids = min(j.Steps, 5), ids[:parallel]
			}
			var group errgroup.Group
			group.SetLimit(parallel)
			took, err := timed(func() error {
				for n := range ids {
					group.Go(func() (err error) {
						ids[n], err = finish(j)
						return err
					})
				}
				return group.Wait()
			})
			if err != nil {
				return nil, nil, err
			}
			if round >= 0 {
				samples[i], workflows[i] = append(samples[i], float64(sessions*j.Steps)/took.Seconds()), ids[0]
			}
		}
	}
	for _, s := range samples {
		rates = append(rates, median(s))
	}
	return rates, workflows, nil
}

// compare reports how many times as fast as the plain pattern Onceward is.
func (b *bench) compare(name string, j job, sessions int) (workflows []string, err error) {
	err = b.withWorkers(nil, func(p *plain) (err error) {
		var rates []float64
		if rates, workflows, err = b.race(j, sessions, atOnce, p.finish, b.finish); err == nil {
			b.report(name+"_plain_steps_per_second", rates[0])
			b.report(name+"_onceward_steps_per_second", rates[1])
			b.report(name+"_ratio", rates[1]/rates[0])
		}
		return err
	})
	return workflows, err
}

func (b *bench) throughput() error {
	workflows, err := b.compare("throughput", standard, atOnce)
	var sizes []float64
	for i, id := range workflows {
		described, err := b.client.Temporal().DescribeWorkflowExecution(b.ctx, id, "")
		if err != nil {
			return err
		}
		info, name := described.GetWorkflowExecutionInfo(), []string{"plain", "onceward"}[i]
		sizes = append(sizes, float64(info.GetHistorySizeBytes()))
		b.report("history_"+name+"_events", float64(info.GetHistoryLength()))
		b.report("history_"+name+"_kib", sizes[i]/1024)
	}
	if err == nil {
		b.report("history_ratio", sizes[0]/sizes[1])
	}
	return err
}

// uncompressed is throughput without the SDK's gzip, which costs the plain pattern's large payloads more.
func (b *bench) uncompressed() (err error) {
	raw := *b
	options := &client.Options{ConnectionOptions: client.ConnectionOptions{GrpcCompression: &client.GrpcCompressionNone{}}}
	if raw.client, err = connect(b.ctx, b.home, options); err != nil {
		return err
	}
	_, err = raw.compare("uncompressed", standard, atOnce)
	return errors.Join(err, raw.client.Close())
}

func (b *bench) short() error {
	_, err := b.compare("short", standard.with(func(j *job) { j.Steps = 3 }), 8*atOnce)
	return err
}

func (b *bench) writes() error {
	_, err := b.compare("writes", standard.with(func(j *job) { j.Nth = 1 }), atOnce)
	return err
}

// single compares one session on the embedded default with the plain pattern on the
// temporal CLI's server as it comes, on a file.
func (b *bench) single() error {
	if _, err := exec.LookPath("temporal"); err != nil {
		fmt.Fprintln(os.Stderr, "single: skipped, because the temporal CLI is not on the PATH")
		return nil
	}
	probe := httptest.NewServer(nil)
	address := probe.Listener.Addr().String()
	probe.Close()
	host, port, _ := net.SplitHostPort(address)
	server := exec.Command("temporal", "server", "start-dev", "--headless", "--ip", host, "--port", port, "--db-filename", filepath.Join(b.home, "stock.db")) //nolint:gosec // The arguments are ours.
	if err := server.Start(); err != nil {
		return err
	}
	defer kill(server)
	options := client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	stock, err := client.Dial(options)
	for try := 0; err != nil && try < 100; try++ {
		time.Sleep(200 * time.Millisecond)
		stock, err = client.Dial(options)
	}
	if err != nil {
		return err
	}
	defer stock.Close()
	onStock, err := startPlain(b.ctx, stock)
	if err != nil {
		return err
	}
	defer onStock.Stop()

	return b.withWorkers(nil, func(p *plain) error {
		rates, _, err := b.race(standard, 1, 1, onStock.finish, p.finish, b.finish)
		if err == nil {
			b.report("single_plain_on_stock_ms_per_step", 1000/rates[0])
			b.report("single_plain_on_embedded_ms_per_step", 1000/rates[1])
			b.report("single_onceward_ms_per_step", 1000/rates[2])
			b.report("single_ratio", rates[2]/rates[0])
		}
		return err
	})
}
