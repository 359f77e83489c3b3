package ledger

import (
	"strings"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/store"
)

// Stream sends clients the next pieces of the step's reply. Call Resume first, so
// that an attempt that has been replaced sends nothing. The caller saves the session.
func (b *Book) Stream(step Step, deltas []models.Delta) {
	for _, delta := range deltas {
		kind := store.EventText
		if delta.Kind == message.KindReasoning {
			kind = store.EventReasoning
		}
		if delta.Reset {
			b.retract(step.Request.ID)
		} else if delta.Text != "" {
			b.Session.Streamed += len(delta.Text)
			b.Tx.Emit(store.Event{Time: b.now, Kind: kind, Turn: step.Request.ID, Attempt: step.attempt(), Text: delta.Text})
		}
	}
}

// retract takes back what has streamed of a reply that will not be finished.
func (b *Book) retract(turn string) {
	if b.Session.Streamed > 0 {
		b.Session.Streamed = 0
		b.Tx.Emit(store.Event{Time: b.now, Kind: store.EventRetract, Turn: turn})
	}
}

// finishStream makes what clients have been sent equal the message's text, whether
// the model streamed all of it, none of it, or something that middleware changed.
func (b *Book) finishStream(step Step, streamed, said string, answer bool) {
	rest, agrees := strings.CutPrefix(said, streamed)
	if !agrees {
		b.retract(step.Request.ID)
	}
	b.Stream(step, []models.Delta{{Text: rest}})
	if b.Session.Streamed > 0 {
		e := store.Event{Time: b.now, Kind: store.EventMessage, Turn: step.Request.ID, Attempt: step.attempt()}
		if answer {
			e.Status = "answer"
		}
		b.Session.Streamed = 0
		b.Tx.Emit(e)
	}
}

// Report sends clients a running tool's progress.
func (b *Book) Report(c *store.Call, progress string) {
	if !c.Status.Settled() {
		b.emit(c, store.Event{Kind: store.EventProgress, Text: text.Cut(progress, wire.MaxExcerpt)})
	}
}

// Compact appends a summary, within a step that Resume has returned the turn of.
func (b *Book) Compact(turn *store.Turn, summary message.Message, usage models.Usage) {
	b.retract(turn.ID)
	b.Tx.Append(b.Session, b.Tx.PutBlob(b.Session, summary))
	turn.Spent.Usage = turn.Spent.Usage.Plus(usage)
	b.Tx.PutTurn(turn)
	b.Tx.PutSession(b.Session)
	b.Tx.Emit(store.Event{Time: b.now, Kind: store.EventCompaction, Turn: turn.ID})
}
