package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/message"
)

const defaultAgentFile = "agent.yaml"

func (a *app) runCommand() *cobra.Command {
	var path string
	var files []string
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
			if m.Files, err = attachments(files); err != nil {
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
	sessionFlags(cmd, &path, &m)
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "attach an image or another `file`; repeat for more")
	cmd.Flags().BoolVar(&m.Interrupt, "interrupt", false, "cancel the session's open turn instead of queueing behind it")
	cmd.Flags().StringVar(&m.RequestID, "request-id", "", "an `ID` that makes sending the message twice harmless")
	return a.timeoutFlag(cmd)
}

func sessionFlags(cmd *cobra.Command, path *string, m *onceward.Message) {
	cmd.Flags().StringVarP(path, "agent", "a", "", "the agent `file` (default: the session's, else "+defaultAgentFile+"); with --server, the agent's name")
	cmd.Flags().StringVarP(&m.Session, "session", "s", "", "the session's `ID`, which is created if it is new (default: a random one)")
}

func attachments(paths []string) (files []message.Media, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Size() > onceward.MaxMessage {
			return nil, cli.UsageError("%s is over the limit of %d MiB", path, onceward.MaxMessage>>20)
		}
		data, err := os.ReadFile(path) //nolint:gosec // The user names their own file.
		if err != nil {
			return nil, cli.UsageError("%v", err)
		}
		mediaType, _, _ := strings.Cut(http.DetectContentType(data), ";")
		files = append(files, message.Media{Type: mediaType, Name: filepath.Base(path), Data: data})
	}
	return files, nil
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
	existing, err := a.api.Summary(ctx, m.Session)
	if err != nil && !errors.Is(err, onceward.ErrNotFound) {
		return cursor, err
	}
	var load func() (*agentfile.File, error)
	switch {
	case existing != nil && path == "":
		m.Agent, load = existing.Agent, remembered(existing)
	case a.gateway != nil:
		if m.Agent, err = a.remoteAgent(ctx, path); err != nil {
			return cursor, err
		}
	default:
		file, err := agentfile.Load(cmp.Or(path, defaultAgentFile))
		if err != nil {
			return cursor, err
		}
		m.Agent, m.Source, load = file.Agent.Name, file.Path, func() (*agentfile.File, error) { return file, nil }
	}
	if err := a.host(ctx, m.Agent, load); err != nil {
		return cursor, err
	}
	if cursor, err = a.api.Send(ctx, m); err != nil {
		return cursor, err
	}
	s, err := a.api.Summary(ctx, cursor.Session)
	if err == nil {
		if !a.headed {
			a.say("%s", heading(s))
		}
		if a.headed = true; s.Turn != cursor.Turn && !m.Interrupt && (s.Status == onceward.Running || s.Status == onceward.Waiting) {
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
			s, err := a.api.Session(ctx, args[0])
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
