package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/internal/cli"
)

const defaultAgentFile = "agent.yaml"

func (a *app) runCommand() *cobra.Command {
	var path string
	var m onceward.Message
	cmd := &cobra.Command{
		Use:   "run [--agent FILE] [--session ID] MESSAGE",
		Short: "Send a message, and follow the turn",
		Long: `Send a message to a new or an existing session, and follow the turn. The message may
be several words, or - to read it from standard input.

In a terminal, what needs a person is asked on the spot. Elsewhere the command then
exits with code 3. Ctrl-C detaches and loses nothing.`,
		Example: `  starter run "Refund order 1042"
  starter run --session ticket-7 "And order 1043 too"`,
		Args: arguments("MESSAGE..."),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("session") && m.Session == "" {
				return cli.UsageError("--session is empty")
			}
			if m.Text, err = messageText(args); err != nil {
				return err
			}
			return a.connect(cmd.Context(), func() error {
				cursor, err := a.send(cmd.Context(), path, m)
				if err != nil {
					return err
				}
				return a.conclude(a.follow(cmd.Context(), cursor))
			})
		},
	}
	cmd.Flags().StringVarP(&path, "agent", "a", "", "the agent `file` (default: the session's, else "+defaultAgentFile+")")
	cmd.Flags().StringVarP(&m.Session, "session", "s", "", "the session's `ID`, which is created if it is new (default: a random one)")
	cmd.Flags().StringVar(&m.RequestID, "request-id", "", "an `ID` that makes sending the message twice harmless")
	return a.timeoutFlag(cmd)
}

func messageText(args []string) (string, error) {
	if len(args) > 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, onceward.MaxMessage+1))
	return strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n"), err
}

// send hosts what is needed and sends the message, to the agent in the file at
// path or else to the session's own.
func (a *app) send(ctx context.Context, path string, m onceward.Message) (cursor onceward.Cursor, err error) {
	existing, err := a.client.Summary(ctx, m.Session)
	if err != nil && !errors.Is(err, onceward.ErrNotFound) {
		return cursor, err
	}
	var load func() (*agentfile.File, error)
	if existing != nil && path == "" {
		m.Agent, load = existing.Agent, remembered(existing)
	} else {
		file, err := agentfile.Load(cmp.Or(path, defaultAgentFile))
		if err != nil {
			return cursor, err
		}
		m.Agent, m.Source, load = file.Agent.Name, file.Path, func() (*agentfile.File, error) { return file, nil }
	}
	if err := a.host(ctx, m.Agent, load); err != nil {
		return cursor, err
	}
	if cursor, err = a.client.Send(ctx, m); err != nil {
		return cursor, err
	}
	s, err := a.client.Summary(ctx, cursor.Session)
	if err == nil {
		a.say("%s", heading(s))
		if s.Turn != cursor.Turn && (s.Status == onceward.Running || s.Status == onceward.Waiting) {
			a.say("Your message is queued behind the open turn. It does not answer anything that waits.")
		}
	}
	return cursor, err
}

func (a *app) waitCommand() *cobra.Command {
	return a.timeoutFlag(&cobra.Command{
		Use:   "wait SESSION",
		Short: "Follow a session until its turn ends or needs a person",
		Args:  arguments("SESSION"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			s, err := a.client.Session(ctx, args[0])
			if err != nil {
				return err
			}
			a.say("%s", heading(&s.Summary))
			if s.Status == onceward.Running || len(s.Pending) > 0 {
				if _, err := a.hostSession(ctx, s.ID); err != nil {
					return err
				}
			}
			return a.conclude(a.follow(ctx, s.Cursor))
		}),
	})
}

// steer makes the body of a command that sends a session one request and follows it.
func (a *app) steer(send func(context.Context, string) (onceward.Cursor, error), conclude func(*onceward.Session, error) error) func(*cobra.Command, []string) error {
	return a.connected(func(ctx context.Context, args []string) error {
		served, err := a.hostSession(ctx, args[0])
		if err != nil {
			return err
		}
		cursor, err := send(ctx, args[0])
		if err != nil {
			return err
		}
		if !served {
			a.timeout = cmp.Or(a.timeout, patience)
		}
		return conclude(a.follow(ctx, cursor))
	})
}

func (a *app) cancelCommand() *cobra.Command {
	return a.timeoutFlag(&cobra.Command{
		Use:   "cancel SESSION",
		Short: "Cancel a session's open turn",
		Long: `Cancel a session's open turn. Calls that have not started are not run, and a write that
is running may report its outcome. The session stays usable.`,
		Args: arguments("SESSION"),
		RunE: a.steer(func(ctx context.Context, id string) (onceward.Cursor, error) {
			a.terminal = false
			return a.client.Cancel(ctx, id)
		}, func(s *onceward.Session, err error) error {
			if err = a.conclude(s, err); errors.Is(err, cli.Failed) {
				return nil
			}
			return err
		}),
	})
}

func (a *app) closeCommand() *cobra.Command {
	return a.timeoutFlag(&cobra.Command{
		Use:   "close SESSION",
		Short: "End a session, and keep its record",
		Long: `End a session, and keep its record. Its open turn is cancelled. While a write's outcome
is unknown, the session stays in "starter pending" and the exit code is 3.`,
		Args: arguments("SESSION"),
		RunE: a.steer(func(ctx context.Context, id string) (onceward.Cursor, error) {
			a.terminal = false
			return a.client.CloseSession(ctx, id)
		}, func(s *onceward.Session, err error) error {
			if err != nil {
				return err
			}
			a.print(s, func() { a.renderClosing(s) })
			if !s.Closed {
				return cli.Waiting
			}
			return nil
		}),
	})
}

func (a *app) undoCommand() *cobra.Command {
	var undo onceward.Undo
	cmd := &cobra.Command{
		Use:   "undo SESSION [--call KEY | --turn ID]",
		Short: "Compensate a call, or a turn's writes in reverse order",
		Long: `Compensate a call, or a turn's writes in reverse order: by default, those of the latest
turn that wrote anything. Each undo is an ordinary write, with its own approval.
"starter show" lists the keys of calls and the IDs of turns.`,
		Args: arguments("SESSION"),
		RunE: a.steer(func(ctx context.Context, id string) (onceward.Cursor, error) {
			undo.Session = id
			return a.client.Undo(ctx, undo)
		}, a.conclude),
	}
	cmd.Flags().StringVar(&undo.Call, "call", "", "the `key` of one write")
	cmd.Flags().StringVar(&undo.Turn, "turn", "", "the `ID` of a turn")
	cmd.MarkFlagsMutuallyExclusive("call", "turn")
	return a.timeoutFlag(cmd)
}
