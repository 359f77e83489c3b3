package ledger

import (
	"fmt"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// A store that is restored from a backup has forgotten what it once told the workflow.
// A session's events only grow, through a reset too, and the workflow keeps the count
// that it saw last. So a store with fewer is an older one.

const (
	// maxSeen keeps a forged count from overflowing the session's own.
	maxSeen = 1 << 50

	lostCall   = "The store is older than the session's history, and cannot say whether it ran."
	lostTurn   = "its end was lost when the store was restored from a backup"
	lostNotice = "A part of this conversation was lost when its records were restored from a backup. Writes may have been made in it: check before you make any."
)

// Behind reports whether the transaction's session lacks events that its workflow has seen.
func Behind(tx *store.Tx, seen int64) bool { return seen > tx.LastEvent() && seen < maxSeen }

// CatchUp puts the session's open work in doubt if the store is Behind. It must come
// before any other rule, each of which takes a write with no attempt for one that never ran.
func (b *Book) CatchUp(seen int64) {
	if Behind(b.Tx, seen) {
		b.restored(seen)
	}
}

func (b *Book) restored(seen int64) {
	b.Tx.Emit(store.Event{Seq: seen + 1, Time: b.now, Kind: store.EventRestored})
	for _, turn := range b.Tx.OpenTurns() {
		turn.Restored = true
		b.Tx.PutTurn(turn)
	}
	for _, c := range b.Tx.NotableCalls() {
		if c.Effect.Writes() && !c.Status.Settled() && !c.Stopped && c.Child == "" {
			b.lose(c, lostCall)
		}
	}
	b.Session.Restored = true
	b.Tx.PutSession(b.Session)
}

// lose leaves a write to its reconciler or a person, as one that may have run off the record.
func (b *Book) lose(c *store.Call, note string) {
	c.Attempts = append(c.Attempts, store.Attempt{Worker: "a worker that is not on record", StartedAt: b.now})
	c.Note = note
	b.stop(c, store.Cancelled, "")
}

// loseChild is for a sub-agent whose ledger may lack some of its writes.
func (b *Book) loseChild(c *store.Call, note string) {
	note = join(fmt.Sprintf("The store is older than the history of session %s, which may have made writes that it lacks.", c.Child), note)
	c.Child = ""
	b.lose(c, note)
}

// drop ends a turn that no workflow will take further. If the store was restored while the
// turn was open, it may have ended in any way.
func (b *Book) drop(turn *store.Turn, status wire.Status, reason string) {
	if turn.Restored {
		status, reason = wire.Failed, lostTurn
	}
	b.endTurn(turn, status, reason)
}
