package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/text"
)

func (a *app) chatCommand() *cobra.Command {
	var path string
	var m onceward.Message
	cmd := &cobra.Command{
		Use:   "chat [--agent FILE] [--session ID]",
		Short: "Talk with an agent, a line at a time",
		Long:  "Talk with an agent, a line at a time. Ctrl-D or Ctrl-C leaves, and the session stays.",
		Args:  arguments(),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			var last *onceward.Session
			for {
				said, err := a.readLine(ctx, a.chatPrompt())
				if errors.Is(err, io.EOF) || ctx.Err() != nil {
					return a.leaveChat(last)
				}
				if m.Text = said; said == "" {
					continue
				}
				cursor, err := a.send(ctx, path, m)
				if err != nil {
					return err
				}
				if last, err = a.follow(ctx, cursor); err != nil {
					return err
				}
				if m.Session = last.ID; !a.json {
					a.renderOutcome(last)
				}
			}
		}),
	}
	sessionFlags(cmd, &path, &m)
	return cmd
}

func (a *app) chatPrompt() string {
	if a.interactive() {
		return "\n> "
	}
	return ""
}

func (a *app) leaveChat(last *onceward.Session) error {
	a.print(last, func() {
		if last != nil {
			a.say("Come back with: starter chat --session %s", text.Shell(last.ID))
		}
	})
	if last == nil {
		return nil
	}
	return exitFor(last.Status)
}
