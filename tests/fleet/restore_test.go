package fleet

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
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
	t.Run("an older store has forgotten the write", func(t *testing.T) {
		h := restored(t, before, after)
		h.open(func(c *onceward.Client) {
			receipt, session := h.vote(c, "second")
			assert.False(t, receipt.Accepted)
			assert.Equal(t, []message.Status{message.Done, message.Pending}, rig.Statuses(session))

			_, err := c.Send(h.ctx, onceward.Message{Session: "s1", Text: "thanks"})
			require.NoError(t, err)
			until(t, "the next turn stalls", func() bool {
				return strings.Contains(lastFailures(h.ctx, t, c, session.WorkflowID), "has no transcript entry")
			})

			require.NoError(t, c.Temporal().TerminateWorkflow(h.ctx, session.WorkflowID, "", "the store was restored"))
			session, err = c.Session(h.ctx, "s1")
			require.NoError(t, err)
			assert.Equal(t, []message.Status{message.Done, message.NotRun}, rig.Statuses(session))
			assert.Equal(t, onceward.Done, h.say(c, "hello").Status)
		})
		assert.Zero(t, h.refunds.Load())
	})
	t.Run("with both older, the write can be approved again", func(t *testing.T) {
		h := restored(t, before, before)
		h.open(h.finish)
		assert.EqualValues(t, 1, h.refunds.Load())
	})
}
