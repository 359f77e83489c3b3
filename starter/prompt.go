package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
)

// askAbout puts the first interrupt that has not been passed over to the person at
// the terminal. It reports whether there may be something new to follow.
func (a *app) askAbout(ctx context.Context, pending []onceward.Interrupt, passed map[string]bool) (decided bool, err error) {
	for _, i := range pending {
		if passed[i.ID] {
			continue
		}
		a.say("\n%s", describe(i))
		open, stop := a.whileOpen(ctx, i.ID)
		receipt, err := a.ask(open, i)
		settled := open.Err() != nil && ctx.Err() == nil
		stop()
		switch {
		case receipt != nil:
			passed[i.ID] = true
			return true, nil
		case settled:
			a.say("")
			return true, nil
		case err != nil && !errors.Is(err, io.EOF):
			return false, err
		}
		passed[i.ID] = true
	}
	return false, nil
}

// whileOpen returns a context that ends if the interrupt is settled from elsewhere.
func (a *app) whileOpen(ctx context.Context, id string) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for range time.Tick(300 * time.Millisecond) {
			if i, err := a.api.Interrupt(ctx, id); ctx.Err() != nil || err == nil && !i.Open() {
				return
			}
		}
	}()
	return ctx, cancel
}

// ask asks until a decision is accepted. It returns nil if the person puts it off.
func (a *app) ask(ctx context.Context, i onceward.Interrupt) (*onceward.Receipt, error) {
	for {
		d, err := a.readDecision(ctx, i)
		if err != nil || d.Action == "" {
			return nil, err
		}
		receipt, err := a.api.Decide(ctx, d)
		if errors.Is(err, onceward.ErrInvalid) {
			a.say("%s", line(err.Error()))
			continue
		}
		if err != nil {
			return nil, err
		}
		if !receipt.Accepted || receipt.Reason != "" {
			a.say("%s", verdict(receipt))
		}
		if receipt.Accepted {
			return receipt, nil
		}
	}
}

// choice is one answer to a prompt. Its follow-up, if any, asks for text.
type choice struct {
	word, followUp string
	decide         func(id, text string) approval.Decision
}

func withJSON(decide func(string, json.RawMessage) approval.Decision) func(id, text string) approval.Decision {
	return func(id, text string) approval.Decision { return decide(id, jsonx.OrText([]byte(text))) }
}

func plain(decide func(string) approval.Decision) func(id, text string) approval.Decision {
	return func(id, _ string) approval.Decision { return decide(id) }
}

var prompts = map[approval.Kind]struct {
	question string
	choices  []choice
}{
	approval.KindApproval: {"Approve?", []choice{
		{"yes", "", plain(approval.Approve)},
		{"no", "Reason (optional): ", approval.Deny},
		{"edit", "Arguments, as JSON: ", withJSON(approval.Edit)},
	}},
	approval.KindQuestion: {"What now?", []choice{
		{"answer", "Answer: ", withJSON(approval.Restart)},
		{"respond", "The tool's output, as JSON: ", withJSON(approval.Respond)},
		{"decline", "Reason (optional): ", approval.Deny},
	}},
	approval.KindUnknownOutcome: {"Check the downstream. Did it happen?", []choice{
		{"yes", "", func(id, _ string) approval.Decision { return approval.Applied(id, nil) }},
		{"no", "", plain(approval.NotApplied)},
	}},
}

// readDecision has no default answer: Enter alone decides nothing.
func (a *app) readDecision(ctx context.Context, i onceward.Interrupt) (none approval.Decision, err error) {
	prompt := prompts[i.Kind]
	for _, c := range prompt.choices {
		prompt.question += fmt.Sprintf(" [%c]%s,", c.word[0], c.word[1:])
	}
	a.discardTypeahead()
	for {
		answer, err := a.readLine(ctx, prompt.question+" [l]ater: ")
		if answer = strings.ToLower(answer); err != nil || answer == "l" || answer == "later" {
			return none, err
		}
		for _, c := range prompt.choices {
			if answer != c.word && answer != c.word[:1] {
				continue
			}
			var text string
			if c.followUp != "" {
				text, err = a.readLine(ctx, c.followUp)
			}
			return c.decide(i.ID, text), err
		}
	}
}

// lines starts reading the terminal, so that a wait for a line can be given up.
func (a *app) lines() <-chan string {
	if a.input == nil {
		input := make(chan string)
		go func() {
			defer close(input)
			for reader := bufio.NewReader(os.Stdin); ; {
				text, err := reader.ReadString('\n')
				if text != "" {
					input <- text
				}
				if err != nil {
					return
				}
			}
		}()
		a.input = input
	}
	return a.input
}

// discardTypeahead drops what was typed before the question was on the screen: a
// "y" meant for one approval must not approve the next.
func (a *app) discardTypeahead() {
	for open := true; open; {
		select {
		case _, open = <-a.lines():
		case <-time.After(10 * time.Millisecond):
			return
		}
	}
}

func (a *app) readLine(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(a.log, prompt)
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case text, open := <-a.lines():
		if !open {
			a.say("")
			return "", io.EOF
		}
		return strings.TrimSpace(text), nil
	}
}
