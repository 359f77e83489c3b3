package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

// job describes a session. It is the user's message and every call's arguments, so the
// model needs no state and both patterns can share it.
type job struct {
	// Steps counts the model calls that call tools. One more gives the answer.
	Steps int `json:"steps"`
	Step  int `json:"step,omitempty"`
	// Reads is how many reads a step makes in parallel, unless it is one of every Nth,
	// which calls Write.
	Reads int    `json:"reads,omitempty"`
	Nth   int    `json:"nth,omitempty"`
	Write string `json:"write,omitempty"`
	// Bytes is the size of each result.
	Bytes int `json:"bytes,omitempty"`
	// Tokens is how many to stream, 20 ms apart, each holding the time.
	Tokens int `json:"tokens,omitempty"`
}

// standard is the standard session.
var standard = job{Steps: 50, Reads: 2, Nth: 5, Write: "write", Bytes: 4 << 10}

func (j job) with(change func(*job)) job {
	change(&j)
	return j
}

func (j job) message() onceward.Message {
	return onceward.Message{Agent: agentName, Text: string(jsonx.Must(j))}
}

func think(ctx context.Context, request models.Request) (models.Reply, error) {
	var j job
	for _, m := range slices.Backward(request.Messages) {
		source := json.RawMessage(m.Text())
		if calls := m.Calls(); len(calls) > 0 {
			source = calls[0].Arguments
		}
		if m.Role != message.Tool && json.Unmarshal(source, &j) == nil {
			break
		}
	}
	for ; j.Tokens > 0 && ctx.Err() == nil; j.Tokens-- {
		request.Stream(message.KindText, fmt.Sprintln(time.Now().UnixNano()))
		time.Sleep(20 * time.Millisecond)
	}
	switch j.Step++; {
	case j.Step > j.Steps:
		return scripted.Say("done")(request)
	case j.Step%j.Nth == 0:
		return scripted.Call(j.Write, j)(request)
	}
	return scripted.Reply(slices.Repeat([]message.Part{scripted.CallPart("read", j)}, j.Reads)...)(request)
}

// noise is text that compresses little.
func noise(bytes int) string {
	raw := make([]byte, bytes*3/4)
	rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

const agentName = "bench"

// agent has its defaults but for the step limit. Its gated tool calls onStart, if that is set.
func agent(onStart func()) *onceward.Agent {
	respond := func(_ context.Context, _ tools.Call, j job) (tools.Result[string], error) {
		return tools.Respond(noise(j.Bytes)), nil
	}
	return &onceward.Agent{Name: agentName, Model: models.Func(think), MaxSteps: 10_000, Tools: []tools.Tool{
		tools.New("read", "", tools.ReadOnly, respond),
		tools.New("write", "", tools.Irreversible, respond).WithApproval(approval.Policy{When: approval.Never()}).
			WithReconciler(time.Second, func(_ context.Context, _ tools.Call, j job) (tools.Finding[string], error) {
				return tools.Applied(noise(j.Bytes)), nil
			}),
		tools.New("gated", "", tools.Irreversible, func(ctx context.Context, call tools.Call, j job) (tools.Result[string], error) {
			if onStart != nil {
				onStart()
			}
			return respond(ctx, call, j)
		}),
	}}
}

// finish runs a session to its end, and returns its workflow's ID.
func (b *bench) finish(j job) (string, error) {
	s, err := b.client.Run(b.ctx, j.message())
	if err != nil {
		return "", err
	}
	if s.Status != onceward.Done || s.Usage.Steps != j.Steps+1 {
		return "", fmt.Errorf("a session is %s after %d steps: %s", s.Status, s.Usage.Steps, s.Error)
	}
	return s.WorkflowID, nil
}
