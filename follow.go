package onceward

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/store"
)

// Event is one thing that happened in a session.
type Event = store.Event

// Cursor is a place from which to follow a session.
type Cursor struct {
	Session string `json:"session"`
	// Turn is the turn to wait for. Empty means all that are open.
	Turn string `json:"turn,omitempty"`
	// After is the Seq of the last event that has been seen.
	After int64 `json:"after"`
}

const (
	eventPage = 500
	// watchdog is how long a running session may be silent before Follow asks
	// Temporal whether its workflow is still there.
	watchdog = 2 * time.Second
	// settleTime is how long Follow gives a workflow to finish what it has in hand,
	// such as a decision sent during an outage, before it reports that it waits.
	settleTime = 10 * time.Second
	// handover is the same for a signal on its way between a session and its sub-agent,
	// during which Temporal shows both as idle.
	handover = time.Second
)

// Wait is Follow for all of a session's open turns, with no events.
func (c *Client) Wait(ctx context.Context, session string) (*Session, error) {
	return c.Follow(ctx, Cursor{Session: session}, nil)
}

// Follow returns when the cursor's turn has ended or needs a person. Until then
// it passes each of the session's events to onEvent, which may be nil, in order
// and once. To stop following leaves the turn running.
//
// The session that it returns lists every turn and call, but has the messages and
// outputs of that one turn only. Client.Session has them all.
func (c *Client) Follow(ctx context.Context, from Cursor, onEvent func(Event)) (*Session, error) {
	changed, stop := c.store.Watch(ctx, from.Session)
	defer stop()
	f := follower{Client: c, at: from, onEvent: onEvent}
	for silent := false; ; {
		summary, due, err := f.advance(ctx)
		if err != nil {
			return nil, err
		}
		pause, err := f.patience(ctx, summary, due, silent)
		if err != nil {
			return nil, err
		}
		if pause == 0 {
			// An event in between means that the verdict above is out of date.
			session, err := c.session(ctx, f.at, false)
			if err != nil || session.Cursor.After == f.at.After {
				return session, err
			}
			continue
		}
		if silent, err = f.await(ctx, changed, pause, summary.Status == Running && len(f.waiting) == 0); err != nil {
			return nil, err
		}
	}
}

type follower struct {
	*Client
	at      Cursor
	onEvent func(Event)
	// waiting names the sessions, this one or its sub-agents', that have an open interrupt.
	waiting []string
	paused  string
	// since is when the last event came, busy when a workflow was last seen at work, and
	// rechecked when it was last asked to compare itself with the store.
	since, busy, rechecked time.Time
}

// await waits for a change, and reports whether there was none within pause. While the turn
// is working and nothing waits for a person, only a turn's or an interrupt's event can end
// it, so until one comes await passes events on without looking at the session.
func (f *follower) await(ctx context.Context, changed <-chan struct{}, pause time.Duration, working bool) (silent bool, err error) {
	began, timer := time.Now(), time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-timer.C:
			return true, nil
		case <-changed:
		}
		if !working {
			return false, nil
		}
		events, err := store.Read(ctx, f.store, f.at.Session, func(tx *store.Tx) []*Event { return tx.Events(f.at.After, eventPage) })
		if err != nil {
			return false, err
		}
		f.deliver(events)
		if len(events) == eventPage || slices.ContainsFunc(events, func(e *Event) bool { return e.Kind == store.EventTurn || e.Kind == store.EventInterrupt }) {
			return false, nil
		}
		if len(events) > 0 {
			timer.Reset(pause)
		}
		if f.onEvent == nil {
			// Nobody is watching, so the end of a long turn may be seen a little late.
			time.Sleep(min(time.Since(began)/50, 100*time.Millisecond))
		}
	}
}

func (f *follower) deliver(events []*Event) {
	for _, event := range events {
		if f.at.After, f.since = event.Seq, time.Now(); f.onEvent != nil {
			f.onEvent(*event)
		}
	}
}

// advance delivers new events, and returns the state that they lead to and whether
// a worker still has something to do about what waits.
func (f *follower) advance(ctx context.Context) (summary Summary, due bool, err error) {
	for more := true; more && err == nil; {
		var events []*store.Event
		last := f.at.After
		err = f.view(ctx, f.at.Session, func(tx *store.Tx, s *store.Session) {
			if last = tx.LastEvent(); f.onEvent != nil {
				events = tx.Events(f.at.After, eventPage)
			}
			if more = len(events) == eventPage; more {
				last = events[eventPage-1].Seq
				return
			}
			summary = f.summarize(tx, s, f.at.Turn)
			pending := ledger.Inbox(tx, Filter{Session: s.ID})
			f.waiting = nil
			for _, i := range pending {
				if !slices.Contains(f.waiting, i.Session) {
					f.waiting = append(f.waiting, i.Session)
				}
			}
			due = s.Closing && !s.Closed && len(pending) == 0 ||
				slices.ContainsFunc(pending, func(i *Interrupt) bool { return i.ExpiresAt != nil && f.now().After(*i.ExpiresAt) })
		})
		if err != nil {
			break
		}
		f.deliver(events)
		if last != f.at.After || f.since.IsZero() {
			f.at.After, f.since = last, time.Now()
		}
	}
	if err == nil && f.at.Turn != "" && summary.Turn == "" {
		err = errorf(ErrNotFound, "session %q has no turn %q", f.at.Session, f.at.Turn)
	}
	return summary, due, err
}

// patience says how long to wait for more. Zero means that there is no more.
func (f *follower) patience(ctx context.Context, summary Summary, due, silent bool) (time.Duration, error) {
	if summary.Status == Running && !silent {
		return watchdog, nil
	}
	if summary.Status != Running && summary.Status != Waiting && !due {
		return 0, nil
	}
	glanceCtx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	var found activity
	var err error
	for _, session := range slices.Compact(append([]string{f.at.Session}, f.waiting...)) {
		if err == nil && !found.busy {
			found, err = f.inspect(glanceCtx, session)
		}
	}
	if found.busy || f.busy.Before(f.since) {
		f.busy = time.Now()
	}
	delegated := f.sandbox == nil && slices.ContainsFunc(f.waiting, func(session string) bool { return session != f.at.Session })
	switch {
	case errors.Is(err, ErrConflict):
		return 0, err
	case summary.Status == Running:
		if found.paused != f.paused && found.paused != "" {
			f.logger.Warn("The session is paused until a worker can take it.", "session", f.at.Session, "error", found.paused)
		}
		if f.paused = found.paused; err == nil && !found.busy && time.Since(f.rechecked) > time.Minute {
			f.rechecked = time.Now()
			_ = f.recheck(glanceCtx, f.at.Session) // It is tried again.
		}
		return watchdog, nil
	case (found.busy || due || delegated && time.Since(f.busy) < handover) && time.Since(f.since) < settleTime:
		return min(max(time.Since(f.since)/4, 5*time.Millisecond), 250*time.Millisecond), nil
	}
	return 0, nil
}
