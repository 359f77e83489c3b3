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
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/text"
)

type options struct {
	paths []string
	drain time.Duration
	queue string
	json  bool
	ops   operations
	http  httpOptions
}

func main() {
	var o options
	cmd := &cobra.Command{
		Use:   "worker --agent FILE [--agent FILE] [--http ADDR]",
		Short: "Run agents until stopped",
		Long: `Run agents until stopped. It prints a line with the word "ready" once it takes work.

SIGTERM or Ctrl-C lets running writes finish. A second one stops at once, which is
safe too: the next worker finds out what became of them.

Temporal is the one that TEMPORAL_ADDRESS or the Temporal profile names. With neither,
it runs embedded in ONCEWARD_HOME.

With --http it also serves the HTTP API and the inbox page, to holders of a token from
"starter tokens new" and to people whom an OIDC provider knows. On the embedded Temporal
it prints a link that signs you in once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	cmd.Flags().StringArrayVarP(&o.paths, "agent", "a", nil, "an agent `file`; repeat for more")
	cmd.Flags().DurationVar(&o.drain, "drain", 0, "how long running writes may take once stopped (default: their own timeouts)")
	cmd.Flags().StringVar(&o.queue, "queue", "", "run only the tools that are routed to the queue with this `name`")
	cmd.Flags().BoolVar(&o.json, "json", false, "print the ready line as JSON")
	o.http.addFlags(cmd)
	o.ops.addFlags(cmd)
	_ = cmd.MarkFlagRequired("agent")
	cli.Main(cmd)
}

func (o options) run(ctx context.Context) (err error) {
	files, err := load(o.paths)
	if err != nil {
		return err
	}
	listener, err := o.http.listen(ctx)
	if err != nil {
		return err
	}
	client, err := onceward.Connect(ctx, onceward.Config{Embed: embedded.Start, Logger: o.ops.logger()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	if err := o.ops.open(ctx, client); err != nil {
		return err
	}
	defer o.ops.close()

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
		w, err := file.StartWorker(ctx, client, o.ops.Instrument(file.Agent, onceward.WorkerOptions{Drain: o.drain, Queue: o.queue}))
		if err != nil {
			return err
		}
		workers, names = append(workers, w), append(names, file.Agent.Name)
	}

	failed, web := make(chan error, 1), new(site)
	if listener != nil {
		if web, err = o.http.serve(ctx, listener, client, names, func(err error) { failed <- err }); err != nil {
			return err
		}
		// It stops before the workers, which judge the decisions that it has in hand.
		defer web.stop()
	}

	o.ops.serve()
	o.announce(client, names, web)
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	fmt.Fprintln(os.Stderr, "stopping: running writes may finish")
	return err
}

func (o options) announce(client *onceward.Client, names []string, web *site) {
	server, ui := client.Addresses()
	if o.json {
		cli.PrintJSON(map[string]any{
			"status": "ready", "agents": names, "temporal_address": server, "ui_url": ui, "http_url": web.URL, "sign_in_url": web.SignIn,
		})
		return
	}
	fmt.Println(strings.TrimSpace(fmt.Sprintf("ready: %s on Temporal %s  %s", strings.Join(names, ", "), server, ui)))
	if web.URL != "" {
		fmt.Println("inbox and API:", web.URL)
	}
	if web.SignIn != "" {
		fmt.Printf("sign in, once and within %s: %s\n", text.Duration(gateway.LinkLife), web.SignIn)
	}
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
