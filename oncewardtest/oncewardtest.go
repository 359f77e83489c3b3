// Package oncewardtest tests an agent with no server, in milliseconds.
//
// It runs the real workflow, ledger and policies, on Temporal's test environment and a
// store in memory. Time passes only while nothing is running, so backoffs and expiries
// cost nothing. Use package scripted for the model.
//
//	h := oncewardtest.New(t, agent)
//	h.Send("Refund order 1042")
//	session := h.Approve()
package oncewardtest

import (
	"log/slog"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/sandbox"
)

// ID is the ID of a Harness's session.
const ID = "test"

// Harness is one session of an agent, and a person who talks to it. Each method returns
// once the session has ended its turn or needs a person, and fails the test on an error.
type Harness struct {
	// Client acts as the harness's person, for whatever the methods do not cover.
	Client *onceward.Client

	t      testing.TB
	agent  string
	server *server
}

// New starts the agent. The person is the local user, who is its approver if it names none.
func New(t testing.TB, agent *onceward.Agent) *Harness {
	t.Helper()
	h := &Harness{t: t, agent: agent.Name, server: newServer()}
	client, err := onceward.Connect(t.Context(), onceward.Config{
		Logger: slog.New(slog.DiscardHandler), Sandbox: &sandbox.Env{Temporal: h.server, Registry: h.server.env, Now: h.server.env.Now},
	})
	h.check(err)
	worker, err := client.StartWorker(t.Context(), agent, onceward.WorkerOptions{Drain: time.Second})
	t.Cleanup(func() {
		h.server.stop()
		if worker != nil {
			worker.Stop()
		}
		_ = client.Close()
	})
	h.check(err)
	h.Client = client
	h.server.running = func() bool {
		s, err := client.Summary(t.Context(), ID)
		return err == nil && s.Status == onceward.Running
	}
	return h.As(onceward.LocalUser())
}

func (h *Harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// As returns a harness for the same session, with another person at it.
func (h *Harness) As(name string, groups ...string) *Harness {
	h.t.Helper()
	signer, err := approval.NewSigner(approval.Person{Name: name, Groups: groups})
	h.check(err)
	h.check(h.Client.TrustKey(h.t.Context(), signer.Key()))
	other := *h
	other.Client = h.Client.As(signer)
	return &other
}

// Session returns the session as it stands.
func (h *Harness) Session() *onceward.Session {
	h.t.Helper()
	s, err := h.Client.Session(h.t.Context(), ID)
	h.check(err)
	return s
}

// Send sends a message.
func (h *Harness) Send(text string) *onceward.Session {
	h.t.Helper()
	_, err := h.Client.Send(h.t.Context(), onceward.Message{Agent: h.agent, Session: ID, Text: text})
	h.check(err)
	return h.Session()
}

// Pending returns the oldest interrupt that waits.
func (h *Harness) Pending() onceward.Interrupt {
	h.t.Helper()
	s := h.Session()
	if len(s.Pending) == 0 {
		h.t.Fatalf("nothing waits for a person: the turn is %s %s", s.Status, s.Error)
	}
	return s.Pending[0]
}

// Decide sends a decision, which may be refused.
func (h *Harness) Decide(d approval.Decision) *onceward.Receipt {
	h.t.Helper()
	receipt, err := h.Client.Decide(h.t.Context(), d)
	h.check(err)
	return receipt
}

// Accept sends a decision that must be accepted.
func (h *Harness) Accept(d approval.Decision) *onceward.Session {
	h.t.Helper()
	if receipt := h.Decide(d); !receipt.Accepted {
		h.t.Fatalf("the decision was refused: %s", receipt.Reason)
	}
	return h.Session()
}

// Approve approves the oldest interrupt.
func (h *Harness) Approve() *onceward.Session {
	h.t.Helper()
	return h.Accept(approval.Approve(h.Pending().ID))
}

// Deny denies the oldest interrupt.
func (h *Harness) Deny(reason string) *onceward.Session {
	h.t.Helper()
	return h.Accept(approval.Deny(h.Pending().ID, reason))
}

// Skip lets time pass.
func (h *Harness) Skip(d time.Duration) *onceward.Session {
	h.t.Helper()
	h.check(h.server.advance(d))
	return h.Session()
}
