package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
)

func (a *app) approveCommand() *cobra.Command {
	var edited string
	cmd := &cobra.Command{
		Use:     "approve ID [--edit JSON]",
		Short:   "Approve a call, exactly as it is shown",
		Example: `  starter approve 3f2a9c41d07be815 --edit '{"order": 1042, "cents": 2500}'`,
		Args:    arguments("ID"),
	}
	cmd.Flags().StringVar(&edited, "edit", "", "approve these arguments instead, as `JSON`; earlier approvals become void")
	return a.deciding(cmd, func(args []string) (approval.Decision, error) {
		if !cmd.Flags().Changed("edit") {
			return approval.Approve(args[0]), nil
		}
		return withPayload(approval.Edit, []string{args[0], edited})
	})
}

func (a *app) denyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "deny ID [--reason TEXT]", Short: "Deny a call, or decline a tool's question", Args: arguments("ID")}
	return a.deciding(cmd, func(args []string) (approval.Decision, error) { return approval.Deny(args[0], ""), nil })
}

func (a *app) respondCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "respond ID JSON", Short: "Answer a tool's question by giving the tool's output", Args: arguments("ID", "JSON")}
	return a.deciding(cmd, func(args []string) (approval.Decision, error) { return withPayload(approval.Respond, args) })
}

func (a *app) restartCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restart ID [JSON]", Short: "Answer a tool's question, and run the tool again", Args: arguments("ID", "[JSON]")}
	return a.deciding(cmd, func(args []string) (approval.Decision, error) { return withPayload(approval.Restart, args) })
}

func (a *app) resolveCommand() *cobra.Command {
	var applied, notApplied bool
	cmd := &cobra.Command{
		Use:   "resolve ID --applied [JSON] | --not-applied",
		Short: "Say what became of a write whose outcome is unknown",
		Long: `Say what became of a write whose outcome is unknown, once you have checked the downstream.

--applied settles it as done, with JSON as its output if you have that. --not-applied
settles it as failed and sends nothing: a new attempt is a new call, with its own approval.`,
		Args: arguments("ID", "[JSON]"),
	}
	cmd.Flags().BoolVar(&applied, "applied", false, "it took effect")
	cmd.Flags().BoolVar(&notApplied, "not-applied", false, "it did not take effect")
	return a.deciding(cmd, func(args []string) (approval.Decision, error) {
		switch {
		case applied == notApplied:
			return approval.Decision{}, cli.UsageError("say either --applied or --not-applied")
		case applied:
			return withPayload(approval.Applied, args)
		case len(args) > 1:
			return approval.Decision{}, cli.UsageError("--not-applied takes no JSON")
		}
		return approval.NotApplied(args[0]), nil
	})
}

// withPayload makes a decision of an ID and, if there is a second argument, its JSON.
func withPayload(decide func(string, json.RawMessage) approval.Decision, args []string) (approval.Decision, error) {
	if len(args) == 1 {
		return decide(args[0], nil), nil
	}
	payload, err := jsonx.Strict([]byte(args[1]))
	if err != nil {
		return approval.Decision{}, cli.UsageError(`that is not valid JSON: %v; text needs its own quotes, as in '"blue"'`, err)
	}
	return decide(args[0], payload), nil
}

// deciding completes a command that makes a decision.
func (a *app) deciding(cmd *cobra.Command, build func(args []string) (approval.Decision, error)) *cobra.Command {
	var printOnly bool
	var reason string
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit record; the model reads that of a denial or a resolution")
	cmd.Flags().BoolVar(&printOnly, "print", false, "send nothing: print the signed payload, and the temporal command that sends it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := build(args)
		if err != nil {
			return err
		}
		if d.Reason = reason; printOnly && a.serverURL() != "" {
			return notRemote("--print signs with your own key")
		}
		return a.connect(cmd.Context(), func() error {
			i, err := a.api.Interrupt(cmd.Context(), d.Interrupt)
			switch {
			case errors.Is(err, onceward.ErrNotFound):
				return fmt.Errorf(`%w; "starter pending" lists those that wait`, err)
			case err != nil:
				return err
			case printOnly:
				return a.printDecision(cmd.Context(), d, i)
			}
			return a.decide(cmd.Context(), d, i)
		})
	}
	return a.timeoutFlag(cmd)
}

// decided is what a deciding command prints as JSON.
type decided struct {
	*onceward.Session
	// Receipt is nil if the decision has not been judged yet.
	Receipt *onceward.Receipt `json:"receipt"`
	Note    string            `json:"note,omitempty"`
}

func (a *app) decide(ctx context.Context, d approval.Decision, i *onceward.Interrupt) (err error) {
	s, err := a.api.Session(ctx, i.Session)
	if err != nil {
		return err
	}
	wait := cmp.Or(a.timeout, patience)
	if i.Open() {
		served, err := a.hostSession(ctx, i.Session)
		if err != nil {
			return err
		}
		if served {
			wait = cmp.Or(a.timeout, time.Minute)
		}
	}
	judgeCtx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	receipt, err := a.api.Decide(judgeCtx, d)
	switch {
	case errors.Is(err, onceward.ErrNotJudged):
		a.print(decided{Session: s, Note: err.Error()}, func() {
			fmt.Fprintf(a.out, "No worker has answered: %v.\nIt counts as made now. See what comes of it with: starter wait %s\n", err, text.Shell(s.ID))
		})
		return cli.Waiting
	case errors.Is(err, onceward.ErrInvalid):
		return errors.New(err.Error()) // A decision that does not fit is refused, not misused.
	case err != nil:
		return err
	}
	if !a.json {
		fmt.Fprintln(a.out, verdict(receipt))
	}

	// With a worker of its own, the command is what carries the turn on.
	follow := receipt.Accepted && !receipt.Repeat && (a.guest.running() || a.interactive())
	if follow {
		s, err = a.follow(ctx, s.Cursor)
	} else {
		s, err = a.api.Session(ctx, s.ID)
	}
	if err != nil {
		return err
	}
	a.print(decided{Session: s, Receipt: receipt}, func() {
		if follow {
			a.renderOutcome(s)
		}
	})
	if !receipt.Accepted {
		return cli.Failed
	}
	return nil
}

func verdict(r *onceward.Receipt) string {
	switch {
	case !r.Accepted:
		return fmt.Sprintf("Refused: %s.", line(r.Reason))
	case r.Repeat:
		return fmt.Sprintf("Nothing changed: %s.", line(r.Reason))
	case r.Reason != "":
		return fmt.Sprintf("Accepted, and %s.", line(r.Reason))
	}
	return "Accepted."
}

func (a *app) printDecision(ctx context.Context, d approval.Decision, i *onceward.Interrupt) error {
	if !i.Open() {
		return fmt.Errorf("the interrupt is already %s", i.Resolution)
	}
	d, err := a.client.Sign(ctx, d)
	if err != nil {
		return err
	}
	s, err := a.api.Summary(ctx, i.Session)
	if err != nil {
		return err
	}
	payload := line(string(jsonx.Must(d)))
	command := fmt.Sprintf("temporal workflow signal --address %s --namespace %s --workflow-id %s --name %s --input %s",
		text.Shell(s.TemporalAddress), text.Shell(a.client.Namespace()), text.Shell(s.WorkflowID), wire.SignalDecision, text.Shell(payload))
	a.print(map[string]any{"payload": d, "workflow_id": s.WorkflowID, "signal": wire.SignalDecision, "command": command}, func() {
		fmt.Fprintf(a.out, "%s\n\n%s\n", payload, command)
	})
	return nil
}
