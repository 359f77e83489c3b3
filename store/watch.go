package store

import (
	"context"
	"sync"
)

type topic struct{ tenant, session string }

// watchers wakes those who follow sessions. However many they are, one
// goroutine looks for what other processes wrote, and only while there are any.
type watchers struct {
	mu      sync.Mutex
	byTopic map[topic]map[chan struct{}]bool
	stop    context.CancelFunc
}

// Watch returns a channel that receives when the session may have new events. To
// miss none, read the session after Watch and after each receive. Call stop when
// done.
func (s *Store) Watch(ctx context.Context, session string) (changed <-chan struct{}, stop func()) {
	w, t, wake := &s.watchers, topic{Tenant(ctx), session}, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.byTopic) == 0 {
		var listenCtx context.Context
		listenCtx, w.stop = context.WithCancel(context.Background())
		w.byTopic = map[topic]map[chan struct{}]bool{}
		go s.listen(listenCtx, w)
	}
	if w.byTopic[t] == nil {
		w.byTopic[t] = map[chan struct{}]bool{}
	}
	w.byTopic[t][wake] = true

	return wake, sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byTopic[t], wake); len(w.byTopic[t]) == 0 {
			delete(w.byTopic, t)
		}
		if len(w.byTopic) == 0 {
			w.stop()
		}
	})
}

func (w *watchers) wake(topics ...topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range topics {
		signal(w.byTopic[t])
	}
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channels := range w.byTopic {
		signal(channels)
	}
}

func signal(channels map[chan struct{}]bool) {
	for wake := range channels {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}
