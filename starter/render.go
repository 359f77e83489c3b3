package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// All that a user, a model or a tool wrote reaches the terminal through line or block.
var line, block = text.Line, text.Block

// excerpt is how much of an argument or a result a progress line shows.
const excerpt = 160

// indent sets prose off, so that none of its lines can pass for one of ours.
func indent(prefix, prose string) string {
	return prefix + strings.ReplaceAll(block(strings.TrimSpace(prose)), "\n", "\n"+prefix)
}

func brief(s string) string {
	if head := text.Head(s, excerpt); head != s {
		return line(head) + "…"
	}
	return line(s)
}

func heading(s *onceward.Summary) string {
	return strings.TrimSpace(fmt.Sprintf("Session %s  %s", s.ID, s.UIURL))
}

func mark(status message.Status) string {
	switch status {
	case message.Done:
		return "✓"
	case message.Failed, message.NotRun:
		return "✗"
	case message.Unknown:
		return "?"
	}
	return "→"
}

func words[S ~string](s S) string { return strings.ReplaceAll(string(s), "_", " ") }

// eventLine is an event as a line of progress, or empty if it needs none.
func eventLine(e onceward.Event) string {
	tool, status := line(e.Tool), message.Status(e.Status)
	switch e.Kind {
	case store.EventProgress:
		return fmt.Sprintf("  · %s: %s", tool, brief(e.Text))
	case store.EventArtifact:
		return fmt.Sprintf("  · %s saved %s", tool, line(e.Text))
	case store.EventCompaction:
		return "  · older messages were summarized for the model"
	case store.EventRestored:
		return "  ! the store was restored from a backup, and lacks a part of this session"
	case store.EventRetry:
		if tool == "" {
			return "  ! the model call failed: " + line(e.Text)
		}
		return fmt.Sprintf("  ! %s will be tried again: %s", tool, brief(e.Text))
	case store.EventInterrupt:
		if e.By != "" {
			return fmt.Sprintf("  · %s %s by %s", tool, words(e.Status), line(e.By))
		}
	case store.EventCall:
		switch {
		case status == message.Pending:
			return fmt.Sprintf("  → %s %s", tool, brief(e.Arguments))
		case status == message.Running:
			return fmt.Sprintf("  · %s is running (%s)", tool, e.Effect)
		case e.By == "reconciler":
			return fmt.Sprintf("  %s %s %s, as its reconciler found: %s", mark(status), tool, words(status), brief(e.Text))
		}
		return strings.TrimSuffix(fmt.Sprintf("  %s %s %s: %s", mark(status), tool, words(status), brief(e.Text)), ": ")
	}
	return ""
}

// describe shows all that a person must know to decide. Arguments are never cut.
func describe(i onceward.Interrupt) string {
	titles := map[approval.Kind]string{
		approval.KindApproval: "Approval needed", approval.KindQuestion: "Question", approval.KindUnknownOutcome: "Outcome unknown",
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s (%s), in session %s", titles[i.Kind], line(i.Tool), i.Effect, i.Session)
	row := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&out, "\n  %-10s %s", label, strings.ReplaceAll(value, "\n", "\n           │ "))
		}
	}
	row("id", i.ID)
	row("arguments", line(string(i.Arguments)))
	row("preview", block(strings.TrimSpace(i.Preview)))
	if i.Question != nil {
		row("question", block(i.Question.Prompt))
		row("answer", line(string(i.Question.Schema)))
	}
	row("requester", i.Requester)
	for _, need := range i.Needs {
		row("needs", line(need.String()))
	}
	row("approved", strings.Join(i.Votes, ", "))
	for _, hold := range i.Holds {
		if hold.Status == message.Unknown {
			row("earlier", fmt.Sprintf("%s is unknown: resolve %s first", line(string(hold.Arguments)), hold.Interrupt))
		} else {
			row("earlier", line(string(hold.Arguments))+" took effect before the workflow was reset")
		}
	}
	if len(i.Attempts) > 0 {
		row("key", i.Key)
	}
	for _, attempt := range i.Attempts {
		row("attempt", attemptLine(attempt))
	}
	row("note", line(i.Note))
	if i.ExpiresAt != nil {
		row("expires", moment(*i.ExpiresAt))
	}
	return out.String()
}

func attemptLine(a store.Attempt) string {
	started := fmt.Sprintf("started %s on %s", moment(a.StartedAt), line(a.Worker))
	if a.EndedAt.IsZero() {
		return started + ", with no end on record"
	}
	return fmt.Sprintf("%s, ended %s later as %s", started, a.EndedAt.Sub(a.StartedAt).Round(time.Millisecond), words(a.Outcome))
}

func moment(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func howToAnswer(i onceward.Interrupt) string {
	switch i.Kind {
	case approval.KindApproval:
		return fmt.Sprintf("starter approve %s  |  starter deny %[1]s --reason TEXT", i.ID)
	case approval.KindQuestion:
		return fmt.Sprintf("starter restart %s JSON  |  starter respond %[1]s JSON  |  starter deny %[1]s", i.ID)
	}
	return fmt.Sprintf("starter resolve %s --applied [JSON]  |  starter resolve %[1]s --not-applied", i.ID)
}

func (a *app) renderPending(pending []onceward.Interrupt) {
	for _, i := range pending {
		fmt.Fprintf(a.out, "\n%s\n  %s\n", describe(i), howToAnswer(i))
	}
}
