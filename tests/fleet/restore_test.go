package fleet

import (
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
	t.Run("an older store doubts the write", func(t *testing.T) {
		h := restored(t, before, after)
		h.open(func(c *onceward.Client) {
			receipt, session := h.vote(c, "second")
			assert.False(t, receipt.Accepted)
			assert.Equal(t, []message.Status{message.Done, message.Pending}, rig.Statuses(session))

			session = h.say(c, "thanks")
			assert.Equal(t, onceward.Done, session.Status)
			assert.Equal(t, []message.Status{message.Done, message.Unknown}, rig.Statuses(session))
			require.Len(t, session.Pending, 1)
			assert.Contains(t, session.Pending[0].Note, "older than the session's history")
		})
		assert.Zero(t, h.refunds.Load())
	})
	t.Run("with both older, the write can be approved again", func(t *testing.T) {
		h := restored(t, before, before)
		h.open(h.finish)
		assert.EqualValues(t, 1, h.refunds.Load())
	})
}
