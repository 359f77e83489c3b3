package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var options doctor.Options
	cmd := &cobra.Command{
		Use:   "doctor [--agent FILE]",
		Short: "Say what is missing in Temporal, the store, the keys or the model",
		Long: `Say what is missing in Temporal, the store, the keys or the model, and how to fix it.
It sends each agent's model one short request, and calls no tool. The exit code is 1 if a
check failed; a warning leaves it at 0.`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := os.Stat(defaultAgentFile); err == nil && len(options.Agents) == 0 {
				options.Agents = []string{defaultAgentFile}
			}
			options.Config = onceward.Config{Home: a.home, Key: a.key, Embed: embedded.Start, Logger: slog.New(slog.DiscardHandler)}
			findings := doctor.Examine(cmd.Context(), options)
			healthy := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Failed })
			a.print(map[string]any{"ok": healthy, "checks": findings}, func() { a.renderFindings(findings) })
			if !healthy {
				return cli.Failed
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&options.Agents, "agent", "a", nil, "an agent `file`; repeat for more (default agent.yaml, if there is one)")
	cmd.Flags().BoolVar(&options.SkipModel, "skip-model", false, "send the model no request")
	return cmd
}

func (a *app) renderFindings(findings []doctor.Finding) {
	const indent = "\n         "
	for _, f := range findings {
		about := strings.TrimSpace(f.Agent+" "+f.Check) + ": " + f.Detail
		if f.Fix != "" {
			about += "\nFix: " + f.Fix
		}
		fmt.Fprintf(a.out, "%-8s %s\n", f.Status, strings.ReplaceAll(block(about), "\n", indent))
	}
}
