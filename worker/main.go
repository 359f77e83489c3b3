// Command worker runs agents from agent files until it is stopped.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/cli"
)

type options struct {
	paths []string
	drain time.Duration
	queue string
	json  bool
}

func main() {
	var o options
	cmd := &cobra.Command{
		Use:   "worker --agent FILE [--agent FILE]",
		Short: "Run agents until stopped",
		Long: `Run agents until stopped. It prints a line with the word "ready" once it takes work.

SIGTERM or Ctrl-C lets running writes finish. A second one stops at once, which is
safe too: the next worker finds out what became of them.

Temporal is the one that TEMPORAL_ADDRESS or the Temporal profile names. With neither,
it runs embedded in ONCEWARD_HOME.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	cmd.Flags().StringArrayVarP(&o.paths, "agent", "a", nil, "an agent `file`; repeat for more")
	cmd.Flags().DurationVar(&o.drain, "drain", 0, "how long running writes may take once stopped (default: their own timeouts)")
	cmd.Flags().StringVar(&o.queue, "queue", "", "run only the tools that are routed to the queue with this `name`")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the ready line as JSON")
	_ = cmd.MarkFlagRequired("agent")
	cli.Main(cmd)
}

func (o options) run(ctx context.Context) (err error) {
	files, err := load(o.paths)
	if err != nil {
		return err
	}
	client, err := onceward.Connect(ctx, onceward.Config{Embed: embedded.Start})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	var workers []*onceward.Worker
	defer func() {
		var stopping sync.WaitGroup
		for _, w := range workers {
			stopping.Go(w.Stop)
		}
		stopping.Wait()
	}()
	var names []string
	for _, file := range files {
		w, err := file.StartWorker(ctx, client, onceward.WorkerOptions{Drain: o.drain, Queue: o.queue})
		if err != nil {
			return err
		}
		workers, names = append(workers, w), append(names, file.Agent.Name)
	}

	server, ui := client.Addresses()
	if o.json {
		cli.PrintJSON(map[string]any{"status": "ready", "agents": names, "temporal_address": server, "ui_url": ui})
	} else {
		fmt.Println(strings.TrimSpace(fmt.Sprintf("ready: %s on Temporal %s  %s", strings.Join(names, ", "), server, ui)))
	}
	<-ctx.Done()
	fmt.Fprintln(os.Stderr, "stopping: running writes may finish")
	return nil
}

func load(paths []string) (files []*agentfile.File, err error) {
	defined := map[string]string{}
	for _, path := range paths {
		file, err := agentfile.Load(path)
		if err != nil {
			return nil, err
		}
		if other, twice := defined[file.Agent.Name]; twice {
			return nil, file.Locate(fmt.Errorf("%s also defines the agent %s; rename one", other, file.Agent.Name))
		}
		files, defined[file.Agent.Name] = append(files, file), path
	}
	return files, nil
}
