package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

func TestStages(t *testing.T) {
	var calls []*store.Call
	for _, effect := range []tools.Effect{tools.ReadOnly, tools.ReadOnly, tools.Idempotent, tools.Irreversible, tools.ReadOnly} {
		calls = append(calls, &store.Call{Effect: effect})
	}
	stages(calls)
	assert.Equal(t, []int{1, 1, 2, 3, 4}, []int{calls[0].Stage, calls[1].Stage, calls[2].Stage, calls[3].Stage, calls[4].Stage})
}

func TestOnlyAPlainlyDifferentBusinessKeyEscapesAHold(t *testing.T) {
	for other, want := range map[string]bool{
		`{"order":1043}`: true, `{"order":"A"}`: true,
		`{"order":1042.0}`: false, `{"order":"1042"}`: false, `{"order":" 1042 "}`: false, `{}`: false, `{"order":null}`: false, `{"order":[1043]}`: false,
	} {
		assert.Equal(t, want, differ(json.RawMessage(`{"order":1042}`), json.RawMessage(other), []string{"order"}), other)
	}
}

const settle = 10 * time.Second

// world is one irreversible call, a downstream that does not deduplicate, and workers that
// may do anything at any time, as a retry, an unpause or a reset would make them.
type world struct {
	*rapid.T
	store *store.Store
	agent *catalog.Agent
	now   time.Time
	// claimed holds the attempts whose workers have neither sent nor died, and unrecorded
	// what those that have sent still have to record.
	claimed    []int
	unrecorded map[int]Outcome
	// landing holds when each request that is on its way takes effect.
	landing []time.Time
	lookups []Lookup
}

func (w *world) effects() (n int) {
	for _, at := range w.landing {
		if !at.After(w.now) {
			n++
		}
	}
	return n
}

func (w *world) with(rule func(*Book, *store.Call)) {
	require.NoError(w, w.store.Update(context.Background(), "s", func(tx *store.Tx) error {
		b, err := Open(tx, wire.Session{}, w.agent, w.now)
		if err == nil {
			rule(b, b.Call("key"))
		}
		return err
	}))
}

func (w *world) send() {
	if len(w.claimed) == 0 {
		return
	}
	number := w.claimed[0]
	w.claimed = w.claimed[1:]
	failure := func(c tools.Certainty) Outcome {
		return Outcome{Err: &tools.Error{Certainty: c, Err: errors.New("no")}}
	}
	switch rapid.IntRange(0, 4).Draw(w.T, "fate") {
	case 0:
		w.landing, w.unrecorded[number] = append(w.landing, w.now), Outcome{}
	case 1:
		w.landing, w.unrecorded[number] = append(w.landing, w.now.Add(settle-time.Second)), failure(tools.Ambiguous)
	case 2:
		w.unrecorded[number] = failure(tools.Ambiguous)
	case 3:
		w.unrecorded[number] = failure(tools.Unsent)
	case 4:
		w.unrecorded[number] = failure(tools.Refused)
	}
}

func (w *world) look(b *Book, c *store.Call) {
	if b.Review(c, "") == nil {
		return
	}
	verdict := tools.VerdictNotApplied
	if w.effects() > 0 {
		verdict = tools.VerdictApplied
	}
	w.lookups = append(w.lookups, Lookup{Attempts: len(c.Attempts), StartedAt: w.now, Settle: settle, Verdict: verdict})
}

func TestNoOrderOfEventsRepeatsAnIrreversibleWriteOrMisreportsIt(t *testing.T) {
	agent := &catalog.Agent{}
	require.NoError(t, agent.SetTools([]tools.Tool{tools.New("pay", "", tools.Irreversible,
		func(context.Context, tools.Call, struct{}) (tools.Result[int], error) {
			panic("the ledger runs no tool")
		}).
		WithApproval(approval.Policy{When: approval.Never()}).WithReconciler(settle, nil)}))

	rapid.Check(t, func(t *rapid.T) {
		st, err := store.Open(context.Background(), store.Memory, nil)
		require.NoError(t, err)
		defer st.Close()
		require.NoError(t, st.Update(context.Background(), "s", func(tx *store.Tx) error {
			tx.PutSession(&store.Session{ID: "s"})
			tx.PutCall(&store.Call{Key: "key", Tool: "pay", Effect: tools.Irreversible, Arguments: json.RawMessage("{}"), Status: message.Pending})
			return nil
		}))
		w := &world{T: t, store: st, agent: agent, now: time.Unix(1e9, 0), unrecorded: map[int]Outcome{}}
		for range 80 {
			switch move := rapid.IntRange(0, 30).Draw(t, "move"); move / 5 {
			case 0:
				w.with(func(b *Book, c *store.Call) {
					if b.Claim(c, Preview{}, "worker") {
						w.claimed = append(w.claimed, len(c.Attempts))
					}
				})
			case 1:
				w.send()
			case 2:
				for number := range 9 {
					if outcome, ok := w.unrecorded[number]; ok {
						w.with(func(b *Book, c *store.Call) { b.Record(c, number, outcome) })
					}
				}
			case 3:
				w.with(w.look)
			case 4:
				if len(w.lookups) > 0 {
					w.with(func(b *Book, c *store.Call) { b.Reconcile(c, rapid.SampledFrom(w.lookups).Draw(t, "lookup")) })
				}
			case 5:
				w.now = w.now.Add(time.Duration(move-24) * 3 * time.Second)
			case 6:
				w.with(func(b *Book, c *store.Call) { b.stop(c, store.Cancelled, "cancelled") })
			}

			require.LessOrEqual(t, len(w.landing), 1)
			w.with(func(_ *Book, c *store.Call) {
				if c.Status.Settled() {
					require.Equal(t, c.Status == message.Done, len(w.landing) == 1, c.Status)
					require.Empty(t, w.claimed)
				}
			})
		}
	})
}
