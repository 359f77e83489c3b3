package store

import (
	"context"
	"sync"
	"time"
)

// pollInterval is how soon a watcher learns of another process's events.
const pollInterval = 5 * time.Millisecond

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
		var pollCtx context.Context
		pollCtx, w.stop = context.WithCancel(context.Background())
		w.byTopic = map[topic]map[chan struct{}]bool{}
		go s.poll(pollCtx)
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

func (w *watchers) wake(t topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	signal(w.byTopic[t])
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

// poll follows the rowid of the events table. Whenever it does not know where it
// is (at first, after an error, after a deletion) it wakes everyone.
func (s *Store) poll(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for seen := int64(-1); ; {
		var last int64
		err := s.reader.QueryRow(`SELECT COALESCE(MAX(rowid), 0) FROM events`).Scan(&last)
		switch {
		case err != nil:
			last = -1
		case seen < 0 || last < seen || last > seen && s.wakeSince(seen) != nil:
			s.watchers.wakeAll()
		}
		seen = last
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (s *Store) wakeSince(rowid int64) error {
	rows, err := s.reader.Query(`SELECT tenant, session FROM events WHERE rowid > $1`, rowid)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var t topic
		if err := rows.Scan(&t.tenant, &t.session); err != nil {
			return err
		}
		s.watchers.wake(t)
	}
	return rows.Err()
}
