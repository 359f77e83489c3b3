package activities

import (
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
)

// linger is how long a streamed piece waits for others to share its write.
const linger = 4 * time.Millisecond

// batcher passes items on in order and in batches, without making their source wait.
type batcher[T any] struct {
	flush func([]T)

	mu       sync.Mutex
	queue    []T
	timer    *time.Timer
	closed   bool
	flushing sync.Mutex
}

func newBatcher[T any](flush func([]T)) *batcher[T] { return &batcher[T]{flush: flush} }

func (b *batcher[T]) add(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	if b.queue = append(b.queue, item); len(b.queue) == 1 {
		b.timer = time.AfterFunc(linger, func() {
			b.flushing.Lock()
			defer b.flushing.Unlock()
			if batch := b.take(false); len(batch) > 0 {
				b.flush(batch)
			}
		})
	}
}

func (b *batcher[T]) take(last bool) (batch []T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = b.closed || last; last && b.timer != nil {
		b.timer.Stop()
	}
	batch, b.queue = b.queue, nil
	return batch
}

// close waits for a flush that is under way, and returns what was not flushed.
func (b *batcher[T]) close() []T {
	b.flushing.Lock()
	defer b.flushing.Unlock()
	return b.take(true)
}

// track keeps the text that clients hold after the deltas.
func track(streamed *strings.Builder, deltas []models.Delta) {
	for _, delta := range deltas {
		if delta.Reset {
			streamed.Reset()
		} else if delta.Kind != message.KindReasoning {
			streamed.WriteString(delta.Text)
		}
	}
}

// coalesce joins neighbouring deltas of one kind.
func coalesce(deltas []models.Delta) (joined []models.Delta) {
	for len(deltas) > 0 {
		first, n := deltas[0], 1
		var text strings.Builder
		for text.WriteString(first.Text); n < len(deltas) && !first.Reset && !deltas[n].Reset && deltas[n].Kind == first.Kind; n++ {
			text.WriteString(deltas[n].Text)
		}
		first.Text = text.String()
		joined, deltas = append(joined, first), deltas[n:]
	}
	return joined
}
