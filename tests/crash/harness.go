//go:build unix

package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/internal/shop"
)

// stuckAfter is how long a session may take, with faults striking all the while.
const stuckAfter = 5 * time.Minute

type harness struct {
	options
	fleet
	result
	shop     *shop.Shop
	client   *onceward.Client
	postgres *pgtest.Server

	mu       sync.Mutex
	sessions map[string]*session
	// frozen counts the stalls that have not ended.
	frozen sync.WaitGroup
}

// session refunds one order. Its ID is the order's number.
type session struct {
	order, agent string
	deny, sent   bool
	faults       []fault
	// approved is set just before the approval is sent.
	approved atomic.Bool
}

// result counts what was done and what came of it.
type result struct {
	faults, outcomes, violations map[string]int
	took                         time.Duration
}

func (r result) injected() (n int) {
	for _, count := range r.faults {
		n += count
	}
	return n
}

func (r result) String() string {
	var out strings.Builder
	for _, section := range []struct {
		title  string
		counts map[string]int
	}{{fmt.Sprintf("%d faults in %s", r.injected(), r.took.Round(time.Second)), r.faults}, {"Outcomes", r.outcomes}, {"Violations", r.violations}} {
		fmt.Fprintln(&out, section.title)
		for _, name := range slices.Sorted(maps.Keys(section.counts)) {
			fmt.Fprintf(&out, "%7d  %s\n", section.counts[name], name)
		}
	}
	if len(r.violations) == 0 {
		out.WriteString("   none\n")
	}
	return out.String()
}

func (h *harness) count(counts map[string]int, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts[name]++
}

func run(ctx context.Context, o options) (result, error) {
	h := &harness{
		options: o, fleet: fleet{alive: map[int]child{}}, shop: shop.New(), sessions: map[string]*session{},
		result: result{faults: map[string]int{}, outcomes: map[string]int{}, violations: map[string]int{}},
	}
	if err := cli.Unset("ONCEWARD_STORE", "ONCEWARD_KEY"); err != nil {
		return h.result, err
	}
	home, err := os.MkdirTemp("", "onceward-crash-")
	if err != nil {
		return h.result, err
	}
	defer os.RemoveAll(home)
	r := role{Home: home}
	if o.external {
		if h.postgres, err = pgtest.Start(); err != nil {
			return h.result, err
		}
		defer h.postgres.Stop()
		r.Store = h.postgres.URL
	}
	h.shop.Intercept(h.intercept)
	downstream := httptest.NewServer(h.shop)
	defer downstream.Close()
	defer h.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	r.Shop = downstream.URL
	if err := h.start(ctx, r); err != nil {
		return h.result, err
	}
	defer h.client.Close()
	began := time.Now()
	h.play(ctx)
	h.took = time.Since(began)
	h.audit(ctx)
	return h.result, ctx.Err()
}

func (h *harness) start(ctx context.Context, r role) (err error) {
	// A port of the harness's own keeps a restarted server off the usual one, which
	// another might take meanwhile.
	probe := httptest.NewServer(nil)
	r.Temporal = probe.Listener.Addr().String()
	probe.Close()
	r.Name = "server"
	h.supervise(ctx, r)
	if h.client, err = r.connect(ctx); err != nil {
		return err
	}
	startCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := persist(startCtx, func() error { return h.client.CheckTemporal(startCtx) }); err != nil {
		return err
	}
	signer, err := h.client.NewKey(ctx, approval.Person{Name: approver})
	h.client = h.client.As(signer)
	if r.Name = "worker"; h.plain {
		r.Name = "plain"
	}
	for range h.workers {
		h.supervise(ctx, r)
	}
	return err
}

// play starts sessions until enough faults have struck, and sees them all out.
func (h *harness) play(ctx context.Context) {
	strikeCtx, ceaseFire := context.WithCancel(ctx)
	defer ceaseFire()
	var playing sync.WaitGroup
	playing.Go(func() { h.strikeAtRandom(strikeCtx, rand.New(rand.NewPCG(h.seed, 0))) }) //nolint:gosec // It is meant to repeat.
	for range h.atOnce {
		playing.Go(func() {
			for s := h.next(); s != nil && ctx.Err() == nil; s = h.next() {
				drive := h.drive
				if h.plain {
					drive = h.drivePlain
				}
				sessionCtx, cancel := context.WithTimeout(ctx, stuckAfter)
				if err := drive(sessionCtx, s); err != nil {
					h.count(h.violations, "stuck sessions")
					fmt.Fprintf(os.Stderr, "session %s: %v\n", s.order, err)
				}
				cancel()
			}
			ceaseFire()
		})
	}
	playing.Wait()
}

func (h *harness) next() *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.injected() >= h.enough {
		return nil
	}
	n := len(h.sessions)
	random := rand.New(rand.NewPCG(h.seed, uint64(n)+1)) //nolint:gosec // It is meant to repeat.
	s := &session{order: strconv.Itoa(1000 + n), agent: agents[random.IntN(4)/3], deny: n%11 == 10, faults: plan(random, n)}
	h.sessions[s.order] = s
	return s
}

// persist tries fn until it succeeds: the server may be down.
func persist(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (h *harness) refunds(order string) (n int) {
	for _, refund := range h.shop.Refunds() {
		if strconv.FormatInt(refund.Order, 10) == order {
			n++
		}
	}
	return n
}
