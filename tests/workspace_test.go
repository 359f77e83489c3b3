package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

type basket struct {
	Items map[string]int64 `json:"items"`
	Last  string           `json:"last"`
}

const basketState tools.State[basket] = "basket"

type addition struct {
	Item  string
	Delay time.Duration `json:",omitempty"`
}

// add puts an item in the basket, saves a version of an artifact, and says what it saw.
func add(name string, effect tools.Effect) tools.Tool {
	return tools.New(name, "", effect, func(_ context.Context, call tools.Call, in addition) (tools.Result[int], error) {
		time.Sleep(in.Delay)
		seen := 0
		err := basketState.Update(call, func(b *basket) {
			if seen = len(b.Items); b.Items == nil {
				b.Items = map[string]int64{}
			}
			b.Items[in.Item], b.Last = 9007199254740993, in.Item
		})
		return tools.Respond(seen), errors.Join(err, call.Workspace.Save("note.txt", "text/plain", []byte(in.Item)))
	})
}

func basketOf(t *testing.T, s *onceward.Session) basket {
	b, err := onceward.StateOf(s, basketState)
	require.NoError(t, err)
	return b
}

func note(r *rig.Rig, version int) string {
	media, err := r.Client.Artifact(r.Ctx, r.Session, "note.txt", version)
	require.NoError(r.T, err)
	return string(media.Data)
}

func TestParallelChangesMergeInCallOrderAndAreSeenAsTheyHappen(t *testing.T) {
	r := start(t, reply(part("look", addition{"slow", 300 * time.Millisecond}), part("look", addition{Item: "quick"}), refundPart(1042, 5), part("put", addition{Item: "after"})), say("ok"))
	r.Start(add("look", tools.ReadOnly), add("put", tools.Idempotent), r.Refund())
	kinds := map[store.EventKind]int{}
	s, err := r.Client.Follow(r.Ctx, r.Send("go"), func(e onceward.Event) { kinds[e.Kind]++ })
	require.NoError(t, err)
	assert.Equal(t, []int{2, 2}, []int{kinds[store.EventState], kinds[store.EventArtifact]})
	assert.Equal(t, basket{map[string]int64{"slow": 9007199254740993, "quick": 9007199254740993}, "quick"}, basketOf(t, s), "the step is still open")
	assert.Equal(t, "slow", note(r, 1))

	r.Restart()
	s = r.Accept(approval.Approve(s.Pending[0].ID))
	assert.Equal(t, []string{"0", "0", "2"}, []string{string(s.Calls[0].Output), string(s.Calls[1].Output), string(s.Calls[3].Output)})
	assert.Len(t, basketOf(t, s).Items, 3)
	assert.Equal(t, []string{"after", "slow", "quick", "after"}, []string{note(r, 0), note(r, 1), note(r, 2), note(r, 3)})
	_, err = r.Client.Artifact(r.Ctx, r.Session, "note.txt", 4)
	assert.ErrorIs(t, err, onceward.ErrNotFound)
}

func TestAFailedAttemptLeavesNoChange(t *testing.T) {
	const count tools.State[int] = "count"
	var tries atomic.Int64
	r := start(t, reply(part("flaky", "{}")), say("ok")).Start(simple("flaky", tools.Idempotent, func(_ context.Context, call tools.Call) (string, error) {
		err := errors.Join(count.Update(call, func(n *int) { *n++ }), call.Workspace.Save("note.txt", "text/plain", fmt.Append(nil, tries.Add(1))))
		if tries.Load() < 3 {
			return "", errors.New("timeout")
		}
		return "", err
	}))
	s := r.Run("go")
	assert.JSONEq(t, `{"count":1}`, string(s.State))
	assert.Equal(t, 1, s.Artifacts[0].Version)
	assert.Equal(t, "3", note(r, 1))

	r.ResetBefore(r.Scheduled(wire.CallModel)[0], false)
	assert.JSONEq(t, `{"count":1}`, string(untilReplanned(r, 4).State), "nor does a reset apply one twice")
}

func TestATypedAnswerIsCheckedAndMended(t *testing.T) {
	r := start(t, say("Sure: 5"), say(`{"total":"5"}`), say(`{"total": 9007199254740993}`), say("no"), say("no"), say("no"))
	var err error
	r.Agent.Answer, err = tools.SchemaFor[struct {
		Total int64 `json:"total"`
	}]()
	require.NoError(t, err)
	assert.Equal(t, `{"total":9007199254740993}`, string(r.Start().Run("go").Answer))
	assert.Contains(t, told(r), "want integer")
	s := r.Run("again")
	assert.Equal(t, onceward.Failed, s.Status)
	assert.Nil(t, s.Answer)
}

func TestAForkHasItsSnapshotAndNothingElse(t *testing.T) {
	r := start(t, reply(part("put", addition{Item: "first"})), say("one"), reply(part("put", addition{Item: "second"}), refundPart(1042, 5)), say("two"))
	r.Start(add("put", tools.Idempotent), r.Refund())
	first := r.Run("one").Turn
	m := onceward.Message{Session: r.Session, Text: "two", RequestID: "the same"}
	original := r.Accept(approval.Approve(r.Follow(r.Client.Send(r.Ctx, m)).Pending[0].ID))

	fork, err := r.Client.Fork(r.Ctx, onceward.Fork{Session: r.Session, Turn: first, As: "fork"})
	require.NoError(t, err)
	r.Session, m.Session = fork.ID, fork.ID
	assert.Equal(t, "first", basketOf(t, r.Show()).Last)
	assert.Equal(t, "first", note(r, 0))
	ask := r.Only(r.Follow(r.Client.Send(r.Ctx, m)), kindApproval)
	assert.NotEqual(t, original.Calls[2].Key, ask.Key)
	assert.Len(t, refunded(r), 1)

	loseFirstAnswer(r, true)
	r.Accept(approval.Approve(ask.ID))
	_, err = r.Client.Fork(r.Ctx, onceward.Fork{Session: r.Session})
	assert.ErrorIs(t, err, onceward.ErrConflict)
	r.Follow(r.Client.CloseSession(r.Ctx, r.Session))
	assert.ErrorContains(t, r.Client.Delete(r.Ctx, r.Session), "resolve it first")
}

func TestDeleteRemovesASessionAndSparesItsFork(t *testing.T) {
	t.Parallel()
	// The server is its own, so that its files hold no other test's words.
	r := rig.Shared(t, map[string]any{"frontend.rps": 2401}).Rig(t, scripted.New(
		reply(part("put", addition{Item: "shared-canary"})), reply(part("put", addition{Item: "kept"})), say("one"), reply(part("put", addition{Item: "private-canary"})), say("two")))
	r.Start(add("put", tools.Idempotent)).Run("one")
	_, err := r.Client.Fork(r.Ctx, onceward.Fork{Session: r.Session, As: "fork"})
	require.NoError(t, err)
	s := r.Run("private-canary")
	r.Stop()
	onDisk := func() (all string) {
		files, _ := filepath.Glob(filepath.Join(r.Home, "onceward.db*"))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			all += string(content)
		}
		return all
	}
	require.Contains(t, onDisk(), "private-canary")

	require.NoError(t, r.Client.Delete(r.Ctx, r.Session))
	_, err = r.Client.Session(r.Ctx, r.Session)
	assert.ErrorIs(t, err, onceward.ErrNotFound)
	assert.False(t, strings.Contains(onDisk(), "private-canary"))
	assert.Eventually(t, func() bool {
		_, err := r.Client.Temporal().DescribeWorkflowExecution(r.Ctx, s.WorkflowID, "")
		return err != nil
	}, 2*time.Minute, 100*time.Millisecond)

	r.Session = "fork"
	assert.Equal(t, "shared-canary", note(r, 1))
	assert.Equal(t, "two", r.Start().Run("go on").Text)
	require.NoError(t, r.Client.Delete(r.Ctx, r.Session))
	assert.False(t, strings.Contains(onDisk(), "shared-canary"))
}

func TestASessionIsReadAndGoesOnWhenTemporalHasForgottenIt(t *testing.T) {
	r := start(t, say("one"), say("two")).Start()
	s := r.Run("hello")
	r.Stop()
	r.Forget()
	assert.Equal(t, s.Turns, r.Show().Turns)
	messages, err := r.Client.Transcript(r.Ctx, r.Session)
	require.NoError(t, err)
	assert.Equal(t, []message.Message{message.New(message.User, "hello"), message.New(message.Assistant, "one")}, messages)
	assert.Equal(t, "two", r.Start().Run("again").Text)
}
