package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/agui"
	"github.com/onceward/onceward/gateway/internal/rest"
)

type runInput struct {
	Agent string `path:"agent"`
	Body  agui.RunInput
}

func (g *Gateway) aguiRoute() {
	handle(g, route{
		id: "runAGUI", pattern: "POST /v1/agents/{agent}/ag-ui", summary: "Run a turn by the AG-UI protocol, or resume one",
		right: onceward.RightUse, message: true, stream: true,
		responses: map[string]*huma.Response{"200": describe[agui.Event](g, eventStream, "AG-UI events.")},
	}, func(ctx context.Context, who *caller, in *runInput) (*huma.StreamResponse, error) {
		from, err := g.beginRun(ctx, who, in.Agent, in.Body)
		if err != nil {
			return nil, err
		}
		return g.stream(who,
			func(ctx context.Context, out *sse) error { return g.streamRun(ctx, in.Body, from, out) },
			func(out *sse, p *rest.Problem) { out.send("", agui.Failure(strconv.Itoa(p.Status), p.Detail)) },
		), nil
	})
}

// beginRun sends the run's message or decisions, and returns where to follow it from.
func (g *Gateway) beginRun(ctx context.Context, who *caller, agent string, in agui.RunInput) (none onceward.Cursor, err error) {
	if err := g.serves(agent); err != nil {
		return none, err
	}
	said, turn, err := in.Said()
	if err != nil {
		return none, invalid("%v", err)
	}
	if said.Agent = agent; turn != "" {
		return g.send(ctx, who, in.ThreadID, turn, said)
	}
	s, err := g.client.Session(ctx, in.ThreadID)
	if err != nil {
		return none, err
	}
	if s.Agent != agent {
		return none, rest.NewProblem(http.StatusConflict, fmt.Sprintf("session %q belongs to the agent %s", s.ID, s.Agent))
	}
	return s.Cursor, g.resume(ctx, who, s, in.Resume)
}

// resume decides nothing unless every entry is well formed and about the session.
func (g *Gateway) resume(ctx context.Context, who *caller, s *onceward.Session, entries []agui.Resume) error {
	answers := make([]*rest.Answer, len(entries))
	for n, entry := range entries {
		i, err := g.client.Interrupt(ctx, entry.InterruptID)
		if err == nil {
			err = g.within(ctx, i, s.ID)
		}
		if err != nil {
			return err
		}
		if answers[n], err = entry.Answer(i); err != nil {
			return invalid("%v", err)
		}
	}
	// Whoever may not deny a call may still give up the turn that waits for it.
	if who.may(onceward.RightApprove) != nil && slices.ContainsFunc(entries, func(entry agui.Resume) bool {
		return entry.Cancelled() && slices.ContainsFunc(s.Pending, func(i onceward.Interrupt) bool { return i.ID == entry.InterruptID })
	}) {
		_, err := g.client.Cancel(ctx, s.ID)
		return err
	}
	for n, answer := range answers {
		if answer == nil {
			continue
		}
		_, err := g.decide(ctx, who, entries[n].InterruptID, *answer, rest.MaxWait)
		if errors.Is(err, onceward.ErrNotJudged) {
			return rest.NewProblem(http.StatusServiceUnavailable, err.Error())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// within reports an interrupt that is neither the session's nor one of its sub-agents'.
func (g *Gateway) within(ctx context.Context, i *onceward.Interrupt, session string) error {
	for owner := i.Session; owner != session; {
		s, err := g.client.Summary(ctx, owner)
		if err != nil {
			return err
		}
		if owner = s.Parent; owner == "" {
			return invalid("the interrupt %s is not of the thread %q", i.ID, session)
		}
	}
	return nil
}

func (g *Gateway) streamRun(ctx context.Context, in agui.RunInput, from onceward.Cursor, out *sse) error {
	s, err := g.client.Session(ctx, from.Session)
	if err != nil {
		return err
	}
	thread := agui.NewThread(in, s)
	if from.After > 0 {
		for event, err := range g.client.Events(ctx, from.Session, 0) {
			if err != nil {
				return err
			}
			if thread.Add(event); event.Seq == from.After {
				break
			}
		}
	}
	thread.Start(func(e agui.Event) { out.send("", e) })

	ctx, fail := context.WithCancel(ctx)
	defer fail()
	var failure error
	s, err = g.client.Follow(ctx, from, func(event onceward.Event) {
		if failure == nil && thread.Stale(event) {
			thread.Session, failure = g.client.Session(ctx, from.Session)
		}
		if failure != nil {
			fail()
			return
		}
		thread.Add(event)
	})
	if err = cmp.Or(failure, err); err == nil {
		thread.Finish(s)
	}
	return err
}
