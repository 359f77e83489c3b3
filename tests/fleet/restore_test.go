package fleet

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
)

// These are the cases of the table on restoring in docs/deployment.md. One backup is from
// before the refund, and one from after it.
func TestRestoringFromBackups(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.begin()
	before := h.backUp()
	h.open(h.finish)
	after := h.backUp()

	t.Run("an older Temporal catches up with the store", func(t *testing.T) {
		h := restored(t, after, before)
		h.open(func(c *onceward.Client) {
			session := h.say(c, "thanks")
			assert.Equal(t, "ok", session.Text)
			assert.Equal(t, []message.Status{message.Done, message.Done}, rig.Statuses(session))
		})
		assert.Zero(t, h.refunds.Load())
	})
	t.Run("an older store doubts the write", func(t *testing.T) {
		h := restored(t, after, after)
		h.open(func(c *onceward.Client) {
			cursor, err := c.CloseSession(h.ctx, "s1")
			require.NoError(t, err)
			session, err := c.Follow(h.ctx, cursor, nil)
			require.NoError(t, err)
			require.NoError(t, c.Temporal().GetWorkflow(h.ctx, session.WorkflowID, "").Get(h.ctx, nil))
		})
		closed := h.backUp()

		for name, first := range firstMoves {
			for workflow, temporal := range map[string]fs.FS{"running": after, "closed": closed} {
				t.Run(name+" with the workflow "+workflow, func(t *testing.T) {
					h := restored(t, before, temporal)
					h.open(func(c *onceward.Client) {
						first(h, c)
						session, err := c.Wait(h.ctx, "s1")
						require.NoError(t, err)
						requireDoubt(t, session)
					})
					assert.Zero(t, h.refunds.Load())
				})
			}
		}
	})
	t.Run("with both older, the write can be approved again", func(t *testing.T) {
		h := restored(t, before, before)
		h.open(h.finish)
		assert.EqualValues(t, 1, h.refunds.Load())
	})
}

// firstMoves are the things that someone may do first to a session after a restore.
var firstMoves = map[string]func(*home, *onceward.Client){
	"looked at": func(h *home, c *onceward.Client) { requireDoubt(h.t, h.look(c)) },
	"approved": func(h *home, c *onceward.Client) {
		session, err := c.At(h.ctx, onceward.Cursor{Session: "s1"})
		require.NoError(h.t, err)
		receipt, err := c.As(h.trust(c, "second")).Decide(h.ctx, approval.Approve(session.Pending[0].ID))
		require.NoError(h.t, err)
		assert.False(h.t, receipt.Accepted)
	},
	"written to": func(h *home, c *onceward.Client) {
		session := h.say(c, "thanks")
		assert.Equal(h.t, onceward.Done, session.Status, session.Error)
		assert.Contains(h.t, session.Turns[0].Error, "restored from a backup")
		transcript, err := c.Transcript(h.ctx, "s1")
		require.NoError(h.t, err)
		assert.True(h.t, slices.ContainsFunc(transcript, func(m message.Message) bool { return strings.Contains(m.Text(), "restored from a backup") }))
	},
	"cancelled": func(h *home, c *onceward.Client) {
		_, err := c.Cancel(h.ctx, "s1")
		require.NoError(h.t, err)
	},
	"closed": func(h *home, c *onceward.Client) {
		_, err := c.CloseSession(h.ctx, "s1")
		require.NoError(h.t, err)
	},
	"terminated": func(h *home, c *onceward.Client) {
		summary, err := c.Summary(h.ctx, "s1")
		require.NoError(h.t, err)
		err = c.Temporal().TerminateWorkflow(h.ctx, summary.WorkflowID, "", "restored")
		if _, ended := errors.AsType[*serviceerror.NotFound](err); !ended {
			require.NoError(h.t, err)
		}
	},
}

func requireDoubt(t *testing.T, session *onceward.Session) {
	t.Helper()
	require.Equal(t, []message.Status{message.Done, message.Unknown}, rig.Statuses(session))
	require.Len(t, session.Pending, 1)
	assert.Contains(t, session.Pending[0].Note, "older than the session's history")
}

func TestRestoringFromBeforeASubAgentsWrite(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.delegates = true
	h.begin()
	before := h.backUp()
	h.open(h.finish)

	h = restored(t, before, h.backUp())
	h.delegates = true
	h.open(func(c *onceward.Client) {
		h.say(c, "is it done?")
		// Each call that is in doubt comes to a person: the refund, and then the handing over.
		for _, tool := range []string{"refund", "clerk"} {
			var pending []onceward.Interrupt
			until(t, tool+" is in doubt", func() bool {
				pending = h.look(c).Pending
				return len(pending) == 1 && pending[0].Kind == approval.KindUnknownOutcome
			})
			require.Equal(t, tool, pending[0].Tool)
			assert.Equal(t, message.Unknown, h.look(c).Calls[0].Status)
			receipt, err := c.As(h.trust(c, map[string]string{"refund": "first", "clerk": onceward.LocalUser()}[tool])).Decide(h.ctx, approval.Applied(pending[0].ID, nil))
			require.NoError(t, err)
			require.True(t, receipt.Accepted, receipt.Reason)
		}
		assert.Equal(t, message.Done, h.look(c).Calls[0].Status)
	})
	assert.Zero(t, h.refunds.Load())
}

func (h *home) look(c *onceward.Client) *onceward.Session {
	session, err := c.Session(h.ctx, "s1")
	require.NoError(h.t, err)
	return session
}

// Here the transcript has not moved since the backup, so only the ledger is behind.
func TestRestoringPostgreSQLFromBeforeAWriteOfTheOpenStep(t *testing.T) {
	s := newSite(t)
	postgres := pgtest.New(t)
	s.env["ONCEWARD_STORE"] = postgres.URL
	s.connect()
	worker := s.worker()
	s.send("s1", "refund 1042")
	s.wait("s1", onceward.Waiting)
	s.run(0, postgres.Program("pg_dump"), "--format", "custom", "--file", "onceward.dump", postgres.URL)

	var down atomic.Bool
	down.Store(true)
	s.model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		if down.Load() {
			modelserver.Fail(w, http.StatusServiceUnavailable, "error", "overloaded")
			return true
		}
		return false
	})
	s.approve("s1")
	until(t, "the model is asked about the refund", func() bool { return len(s.model.Requests()) > 2 })
	worker.stop(os.Interrupt)
	s.run(0, postgres.Program("pg_restore"), "--clean", "--single-transaction", "--dbname", postgres.URL, "onceward.dump")
	down.Store(false)

	s.connect()
	s.worker()
	until(t, "the reconciler finds the refund", func() bool {
		session, err := s.client.Session(s.ctx, "s1")
		require.NoError(t, err)
		require.NotEqual(t, message.NotRun, session.Calls[1].Status)
		return session.Calls[1].Status == message.Done && session.Calls[1].SettledBy == "reconciler"
	})
	assert.Len(t, s.shop.Refunds(), 1)
}
