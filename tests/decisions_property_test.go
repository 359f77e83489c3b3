package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
)

var seeds = flag.Int("seeds", 24, "how many seeds the property test tries")

// TestAnyOrderOfDecisions throws decisions of every kind at a call that needs two
// people from finance, as raw signals. Its oracle knows nothing of the ledger: it
// only remembers which honest approvals the test itself has sent.
func TestAnyOrderOfDecisions(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := start(t, refund(1042, 5000), say("ok"))
			g := &game{Rig: r, random: rand.New(rand.NewPCG(seed, 1)), approved: map[int64][]int{}, cents: map[string]int64{}}
			for _, name := range []string{"alice", "bob", "carol", "requester"} {
				g.people = append(g.people, r.Person(name, "finance"))
			}
			g.people = append(g.people, r.Person("outsider"))
			r.Start(gated(r, approval.Policy{Approvers: finance, Quorum: 2, ExcludeRequester: true}))
			open := func(session string) *onceward.Session {
				return r.Follow(g.people[3].Send(r.Ctx, onceward.Message{Agent: r.Agent.Name, Session: session, Text: "go"}))
			}
			g.elsewhere = open("other").Pending[0].ID
			open(r.Session)

			for range 14 {
				g.move()
				g.check()
			}
			g.finish()
		})
	}
}

type game struct {
	*rig.Rig
	random *rand.Rand
	// The first three people may approve.
	people    []*onceward.Client
	elsewhere string
	// asks lists every interrupt seen, and cents the amount that each showed.
	asks  []string
	cents map[string]int64
	sent  []approval.Decision
	// approved lists who has honestly approved each amount.
	approved map[int64][]int
	denied   bool
}

func (g *game) look() *onceward.Session {
	s := g.Show()
	for _, i := range s.Pending {
		if !slices.Contains(g.asks, i.ID) {
			var cents int64
			_, err := fmt.Sscanf(string(i.Arguments), `{"order":1042,"cents":%d}`, &cents)
			require.NoError(g.T, err)
			g.asks, g.cents[i.ID] = append(g.asks, i.ID), cents
		}
	}
	return s
}

func (g *game) move() {
	g.look()
	if g.random.IntN(6) == 0 {
		g.Stop()
		defer g.Start()
	}
	var racing sync.WaitGroup
	for range 1 + g.random.IntN(3) {
		d := g.decision()
		g.sent = append(g.sent, d)
		racing.Go(func() { g.Signal(wire.SignalDecision, d) })
	}
	racing.Wait()
}

func (g *game) decision() approval.Decision {
	// Mostly the newest interrupt, and sometimes one that it is too late for.
	id := g.asks[max(g.random.IntN(len(g.asks)), (len(g.asks)-1)*g.random.IntN(2))]
	who := g.random.IntN(len(g.people))
	honest := func(cents int64, d approval.Decision) approval.Decision {
		if who < 3 && !slices.Contains(g.approved[cents], who) {
			g.approved[cents] = append(g.approved[cents], who)
		}
		return sign(g.Rig, g.people[who], d)
	}
	switch n := g.random.IntN(40); {
	case n < 6:
		return honest(g.cents[id], approval.Approve(id))
	case n < 10:
		cents := 1000 * (1 + g.random.Int64N(3))
		return honest(cents, approval.Edit(id, raw(fmt.Sprintf(`{"order":1042,"cents":%d}`, cents))))
	case n < 11:
		g.denied = true
		return sign(g.Rig, g.people[who], approval.Deny(id, ""))
	case n < 18 && len(g.sent) > 0:
		return g.sent[g.random.IntN(len(g.sent))]
	case n < 24:
		return approval.Approve(id)
	case n < 29:
		return sign(g.Rig, g.people[who], approval.Approve(g.elsewhere))
	case n < 35:
		d := sign(g.Rig, g.people[who], approval.Approve(g.elsewhere))
		d.Interrupt = id
		return d
	}
	d := sign(g.Rig, g.people[who], approval.Deny(id, ""))
	d.Action = approval.ActionApprove
	return d
}

func (g *game) check() {
	refunds := refunded(g.Rig)
	require.LessOrEqual(g.T, len(refunds), 1)
	for _, cents := range refunds {
		require.GreaterOrEqual(g.T, len(g.approved[cents]), 2, "%d cents ran with no quorum for it", cents)
	}
}

// finish shows that none of it has kept an honest quorum from working.
func (g *game) finish() {
	for _, d := range g.sent {
		receiptOf(g.Rig, d)
	}
	g.Wait()
	for who := 0; who < 2 && len(g.look().Pending) > 0; who++ {
		id := g.asks[len(g.asks)-1]
		g.approved[g.cents[id]] = append(g.approved[g.cents[id]], who)
		require.True(g.T, g.DecideAs(g.people[who], approval.Approve(id)).Accepted)
	}
	s := g.Wait()
	g.check()
	require.Equal(g.T, onceward.Done, s.Status)
	assert.Equal(g.T, s.Calls[0].Status == done, len(refunded(g.Rig)) == 1)
	assert.True(g.T, s.Calls[0].Status == done || g.denied)
}
