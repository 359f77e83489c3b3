package main

import (
	"fmt"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/store"
)

// streamer shows the model's messages: in a terminal as they come, and elsewhere whole,
// leaving the answer to standard output.
type streamer struct {
	*app
	held strings.Builder
	// open is the prefix of the line that the cursor is on, if it is on one of ours.
	open string
}

// show reports whether the event was a part of a message.
func (s *streamer) show(e onceward.Event) bool {
	switch e.Kind {
	case store.EventText:
		s.held.WriteString(e.Text)
		s.live("  │ ", e.Text)
	case store.EventReasoning:
		s.live("  ┆ ", e.Text)
	case store.EventMessage, store.EventRetract:
		s.endLine()
		s.answerShown = s.interactive() && e.Status == "answer"
		if e.Kind == store.EventRetract && s.interactive() {
			s.say("  ! that was cut off, and does not count")
		} else if e.Kind == store.EventMessage && e.Status == "" && !s.interactive() && s.held.Len() > 0 {
			s.say("%s", indent("  │ ", s.held.String()))
		}
		s.held.Reset()
	default:
		s.endLine()
		return false
	}
	return true
}

func (s *streamer) live(prefix, piece string) {
	if !s.interactive() {
		return
	}
	if s.open != prefix {
		s.endLine()
		fmt.Fprint(s.log, prefix)
	}
	s.open = prefix
	fmt.Fprint(s.log, strings.ReplaceAll(block(piece), "\n", "\n"+prefix))
}

func (s *streamer) endLine() {
	if s.open != "" {
		s.open = ""
		fmt.Fprintln(s.log)
	}
}
