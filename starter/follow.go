package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/text"
)

// patience is how long a command waits for a worker that it cannot see. It is
// longer than Temporal takes to give up on one that died.
const patience = 12 * time.Second

// follow shows a turn as it goes, and in a terminal asks what it waits for. When it
// is interrupted it detaches: it returns the session as it stands.
func (a *app) follow(ctx context.Context, cursor onceward.Cursor) (*onceward.Session, error) {
	followCtx := ctx
	if a.timeout > 0 {
		var cancel context.CancelFunc
		followCtx, cancel = context.WithTimeout(ctx, a.timeout)
		defer cancel()
	}
	hint := time.AfterFunc(5*time.Second, func() {
		if !a.embedded() {
			a.say(`Nothing has happened yet. If no worker is running, start one: worker --agent FILE`)
		}
	})
	defer hint.Stop()
	stream := &streamer{app: a}
	defer stream.endLine()
	a.answerShown = false
	show := func(e onceward.Event) {
		hint.Stop()
		cursor.After = e.Seq
		if line := eventLine(e); !stream.show(e) && line != "" {
			a.say("%s", line)
		}
	}

	passed := map[string]bool{}
	for {
		s, err := a.api.Follow(followCtx, cursor, show)
		hint.Stop()
		if err == nil && s.Status == onceward.Waiting && a.interactive() {
			var decided bool
			if decided, err = a.askAbout(followCtx, s.Pending, passed); decided {
				continue
			}
		}
		if followCtx.Err() == nil || err == nil {
			return s, err
		}
		if ctx.Err() != nil && a.guest.running() {
			a.say("\nDetaching. A write that is running may finish first.")
		}
		a.guest.stop()
		return a.api.Session(context.WithoutCancel(ctx), cursor.Session)
	}
}

// conclude prints how a turn stands, and gives the exit code for that.
func (a *app) conclude(s *onceward.Session, err error) error {
	if err != nil {
		return err
	}
	a.print(s, func() { a.renderOutcome(s) })
	return exitFor(s.Status)
}

func exitFor(status onceward.Status) error {
	switch status {
	case onceward.Done:
		return nil
	case onceward.Running, onceward.Waiting:
		return cli.Waiting
	}
	return cli.Failed
}

func (a *app) renderOutcome(s *onceward.Session) {
	if s.Text != "" && (!a.answerShown || !term.IsTerminal(int(os.Stdout.Fd()))) {
		a.say("")
		fmt.Fprintln(a.out, block(s.Text))
	}
	switch s.Status {
	case onceward.Failed:
		a.say("\nThe turn failed: %s\nThe session can go on: starter run --session %s MESSAGE", block(s.Error), text.Shell(s.ID))
	case onceward.Cancelled:
		a.say("The turn was cancelled.")
	case onceward.Running:
		a.say("The turn is still open, and goes on whenever a worker runs. Come back with: starter wait %s", text.Shell(s.ID))
	}
	if s.Status == onceward.Waiting && a.interactive() {
		a.say("The session waits, with nothing running. Come back with: starter wait %s", text.Shell(s.ID))
		return
	}
	a.renderPending(s.Pending)
}

func (a *app) renderClosing(s *onceward.Session) {
	switch {
	case s.Closed:
		fmt.Fprintf(a.out, "Session %s is closed.\n", s.ID)
	case len(s.Pending) > 0 && s.Status != onceward.Waiting:
		fmt.Fprintf(a.out, "Session %s takes no more messages, and closes when this is resolved.\n", s.ID)
		a.renderPending(s.Pending)
	default:
		fmt.Fprintf(a.out, "Session %s takes no more messages, and closes when a worker runs.\n", s.ID)
	}
}
