package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/gateway/remote"
	"github.com/onceward/onceward/internal/cli"
)

// app is the state of one command.
type app struct {
	// out takes a command's result, and log its progress.
	out, log io.Writer
	json     bool
	key      string
	home     string
	terminal bool
	// timeout bounds the following of a turn. Zero means no bound.
	timeout time.Duration

	// server is the URL of a gateway, if the command goes through one.
	server, token string

	// api is client or gateway, whichever is not nil.
	api     onceward.API
	client  *onceward.Client
	gateway *remote.Client
	guest   guest
	input   <-chan string
	// headed is set once the session's heading is on the screen, and answerShown while
	// the last thing there is the streamed answer.
	headed, answerShown bool
}

type action = func(ctx context.Context, args []string) error

// connected makes a command's body of an action that needs a client.
func (a *app) connected(run action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.connect(cmd.Context(), func() error { return run(cmd.Context(), args) })
	}
}

func (a *app) connect(ctx context.Context, run func() error) (err error) {
	if a.serverURL() != "" {
		return a.connectRemote(run)
	}
	logger := slog.New(terseHandler{a.log})
	if a.client, err = onceward.Connect(ctx, onceward.Config{Home: a.home, Key: a.key, Embed: embedded.Start, Logger: logger}); err != nil {
		return err
	}
	a.api = a.client
	defer func() {
		a.guest.stop()
		err = errors.Join(err, a.client.Close())
	}()
	return run()
}

// interactive reports whether a person can be asked on the spot.
func (a *app) interactive() bool { return a.terminal && !a.json }

// say reports progress, unless the output is for a program.
func (a *app) say(format string, args ...any) {
	if !a.json {
		fmt.Fprintf(a.log, format+"\n", args...)
	}
}

// print gives a command's result: v as JSON, or else what render writes.
func (a *app) print(v any, render func()) {
	if a.json {
		cli.PrintJSON(v)
	} else {
		render()
	}
}

func (a *app) timeoutFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().DurationVar(&a.timeout, "timeout", 0, "stop following after this long, with exit code 3; the turn goes on")
	return cmd
}

// arguments checks a command's arguments against their names. An optional one is
// in brackets, and one that takes the rest ends in dots.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch n := len(names); {
		case len(args) < n && names[len(args)][0] != '[':
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		case len(args) > n && (n == 0 || !strings.HasSuffix(names[n-1], "...")):
			return fmt.Errorf("%q is one argument too many", args[n])
		}
		return nil
	}
}
