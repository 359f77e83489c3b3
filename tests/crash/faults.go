//go:build unix

package main

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// boundary is a point in the life of a write.
type boundary int

const (
	beforeClaim boundary = iota
	afterClaim
	afterSend
	afterCommit
	beforeRecord
	afterRecord
	boundaries
)

func (b boundary) String() string {
	return [...]string{"before the claim", "after the claim", "after the send", "after the commit", "before the record", "after the record"}[b]
}

const (
	kill  = "kill -9 of the worker"
	stall = "SIGSTOP of the worker"
	drop  = "dropped connection"
)

type fault struct {
	kind string
	at   boundary
	// pause is how long a stall lasts: often past the heartbeat timeout.
	pause time.Duration
}

// plan gives the nth session one or two faults. Its first covers the boundaries in
// turn, so that even a short run kills at each.
func plan(random *rand.Rand, n int) []fault {
	faults := []fault{{kind: kill, at: boundary(n) % boundaries}, {kind: kill, at: boundary(random.IntN(int(boundaries)))}}
	for i := range faults {
		switch roll := random.IntN(12); {
		case i == 0 && n < int(boundaries):
		case roll < 1:
			faults[i].kind, faults[i].pause = stall, pause(random)
		case roll < 5:
			faults[i].kind, faults[i].at = drop, afterSend+faults[i].at%2
		}
	}
	return faults[:1+random.IntN(2)]
}

func pause(random *rand.Rand) time.Duration { return time.Duration(3+random.IntN(8)) * time.Second }

// strike injects the fault, if any, that the request's session has planned for the
// boundary, and returns its kind.
func (h *harness) strike(at boundary, r *http.Request) string {
	h.mu.Lock()
	s := h.sessions[r.URL.Query().Get("order")]
	i := slices.IndexFunc(s.faults, func(f fault) bool { return f.at == at })
	if i < 0 {
		h.mu.Unlock()
		return ""
	}
	f := s.faults[i]
	s.faults = slices.Delete(s.faults, i, i+1)
	h.mu.Unlock()

	pid, _ := strconv.Atoi(r.URL.Query().Get("pid"))
	if f.kind == drop || f.kind == kill && h.signal(pid, syscall.SIGKILL) || f.kind == stall && h.freeze(pid, f.pause) {
		h.count(h.faults, f.kind+" "+at.String())
	}
	return f.kind
}

func (h *harness) freeze(pid int, pause time.Duration) bool {
	defer h.frozen.Go(func() {
		time.Sleep(pause)
		h.signal(pid, syscall.SIGCONT)
	})
	return h.signal(pid, syscall.SIGSTOP)
}

// intercept stands in front of the shop.
func (h *harness) intercept(w http.ResponseWriter, r *http.Request, shop http.Handler) {
	if r.URL.Path == "/boundary" {
		at, _ := strconv.Atoi(r.URL.Query().Get("at"))
		h.strike(boundary(at), r)
		return
	}
	if r.Method != http.MethodPost {
		shop.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || h.strike(afterSend, r) == drop {
		panic(http.ErrAbortHandler)
	}
	h.mu.Lock()
	s := h.sessions[r.URL.Query().Get("order")]
	h.mu.Unlock()
	if !s.approved.Load() {
		h.count(h.violations, "effects without their approval")
	}
	answer := httptest.NewRecorder()
	r.Body = io.NopCloser(bytes.NewReader(body))
	shop.ServeHTTP(answer, r)
	if h.strike(afterCommit, r) == drop {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// strikeAtRandom injects faults at seeded times, until ctx ends.
func (h *harness) strikeAtRandom(ctx context.Context, random *rand.Rand) {
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(random.IntN(3000)) * time.Millisecond):
		}
		worker, roll, pause := h.pick(false, random.IntN(100)), random.IntN(10), pause(random)
		switch {
		case n%10 == 2:
			h.countIf(h.signal(h.pick(true, 0), syscall.SIGKILL), "kill -9 of the server")
		case n%10 == 4 && h.postgres != nil:
			h.countIf(h.postgres.Crash() == nil, "crash and restart of PostgreSQL")
		case n%10 == 3 && h.postgres != nil:
			for _, pid := range []int{h.pick(false, 0), h.pick(false, 1), h.pick(false, 2)} {
				h.signal(pid, syscall.SIGTERM)
				time.Sleep(500 * time.Millisecond)
			}
			h.countIf(true, "rolling restart of the workers")
		case roll < 1:
			h.countIf(h.freeze(worker, pause), stall)
		case roll < 3:
			h.countIf(h.signal(worker, syscall.SIGTERM), "SIGTERM of the worker")
		default:
			h.countIf(h.signal(worker, syscall.SIGKILL), kill)
		}
	}
}

func (h *harness) countIf(struck bool, kind string) {
	if struck {
		h.count(h.faults, kind+" at a random time")
	}
}
