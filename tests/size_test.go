package tests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/compact"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

func TestAWriteThatReturnsFiveMegabytesIsDoneOnce(t *testing.T) {
	var runs atomic.Int64
	huge := strings.Repeat("é", 2_500_000) + "THE END"
	readOn := func(request models.Request) (models.Reply, error) {
		shown := heard(request)[1]
		ref := regexp.MustCompile(`"ref":"(\w+)"`).FindStringSubmatch(shown)
		assert.Less(t, len(shown), 110_000)
		assert.Equal(t, "read_more", request.Tools[len(request.Tools)-1].Name)
		return scripted.Call("read_more", map[string]any{"ref": ref[1], "offset": len(huge) - 20})(request)
	}
	r := start(t, reply(part("export", "{}"), part("broken", "{}")), readOn, echo).Start(
		simple("export", tools.Irreversible, func(context.Context, tools.Call) (string, error) { runs.Add(1); return huge, nil }),
		simple("broken", tools.Irreversible, func(context.Context, tools.Call) (string, error) { return "", tools.Refuse(errors.New(huge)) }))
	s := r.Run("go")
	requireTurn(t, s, onceward.Done, done, failed, done)
	assert.True(t, strings.HasSuffix(s.Text, `THE END"`), s.Text)
	assert.Len(t, s.Calls[0].Output, len(huge)+2, "the application gets all of it")
	assert.Len(t, s.Calls[1].Parts[0].Text, len(huge))
	assert.EqualValues(t, 1, runs.Load())
}

func TestTheLargestMessageArgumentsAndMediaGoByReference(t *testing.T) {
	const size = 30 << 20
	r := rolling(t, nil)
	r.Agent.Model = scripted.New(reply(part("store", `{"Data":"`+strings.Repeat("a", size)+`"}`)), say("ok"))
	r.Agent.ContextTokens = 50_000_000
	r.Start(tools.New("store", "", tools.Irreversible, func(_ context.Context, _ tools.Call, in struct{ Data string }) (tools.Result[int], error) {
		return tools.Respond(len(in.Data), message.File("image/png", make([]byte, size))), nil
	}).WithApproval(never))
	s := r.Follow(r.Client.Send(r.Ctx, onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: strings.Repeat("m", size)}))
	require.Equal(t, onceward.Done, s.Status, s.Error)
	assert.Equal(t, fmt.Sprint(size), string(s.Calls[0].Output))
	assert.Len(t, s.Calls[0].Parts[0].Media.Data, size)

	_, err := r.Client.Send(r.Ctx, onceward.Message{Session: r.Session, Text: strings.Repeat("m", onceward.MaxMessage+1)})
	assert.ErrorIs(t, err, onceward.ErrInvalid)
}

// counting makes n steps by asking next, and writes a summary when it is asked for one.
func counting(n int64, next func(step int64) scripted.Step) models.Model {
	var steps atomic.Int64
	return models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
		if request.Instructions == compact.Instructions {
			return say("Nothing of note happened.")(request)
		}
		if step := steps.Add(1); step <= n {
			return next(step)(request)
		}
		return say("finished")(request)
	})
}

func bulk(bytes int) tools.Tool {
	return simple("bulk", tools.ReadOnly, func(_ context.Context, call tools.Call) (string, error) {
		return strings.Repeat(call.Key, bytes/len(call.Key)), nil
	})
}

func TestAHundredLargeCallsRollOverInMidTurn(t *testing.T) {
	r := rolling(t, nil)
	r.Agent.MaxSteps, r.Agent.Model = 200, counting(100, func(step int64) scripted.Step {
		return reply(part(map[bool]string{true: "huge", false: "bulk"}[step <= 3], "{}"))
	})
	huge := simple("huge", tools.ReadOnly, func(context.Context, tools.Call) (string, error) { return strings.Repeat("x", 900_000), nil })
	s := r.Start(bulk(5000), huge).Run(strings.Repeat("a long message ", 50_000))
	assert.Equal(t, "finished", s.Text, s.Error)
	assert.Less(t, len(r.History()), 60)
	messages, err := r.Client.Transcript(r.Ctx, r.Session)
	require.NoError(t, err)
	assert.Len(t, messages, 202)
}

func TestMessagesAndApprovalsCrossRolloversOnceAndInOrder(t *testing.T) {
	const turns = 12
	r := rolling(t, models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
		var n int64
		if _, err := fmt.Sscan(request.Messages[len(request.Messages)-1].Text(), &n); err != nil {
			return say("ok")(request)
		}
		return refund(1042, n)(request)
	}))
	r.Start(gated(r, approval.Policy{Expires: time.Hour}))
	var want []int64
	for n := range int64(turns) {
		r.Send(fmt.Sprint(n + 1))
		want = append(want, n+1)
	}
	for s := r.Wait(); s.Status == onceward.Waiting; s = r.Accept(approval.Approve(s.Pending[0].ID)) {
		for range 12 {
			r.Signal(wire.SignalDecision, approval.Approve("junk"))
		}
		assert.Equal(t, s.Pending, r.Wait().Pending, "its ID and its deadline stay")
	}
	assert.Equal(t, want, refunded(r))
}

func TestADeadlineCrossesARollover(t *testing.T) {
	r := rolling(t, scripted.New(refund(1042, 5), echo))
	r.Start(gated(r, approval.Policy{Expires: 5 * time.Second})).Run("go")
	for range 30 {
		r.Signal(wire.SignalRecheck, nil)
	}
	assert.Contains(t, r.Until(settled).Text, "expired")
}

func TestTheQueueIsBoundedAndLosesNothing(t *testing.T) {
	r := rolling(t, counting(1, func(int64) scripted.Step { return refund(1042, 5) }))
	ask := r.Only(r.Start().Run("go"), kindApproval)
	var accepted atomic.Int64
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			for range 16 {
				if _, err := r.Client.Send(r.Ctx, onceward.Message{Session: r.Session, Text: "more"}); err == nil {
					accepted.Add(1)
				} else {
					assert.ErrorIs(t, err, onceward.ErrBusy)
				}
			}
		})
	}
	senders.Wait()
	require.EqualValues(t, wire.MaxQueue, accepted.Load())
	r.Accept(approval.Deny(ask.ID, ""))
	s := r.Show()
	require.Len(t, s.Turns, 1+wire.MaxQueue)
	for _, turn := range s.Turns {
		assert.Equal(t, "finished", turn.Text)
	}
}

func TestAMessageCanSupersedeTheTurnAndCarryAnImage(t *testing.T) {
	r := start(t, refund(1042, 5000), say("ok")).Start()
	r.Run("refund")
	s := r.Follow(r.Client.Send(r.Ctx, onceward.Message{
		Session: r.Session, Text: "make it 20", Interrupt: true, Files: []message.Media{{Type: "image/png", Data: []byte("png")}},
	}))
	requireTurn(t, s, onceward.Done, notRun)
	assert.Equal(t, onceward.Cancelled, s.Turns[0].Status)
	assert.Regexp(t, `(?s)not_run.*make it 20.*data:image/png;base64,cG5n`, told(r))
}

func TestCompactionKeepsEveryWriteAndTheWholeTranscript(t *testing.T) {
	for name, contextTokens := range map[string]int{"when the context fills": 4000, "when the provider reports overflow": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Shared(t, nil).Rig(t, counting(20, func(step int64) scripted.Step {
				return reply(part("bulk", "{}"), refundPart(1000+step, step), part("bulk", "{}"))
			}))
			var overflows atomic.Int64
			r.Model.Intercept(func(_ int, w http.ResponseWriter, req *http.Request) bool {
				if req.ContentLength > 20_000 {
					overflows.Add(1)
					modelserver.Fail(w, 400, "context_length_exceeded", "too long")
				}
				return req.ContentLength > 20_000
			})
			r.Agent.ContextTokens = contextTokens
			s := r.Start(bulk(1000), gated(r, never)).Run("refund them all")
			require.Equal(t, "finished", s.Text, s.Error)
			assert.Equal(t, contextTokens == 0, overflows.Load() > 0)

			// The model's own summary left the writes out.
			var counted int
			_, err := fmt.Sscanf(regexp.MustCompile(`refund done: \d+`).FindString(told(r)), "refund done: %d", &counted)
			require.NoError(t, err)
			verbatim := 0
			for _, text := range heard(r.Model.Requests()[len(r.Model.Requests())-1]) {
				verbatim += map[bool]int{true: 1}[strings.HasPrefix(text, `{"id":"re_`)]
			}
			assert.Equal(t, 20, counted+verbatim)
			assert.Contains(t, told(r), "refund them all")
			messages, err := r.Client.Transcript(r.Ctx, r.Session)
			require.NoError(t, err)
			assert.Greater(t, len(messages), 82)
		})
	}
}

func TestAContextThatNothingFitsFailsInBoundedTries(t *testing.T) {
	r := start(t)
	r.Model.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request) bool {
		modelserver.Fail(w, 400, "context_length_exceeded", "too long")
		return true
	})
	assert.Contains(t, r.Start().Run(strings.Repeat("word ", 10_000)).Error, "even when compacted")
	assert.LessOrEqual(t, len(r.Model.Requests()), 9)
}

func TestLimitsOnTokensTimeAndSteps(t *testing.T) {
	for want, limit := range map[string]func(*onceward.Agent){
		"turn reached its limit of 500 tokens":    func(a *onceward.Agent) { a.MaxTokens = 500 },
		"turn reached its limit of 500ms":         func(a *onceward.Agent) { a.MaxTime = 500 * time.Millisecond },
		"session reached its limit of 3 steps":    func(a *onceward.Agent) { a.MaxSessionSteps = 3 },
		"session reached its limit of 500 tokens": func(a *onceward.Agent) { a.MaxSessionTokens = 500 },
		"session reached its limit of 500ms":      func(a *onceward.Agent) { a.MaxSessionTime = 500 * time.Millisecond },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := rig.Shared(t, nil).Rig(t, counting(1000, func(int64) scripted.Step {
				time.Sleep(20 * time.Millisecond)
				return reply(findPart(1042))
			}))
			limit(r.Agent)
			first := r.Start().Run("go")
			assert.Contains(t, first.Error, want)
			if second := r.Run("go on"); strings.HasPrefix(want, "session") {
				assert.Equal(t, first.Usage.Steps, second.Usage.Steps)
			} else {
				assert.Equal(t, second.Turns[0].Usage.Steps+second.Turns[1].Usage.Steps, second.Usage.Steps)
			}
		})
	}
}
