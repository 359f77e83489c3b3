package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/agentfile"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/tools"
)

// sampleAgent is what init writes and what the demo runs.
//
//go:embed agent.yaml
var sampleAgent string

// fileCommand completes a command that takes an agent file, by flag or by argument.
func fileCommand(cmd *cobra.Command, run func(path string) error) *cobra.Command {
	path := cmd.Flags().StringP("agent", "a", defaultAgentFile, "the agent `file`")
	cmd.Args = arguments("[FILE]")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return run(append(args, *path)[0]) }
	return cmd
}

func (a *app) initCommand() *cobra.Command {
	return fileCommand(&cobra.Command{Use: "init [--agent FILE]", Short: "Write an agent file to start from"}, func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // It holds no secret.
		if errors.Is(err, os.ErrExist) {
			return fmt.Errorf("%s exists, and was left as it is; name another file", path)
		}
		if err != nil {
			return err
		}
		_, err = file.WriteString(sampleAgent)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		a.print(map[string]string{"file": path}, func() {
			fmt.Fprintf(a.out, `Wrote %s. Point it at your model server and your service, or try it as it is:

  starter demo --serve      # in another terminal: a shop and a scripted model
  starter run --agent %s "Refund order 1042"
`, line(path), text.Shell(path))
		})
		return nil
	})
}

// checkedTool is what check says about a tool.
type checkedTool struct {
	Name        string       `json:"name"`
	Effect      tools.Effect `json:"effect"`
	MaxAttempts int32        `json:"max_attempts"`
	Retry       string       `json:"retry"`
	Timeout     string       `json:"timeout"`
	Approval    []string     `json:"approval"`
	IfLost      string       `json:"if_lost"`
	Undo        string       `json:"undo,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check [--agent FILE]", Short: "Check an agent file, and show each tool's class, retries and approval rule"}
	return fileCommand(cmd, func(path string) error {
		file, err := agentfile.Load(path)
		if err != nil {
			return err
		}
		specs, notes, err := file.Check(cmd.Context())
		if err != nil {
			return err
		}
		checked, warnings := []checkedTool{}, append([]string{}, notes...)
		for _, spec := range specs {
			checked = append(checked, check(spec))
		}
		if file.Agent.UnsignedDecisions {
			warnings = append(warnings, "unsigned_decisions is set: anyone who can signal Temporal can decide anything")
		}
		a.print(map[string]any{"agent": file.Agent.Name, "tools": checked, "warnings": warnings}, func() {
			fmt.Fprintf(a.out, "%s: the agent %s is valid.\n", line(path), file.Agent.Name)
			for _, t := range checked {
				fmt.Fprintf(a.out, "\n%s (%s)\n  retries    %s\n  timeout    %s\n  approval   %s\n  if lost    %s\n",
					t.Name, t.Effect, t.Retry, t.Timeout, block(strings.Join(t.Approval, "\n             ")), t.IfLost)
				if t.Undo != "" {
					fmt.Fprintf(a.out, "  undo       %s\n", t.Undo)
				}
			}
			for _, warning := range warnings {
				fmt.Fprintf(a.out, "\nNote: %s.\n", line(warning))
			}
		})
		return nil
	})
}

func check(spec tools.Spec) checkedTool {
	retry := tools.Policy(spec.Effect, spec.Limits).RetryPolicy
	t := checkedTool{
		Name: spec.Name, Effect: spec.Effect, MaxAttempts: retry.MaximumAttempts, Retry: "none: one attempt",
		Timeout: text.Duration(spec.WithDefaults().Timeout), Approval: describePolicy(spec.Approval), IfLost: "unknown: ask a person",
	}
	if retry.MaximumAttempts > 1 {
		t.Retry = fmt.Sprintf("up to %d attempts, backing off from %s to %s with jitter", retry.MaximumAttempts, retry.InitialInterval, retry.MaximumInterval)
	}
	if r := spec.Reconciler; r != nil && r.Settle > 0 {
		t.IfLost = fmt.Sprintf("reconcile; send once more if surely not applied after %s; else ask a person", text.Duration(r.Settle))
	} else if r != nil {
		t.IfLost = "reconcile; unless applied, ask a person"
	}
	switch spec.Effect {
	case tools.ReadOnly:
		t.IfLost = "run again"
	case tools.Idempotent:
		t.IfLost = "run again under the same key; then " + t.IfLost
	}
	if spec.Undo != nil {
		t.Undo = spec.Undo.Tool
	}
	return t
}

func describePolicy(p approval.Policy) (lines []string) {
	rule := func(when approval.Condition, approvers []string, quorum int) string {
		who := cmp.Or(strings.Join(approvers, ", "), "the local user (embedded Temporal only)")
		if when.String() == approval.Always().String() {
			return fmt.Sprintf("always: %d of %s", quorum, who)
		}
		return fmt.Sprintf("when %s: %d of %s", when, quorum, who)
	}
	if p.When.String() != approval.Never().String() {
		lines = append(lines, rule(p.When, p.Approvers, p.Quorum))
	}
	for _, tier := range p.Tiers {
		lines = append(lines, rule(tier.When, tier.Approvers, tier.Quorum))
	}
	if len(lines) == 0 {
		return []string{"never"}
	}
	clocks := "expires after " + text.Duration(p.Expires)
	if p.Expires == approval.NoExpiry {
		clocks = "does not expire"
	}
	if clocks += "; valid for " + text.Duration(p.ValidFor); p.ExcludeRequester {
		clocks += "; not by a requester"
	}
	return append(lines, clocks)
}
