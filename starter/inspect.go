package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/text"
)

// These commands only read. They host no worker, and so never pick up a call.

func pageFlags(cmd *cobra.Command, page *onceward.Page) {
	cmd.Flags().IntVar(&page.Limit, "limit", 100, "the most to list; 0 lists all")
	cmd.Flags().StringVar(&page.After, "after", "", "list those after this `ID`")
}

// fetchPage gets a page, and says on standard error if there is another.
func fetchPage[T any](a *app, page *onceward.Page, id func(T) string, fetch func() ([]T, error)) ([]T, error) {
	limit := page.Limit
	if limit > 0 {
		page.Limit++
	}
	items, err := fetch()
	if limit > 0 && len(items) > limit {
		items = items[:limit]
		fmt.Fprintf(a.log, "There are more than these %d: add --after %s, or --limit 0.\n", limit, text.Shell(id(items[limit-1])))
	}
	return items, err
}

func (a *app) pendingCommand() *cobra.Command {
	var filter onceward.Filter
	cmd := &cobra.Command{
		Use:   "pending [SESSION]",
		Short: "List what waits for a person, oldest first",
		Args:  arguments("[SESSION]"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			if filter.Kind != "" && filter.Kind.Actions() == nil {
				return cli.UsageError("--kind is one of %s, %s and %s", approval.KindApproval, approval.KindQuestion, approval.KindUnknownOutcome)
			}
			filter.Session = strings.Join(args, "")
			pending, err := fetchPage(a, &filter.Page, func(i onceward.Interrupt) string { return i.ID },
				func() ([]onceward.Interrupt, error) { return a.api.Pending(ctx, filter) })
			if err != nil {
				return err
			}
			a.print(pending, func() {
				if a.renderPending(pending); len(pending) == 0 {
					fmt.Fprintln(a.out, "Nothing waits for a person.")
				}
			})
			return nil
		}),
	}
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only the agent with this `name`")
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "only the tool with this `name`")
	cmd.Flags().StringVar((*string)(&filter.Kind), "kind", "", "only approval, question or unknown_outcome")
	pageFlags(cmd, &filter.Page)
	return cmd
}

func (a *app) listCommand() *cobra.Command {
	var agent string
	var page onceward.Page
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List sessions, newest first",
		Args:  arguments(),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			sessions, err := fetchPage(a, &page, func(s onceward.Summary) string { return s.ID },
				func() ([]onceward.Summary, error) { return a.api.Sessions(ctx, agent, page) })
			if err != nil {
				return err
			}
			a.print(sessions, func() {
				rows := [][]string{{"SESSION", "AGENT", "STATUS", "STARTED"}}
				for _, s := range sessions {
					rows = append(rows, []string{s.ID, s.Agent, standing(&s), moment(s.CreatedAt)})
				}
				a.table(rows, `There are no sessions. "starter run MESSAGE" starts one.`)
			})
			return nil
		}),
	}
	cmd.Flags().StringVar(&agent, "agent", "", "only the agent with this `name`")
	pageFlags(cmd, &page)
	return cmd
}

// table prints rows under the first, or the text for none.
func (a *app) table(rows [][]string, none string) {
	if len(rows) == 1 {
		fmt.Fprintln(a.out, none)
		return
	}
	w := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

func standing(s *onceward.Summary) string {
	switch {
	case s.Closed:
		return string(s.Status) + ", closed"
	case s.Closing:
		return string(s.Status) + ", closing"
	case s.Queued > 0:
		return fmt.Sprintf("%s, %d queued", s.Status, s.Queued)
	}
	return string(s.Status)
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show SESSION",
		Short: "Show what a session has done and what it waits for",
		Args:  arguments("SESSION"),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			s, err := a.api.Session(ctx, args[0])
			if err == nil {
				a.print(s, func() { a.renderTimeline(s) })
			}
			return err
		}),
	}
}

func (a *app) renderTimeline(s *onceward.Session) {
	fmt.Fprintf(a.out, "%s\nAgent %s; %s; %d steps, %d tokens in and %d out, %.1fs of work\n",
		heading(&s.Summary), s.Agent, standing(&s.Summary), s.Usage.Steps, s.Usage.Input, s.Usage.Output, s.Usage.Seconds)
	if s.Paused != "" {
		fmt.Fprintf(a.out, "Paused until a worker can take it: %s\n", line(s.Paused))
	}
	if s.ForkOf != "" {
		fmt.Fprintf(a.out, "A fork of %s\n", s.ForkOf)
	}
	calls := map[string][]onceward.Call{}
	for _, call := range s.Calls {
		calls[call.Turn] = append(calls[call.Turn], call)
	}
	for _, turn := range s.Turns {
		about := []string{string(turn.Status)}
		if turn.ID == s.Turn && turn.Status == onceward.Running {
			about[0] = string(s.Status)
		}
		if !turn.StartedAt.IsZero() {
			about = append(about, moment(turn.StartedAt))
		}
		if turn.Requester != "" {
			about = append(about, "from "+turn.Requester)
		}
		for _, file := range turn.Files {
			turn.Message += fmt.Sprintf("\n(%s %s)", file.Type, file.Name)
		}
		turn.Message = cmp.Or(turn.Message, "(an undo)")
		fmt.Fprintf(a.out, "\nTurn %s: %s\n%s\n", turn.ID, strings.Join(about, ", "), indent("  > ", text.Cut(turn.Message, 2000)))
		for _, call := range calls[turn.ID] {
			a.renderCall(call)
		}
		if turn.Text != "" {
			fmt.Fprintln(a.out, indent("  │ ", turn.Text))
		}
		if turn.Error != "" {
			fmt.Fprintln(a.out, "  !", line(turn.Error))
		}
	}
	if r := s.Retry; r != nil {
		fmt.Fprintf(a.out, "  ! attempt %d at the model call failed: %s\n    The next is due at %s.\n", r.Attempt, line(r.Cause), moment(r.NextAt))
	}
	if len(s.State) > len("{}") {
		fmt.Fprintf(a.out, "\nState: %s\n", line(text.Cut(string(s.State), 2000)))
	}
	for _, artifact := range s.Artifacts {
		fmt.Fprintf(a.out, "Artifact: %s, version %d, %d bytes of %s\n", line(artifact.Name), artifact.Version, artifact.Size, line(artifact.Type))
	}
	a.renderPending(s.Pending)
}

func (a *app) renderCall(call onceward.Call) {
	about := []string{words(call.Status)}
	if call.SettledBy != "" {
		about = append(about, "says the "+call.SettledBy)
	}
	if call.Effect != "" && call.Effect.Writes() {
		about = append(about, "key "+call.Key)
	}
	if call.Child != "" {
		about = append(about, "in session "+call.Child)
	}
	if call.Abandoned {
		about = append(about, "abandoned by a reset")
	}
	fmt.Fprintf(a.out, "  %s %s %s: %s\n", mark(call.Status), line(call.Tool), brief(string(call.Arguments)), strings.Join(about, ", "))
	for _, detail := range slices.DeleteFunc([]string{call.Note, string(call.Output)}, func(s string) bool { return s == "" }) {
		fmt.Fprintln(a.out, "     ", brief(detail))
	}
}
