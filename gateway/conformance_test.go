package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
)

// conform runs a test over each transport, as alice.
func conform(t *testing.T, test func(*testing.T, *site, onceward.API), script ...scripted.Step) {
	t.Parallel()
	for name, connect := range map[string]func(*site) onceward.API{
		"direct": func(s *site) onceward.API { return s.Person("alice", "finance") },
		"http":   func(s *site) onceward.API { return s.remote(s.token) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, script...)
			test(t, s, connect(s))
		})
	}
}

func (s *site) run(api onceward.API, session string) *onceward.Session {
	s.T.Helper()
	cursor, err := api.Send(s.Ctx, onceward.Message{Agent: s.Agent.Name, Session: session, Text: "go"})
	require.NoError(s.T, err)
	return s.follow(api, cursor)
}

func (s *site) follow(api onceward.API, cursor onceward.Cursor) *onceward.Session {
	s.T.Helper()
	session, err := api.Follow(s.Ctx, cursor, nil)
	require.NoError(s.T, err)
	return session
}

func TestAnEditedApprovalRunsOnceWithExactNumbers(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		s.Start()
		waiting := s.run(api, s.Session)
		ask := s.Only(waiting, approval.KindApproval)
		assert.Equal(t, bigRefund, string(ask.Arguments))
		assert.Equal(t, "alice", ask.Requester)

		refused, err := api.Decide(s.Ctx, approval.Edit(ask.ID, json.RawMessage(`{"order":"x"}`)))
		require.NoError(t, err)
		assert.False(t, refused.Accepted)
		_, err = api.Decide(s.Ctx, approval.Applied(ask.ID, nil))
		require.ErrorIs(t, err, onceward.ErrInvalid)

		edit := approval.Edit(ask.ID, json.RawMessage(`{"order":9007199254740995,"cents":25}`))
		receipt, err := api.Decide(s.Ctx, edit)
		require.NoError(t, err)
		assert.True(t, receipt.Accepted, receipt.Reason)
		assert.Equal(t, "alice", receipt.By)
		assert.Contains(t, s.follow(api, waiting.Cursor).Text, "9007199254740995")

		again, err := api.Decide(s.Ctx, edit)
		require.NoError(t, err)
		assert.True(t, again.Repeat)
		late, err := api.Decide(s.Ctx, approval.Deny(ask.ID, ""))
		require.NoError(t, err)
		assert.False(t, late.Accepted)
		assert.Contains(t, late.Reason, "by alice")
		require.Len(t, s.Shop.Refunds(), 1)
		assert.EqualValues(t, 9007199254740995, s.Shop.Refunds()[0].Order)
	}, refund, scripted.Echo())
}

func TestARepeatedMessageIsOneTurn(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		m := onceward.Message{Agent: s.Agent.Name, Session: s.Session, Text: "hi", RequestID: "r1", Files: []message.Media{{Type: "image/png", Data: []byte{0, 255}}}}
		for range 2 {
			_, err := api.Send(s.Ctx, m)
			require.NoError(t, err)
		}
		session, err := api.Session(s.Ctx, s.Session)
		require.NoError(t, err)
		require.Len(t, session.Turns, 1)
		assert.Equal(t, m.Files, session.Turns[0].Files)
		m.Text = "something else"
		_, err = api.Send(s.Ctx, m)
		assert.ErrorIs(t, err, onceward.ErrConflict)
	})
}

func TestASessionIsForkedCancelledClosedAndDeleted(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		s.Start()
		const odd = "a/b ?é%2F#"
		require.Equal(t, "saved it", s.run(api, odd).Text)
		fork, err := api.Fork(s.Ctx, onceward.Fork{Session: odd, As: ".."})
		require.NoError(t, err)
		assert.Equal(t, odd, fork.ForkOf)
		page, err := api.Artifact(s.Ctx, "..", "report.html", 0)
		require.NoError(t, err)
		assert.Equal(t, &message.Media{Type: "text/html", Name: "report.html", Data: []byte(hostilePage)}, page)

		require.Equal(t, onceward.Waiting, s.run(api, "..").Status)
		require.ErrorIs(t, api.Delete(s.Ctx, ".."), onceward.ErrConflict)
		_, err = api.Cancel(s.Ctx, "..")
		require.NoError(t, err)
		for event, err := range api.Events(s.Ctx, "..", 0) {
			if require.NoError(t, err); event.Status == string(onceward.Cancelled) && event.Kind == "turn" {
				break
			}
		}
		_, err = api.Undo(s.Ctx, onceward.Undo{Session: ".."})
		require.ErrorIs(t, err, onceward.ErrConflict)
		_, err = api.CloseSession(s.Ctx, "..")
		require.NoError(t, err)
		_, err = api.Send(s.Ctx, onceward.Message{Session: "..", Text: "more"})
		require.ErrorIs(t, err, onceward.ErrConflict)
		require.NoError(t, api.Delete(s.Ctx, odd))
		_, err = api.Summary(s.Ctx, odd)
		assert.ErrorIs(t, err, onceward.ErrNotFound)
	}, scripted.Call("report", "{}"), scripted.Say("saved it"), refund)
}

func TestListsArePagedAndFiltered(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		s.Start()
		for n := range 3 {
			s.run(api, fmt.Sprint("s", n))
		}
		sessions, err := api.Sessions(s.Ctx, s.Agent.Name, onceward.Page{After: "s2", Limit: 1})
		require.NoError(t, err)
		require.Len(t, sessions, 1)
		assert.Equal(t, "s1", sessions[0].ID)
		all, err := api.Pending(s.Ctx, onceward.Filter{})
		require.NoError(t, err)
		require.Len(t, all, 3)
		for filter, want := range map[onceward.Filter][]onceward.Interrupt{
			{Page: onceward.Page{After: all[0].ID}}: all[1:], {Page: onceward.Page{Limit: 2}}: all[:2], {Session: "s1"}: all[1:2],
			{Kind: approval.KindQuestion}: {}, {Tool: "other"}: {}, {Agent: "other"}: {},
		} {
			got, err := api.Pending(s.Ctx, filter)
			require.NoError(t, err)
			assert.Equal(t, want, got, "%+v", filter)
		}
	}, refund)
}

func TestErrorsKeepTheirKinds(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		failure := func(_ any, err error) error { return err }
		for n, err := range []error{
			failure(api.Session(s.Ctx, "none")), failure(api.Summary(s.Ctx, "")), failure(api.Interrupt(s.Ctx, "none")),
			failure(api.Decide(s.Ctx, approval.Approve("none"))), failure(api.Artifact(s.Ctx, "none", "a", 0)),
			failure(api.Follow(s.Ctx, onceward.Cursor{Session: "none"}, nil)), failure(api.Pending(s.Ctx, onceward.Filter{Session: "none"})),
			failure(api.Send(s.Ctx, onceward.Message{Session: "none", Text: "hi"})), failure(api.Fork(s.Ctx, onceward.Fork{Session: "none"})),
		} {
			assert.ErrorIs(t, err, onceward.ErrNotFound, n)
		}
		for _, m := range []onceward.Message{{Text: " "}, {Text: "\xff"}, {Text: "hi", Session: "-s"}, {Text: "hi", RequestID: "a\n"}} {
			m.Agent = s.Agent.Name
			assert.ErrorIs(t, failure(api.Send(s.Ctx, m)), onceward.ErrInvalid, "%+v", m)
		}
		s.Send("go")
		assert.ErrorIs(t, failure(api.Follow(s.Ctx, onceward.Cursor{Session: s.Session, Turn: "none"}, nil)), onceward.ErrNotFound)
	})
}

func TestADecisionWaitsForAWorker(t *testing.T) {
	conform(t, func(t *testing.T, s *site, api onceward.API) {
		ask := s.waiting()
		s.Stop()
		ctx, cancel := context.WithTimeout(s.Ctx, 5*time.Second)
		defer cancel()
		_, err := api.Decide(ctx, approval.Approve(ask.ID))
		require.ErrorIs(t, err, onceward.ErrNotJudged)
		s.Start().Until(func(s *onceward.Session) bool { return s.Status == onceward.Done })
		assert.Len(t, s.Shop.Refunds(), 1)
	}, refund, scripted.Echo())
}

func TestTheRemoteClientLinksNoServer(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "./remote").Output()
	require.NoError(t, err)
	for _, server := range []string{"go.temporal.io/server", "/huma/", "onceward/gateway\n"} {
		assert.NotContains(t, string(out), server)
	}
}
