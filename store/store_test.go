package store

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/internal/seal"
	"github.com/onceward/onceward/message"
)

// TestConformance holds both databases to the same behaviour.
func TestConformance(t *testing.T) {
	for name, locate := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return filepath.Join(t.TempDir(), "a store?.db") },
		"postgres": func(t *testing.T) string { return pgtest.New(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			s := suite{locate(t)}
			// They run in this order, on one database.
			t.Run("processes that start together migrate once", s.migrateTogether)
			t.Run("updates of a session never overlap", s.isolation)
			t.Run("a failed update leaves nothing and harms no other", s.atomicity)
			t.Run("tenants reach only their own rows", s.tenants)
			t.Run("an append is idempotent", s.transcript)
			t.Run("any text is safe to look up", s.junk)
			t.Run("another process's events wake a watcher", s.watch)
			t.Run("keys rotate", s.rotation)
			t.Run("a newer format is refused", s.newer)
		})
	}
}

type suite struct{ location string }

func (s suite) open(t *testing.T, keys *seal.Keys) *Store {
	st, err := Open(t.Context(), s.location, keys)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, st.Close()) })
	return st
}

func update(ctx context.Context, t *testing.T, st *Store, session string, fn func(*Tx)) {
	assert.NoError(t, st.Update(ctx, session, func(tx *Tx) error {
		fn(tx)
		return nil
	}))
}

func read[T any](ctx context.Context, t *testing.T, st *Store, session string, fn func(*Tx) T) T {
	value, err := Read(ctx, st, session, fn)
	require.NoError(t, err)
	return value
}

func (s suite) migrateTogether(t *testing.T) {
	var starting sync.WaitGroup
	for range 6 {
		starting.Go(func() { s.open(t, nil) })
	}
	starting.Wait()
}

func (s suite) isolation(t *testing.T) {
	stores := []*Store{s.open(t, nil), s.open(t, nil)}
	update(t.Context(), t, stores[0], "count", func(tx *Tx) { tx.PutSession(&Session{ID: "count"}) })
	var racing sync.WaitGroup
	for i := range 100 {
		racing.Go(func() {
			// Half come by way of a sub-agent's session.
			update(t.Context(), t, stores[i%2], []string{"count", ChildID("count", "sub")}[i/2%2], func(tx *Tx) {
				tx.In("count", func() {
					session := tx.Session()
					session.Turns++
					tx.PutSession(session)
					tx.Emit(Event{})
				})
			})
		})
	}
	racing.Wait()
	assert.Equal(t, 100, read(t.Context(), t, stores[1], "count", (*Tx).Session).Turns)
	assert.EqualValues(t, 100, read(t.Context(), t, stores[1], "count", (*Tx).LastEvent))
}

func (s suite) atomicity(t *testing.T) {
	st := s.open(t, nil)
	var racing sync.WaitGroup
	for i := range 90 {
		racing.Go(func() {
			defer func() { assert.Equal(t, i%3 == 2, recover() != nil) }()
			err := st.Update(t.Context(), "atomic", func(tx *Tx) error {
				if tx.PutCall(&Call{Key: fmt.Sprint(i)}); i%3 == 2 {
					panic("a rule broke")
				}
				return []error{nil, assert.AnError}[i%3]
			})
			assert.Equal(t, i%3 == 1, errors.Is(err, assert.AnError))
		})
	}
	racing.Wait()
	assert.Len(t, read(t.Context(), t, s.open(t, nil), "atomic", (*Tx).Calls), 30)
}

func (s suite) tenants(t *testing.T) {
	st, session := s.open(t, nil), &Session{ID: "s", Family: "f"}
	a, b := WithTenant(t.Context(), "a"), WithTenant(t.Context(), "b")
	var blob string
	update(a, t, st, "s", func(tx *Tx) {
		blob = tx.PutBlob(session, message.New(message.User, "secret"))
		tx.Append(session, blob)
		tx.PutSession(session)
		tx.PutTurn(&Turn{ID: "t"})
		tx.PutCall(&Call{Key: "c"})
		tx.PutInterrupt(&Interrupt{ID: "i", CreatedAt: time.Now()})
		tx.PutReceipt(&Receipt{ID: "r"})
		tx.PutDelivery(&Delivery{ID: "d", Agent: "x"})
		tx.Emit(Event{})
	})
	everything := func(tx *Tx) []any {
		return []any{
			tx.Session(), tx.Sessions("", Page{}), tx.Family(session), tx.Turn("t"), tx.Turns(), tx.Call("c"), tx.Calls(), tx.NotableCalls(),
			tx.Interrupt("i"), tx.Inbox(Filter{}), tx.Inbox(Filter{Session: "s"}), tx.Receipt("r"), tx.Events(0, 9),
			tx.Entry(session, session.Head), Blob[message.Message](tx, session, blob), tx.DueDeliveries("x", time.Now(), 9),
		}
	}
	update(b, t, st, "s", func(tx *Tx) { tx.DeleteSession(session) })
	others := read(b, t, st, "s", everything)
	for i, own := range read(a, t, st, "s", everything) {
		assert.NotEmpty(t, own, i)
		assert.Empty(t, others[i], i)
	}
}

func (s suite) transcript(t *testing.T) {
	st := s.open(t, nil)
	write := func(texts ...string) *Session {
		session := &Session{ID: "chain", Family: "chain"}
		update(t.Context(), t, st, "chain", func(tx *Tx) {
			for _, text := range texts {
				tx.Append(session, tx.PutBlob(session, message.New(message.User, text)))
			}
		})
		return session
	}
	first, branch := write("a", "b"), write("a", "c")
	assert.Equal(t, first.Head, write("a", "b").Head)
	assert.Equal(t, "ca", read(t.Context(), t, st, "chain", func(tx *Tx) (texts string) {
		for entry := range tx.Walk(branch, branch.Head) {
			texts += entry.Message.Text()
		}
		return texts
	}))
}

func (s suite) junk(t *testing.T) {
	st := s.open(t, nil)
	for _, id := range []string{"\x00", "\xff", "'; DROP TABLE calls; --", strings.Repeat("x", 100_000)} {
		update(t.Context(), t, st, id, func(tx *Tx) { assert.Nil(t, tx.Interrupt(id)) })
	}
}

func (s suite) watch(t *testing.T) {
	listener, writer := s.open(t, nil), s.open(t, nil)
	changed, stop := listener.Watch(t.Context(), "watched")
	defer stop()
	<-changed // It has begun to listen.
	for range 3 {
		update(t.Context(), t, writer, "watched", func(tx *Tx) { tx.Emit(Event{}) })
		select {
		case <-changed:
		case <-time.After(time.Minute):
			require.FailNow(t, "the watcher slept")
		}
	}
}

func keysOf(t *testing.T, fills ...string) *seal.Keys {
	for i, fill := range fills {
		fills[i] = base64.StdEncoding.EncodeToString([]byte(strings.Repeat(fill, 32)))
	}
	keys, err := seal.Parse(strings.Join(fills, ","))
	require.NoError(t, err)
	return keys
}

func (s suite) rotation(t *testing.T) {
	update(t.Context(), t, s.open(t, keysOf(t, "1")), "sealed", func(tx *Tx) { tx.PutCall(&Call{Key: "k", Note: "canary"}) })
	for _, lacking := range []*seal.Keys{nil, keysOf(t, "2")} {
		_, err := Open(t.Context(), s.location, lacking)
		assert.ErrorContains(t, err, "not in ONCEWARD_ENCRYPTION_KEYS")
	}
	both := s.open(t, keysOf(t, "2", "1"))
	rewritten, err := both.Reseal(t.Context())
	require.NoError(t, err)
	assert.Greater(t, rewritten, 130)
	rewritten, err = both.Reseal(t.Context())
	require.NoError(t, err)
	assert.Zero(t, rewritten)

	only := s.open(t, keysOf(t, "2"))
	assert.Equal(t, "canary", read(t.Context(), t, only, "sealed", (*Tx).Calls)[0].Note)
	assert.Len(t, read(t.Context(), t, only, "count", func(tx *Tx) []*Event { return tx.Events(0, 999) }), 100)
	if file, err := os.ReadFile(s.location); err == nil {
		assert.False(t, strings.Contains(string(file), "canary") || strings.Contains(string(file), "secret"))
	}
}

func (s suite) newer(t *testing.T) {
	st := s.open(t, keysOf(t, "2"))
	require.NoError(t, st.update(t.Context(), func(q querier) error { return st.setVersion(t.Context(), q, 999) }))
	_, err := Open(t.Context(), s.location, nil)
	assert.ErrorContains(t, err, "upgrade Onceward")
}
