package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/text"
)

func (a *app) forkCommand() *cobra.Command {
	var fork onceward.Fork
	cmd := &cobra.Command{
		Use:   "fork SESSION [--turn ID] [--as ID]",
		Short: "Branch a new session from the end of a turn",
		Long: `Branch a new session from the end of a turn, by default the latest. The fork has the
transcript, state and artifacts as of then, and none of the approvals.`,
		Args: arguments("SESSION"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			fork.Session = args[0]
			s, err := a.api.Fork(ctx, fork)
			if err == nil {
				a.print(s, func() { fmt.Fprintf(a.out, "Forked. Go on with: starter run --session %s MESSAGE\n", text.Shell(s.ID)) })
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&fork.Turn, "turn", "", "the `ID` of the turn, from \"starter show\"")
	cmd.Flags().StringVar(&fork.As, "as", "", "the new session's `ID` (default: a random one)")
	return cmd
}

func (a *app) deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete SESSION",
		Short: "Remove a session's data for good",
		Long: `Remove a session's data for good, from the store and from Temporal. Its forks are not harmed.
It is refused while a turn is open or a write's outcome is unknown.`,
		Args: arguments("SESSION"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			err := a.api.Delete(ctx, args[0])
			if err == nil {
				a.print(map[string]any{"session": args[0], "deleted": true}, func() { fmt.Fprintf(a.out, "Session %s is deleted.\n", args[0]) })
			}
			return err
		}),
	}
}

func (a *app) artifactCommand() *cobra.Command {
	var path string
	var version int
	cmd := &cobra.Command{
		Use:   "artifact SESSION NAME [--output FILE]",
		Short: "Fetch a file that a tool saved",
		Args:  arguments("SESSION", "NAME"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			media, err := a.api.Artifact(ctx, args[0], args[1], version)
			switch {
			case err != nil:
				return err
			case path != "":
				err, media.Data = maybe.WriteFile(path, media.Data, 0o600), nil
			case term.IsTerminal(int(os.Stdout.Fd())):
				media.Data = []byte(block(string(media.Data)))
			}
			if err == nil {
				a.print(media, func() { _, err = a.out.Write(media.Data) })
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "the `file` to write (default: standard output)")
	cmd.Flags().IntVar(&version, "version", 0, "which version, from 1 (default: the latest)")
	return cmd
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
			return a.api.Cancel(ctx, id)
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
			return a.api.CloseSession(ctx, id)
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
			return a.api.Undo(ctx, undo)
		}, a.conclude),
	}
	cmd.Flags().StringVar(&undo.Call, "call", "", "the `key` of one write")
	cmd.Flags().StringVar(&undo.Turn, "turn", "", "the `ID` of a turn")
	cmd.MarkFlagsMutuallyExclusive("call", "turn")
	return a.timeoutFlag(cmd)
}
