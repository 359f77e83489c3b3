// Package compact decides what a model sees of a transcript that is too large for
// it: long results are cut, and older messages are replaced by a summary. The
// transcript itself stays whole. Nothing here does I/O.
package compact

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

const (
	// bytesPerToken is a low estimate, so that a window errs on the side of fitting.
	bytesPerToken = 3
	// maxWindow bounds the window of a model whose context size is not configured.
	maxWindow = 4 << 20
	// mediaSize is what an image or a file counts for, at the least.
	mediaSize = 4 << 10
)

// Sizes holds the limits, in bytes, that follow from a context size.
type Sizes struct{ Window, Result int }

// Limits returns the sizes for a context of so many tokens, or with zero an unknown one.
func Limits(contextTokens int) Sizes {
	window := cmp.Or(contextTokens*bytesPerToken, maxWindow)
	return Sizes{Window: window, Result: min(max(window/4, 1<<10), 100<<10)}
}

// Window is what a model sees of a session.
type Window struct {
	Messages []message.Message
	// Size estimates the messages' size in bytes.
	Size int
	// Cut is set if the model has been told that there is more to read.
	Cut bool

	// refs holds each message's blob. If there is a summary, it is the first message.
	refs    []string
	summary *ledger
}

// Load builds a window from entries, which run from the head backwards. It stops at
// the entry known, if it comes to that, and goes on from that entry's window.
func Load(entries iter.Seq[*store.Entry], known string, window Window, limits Sizes) Window {
	var fresh []*store.Entry
	var w Window
	need := -1 // Once a summary is found: how many more messages it keeps.
	for entry := range entries {
		if need < 0 && entry.ID == known {
			w = window
			w.Messages, w.refs = slices.Clip(w.Messages), slices.Clip(w.refs)
			break
		}
		switch {
		case entry.Message.Role != message.Summary:
			if need > 0 {
				// Reasoning is bound to the conversation before it, which has changed.
				entry.Message.Parts = slices.DeleteFunc(entry.Message.Parts, func(p message.Part) bool { return p.Kind == message.KindReasoning })
				need--
			}
			fresh = append(fresh, entry)
		case need < 0:
			w.summary = ledgerOf(entry.Message)
			w.add(w.summary.present(entry.Message, entry.Content), entry.Content)
			w.Cut, need = true, w.summary.Keep
		}
		if need == 0 {
			break
		}
	}
	for _, entry := range slices.Backward(fresh) {
		m, cut := shorten(entry.Message, entry.Content, limits)
		w.Cut = w.Cut || cut
		w.add(m, entry.Content)
	}
	return w
}

func (w *Window) add(m message.Message, ref string) {
	w.Messages, w.refs, w.Size = append(w.Messages, m), append(w.refs, ref), w.Size+size(m.Parts)
}

func size(parts []message.Part) (n int) {
	for _, part := range parts {
		n += 16 + len(part.Text)
		switch {
		case part.Media != nil:
			n += max(mediaSize, len(part.Media.Data)/16)
		case part.Call != nil:
			n += len(part.Call.Tool) + len(part.Call.Arguments)
		case part.Result != nil:
			n += len(part.Result.Output) + len(part.Result.Note) + size(part.Result.Parts)
		}
	}
	return n
}

// shorten cuts a long result, or a message that would fill half of the window.
func shorten(m message.Message, ref string, limits Sizes) (_ message.Message, cut bool) {
	parts, limit, result := m.Parts, limits.Window/2, m.Result()
	if result != nil {
		parts, limit = result.Parts, limits.Result
	}
	if m.Role == message.Assistant || size(m.Parts) <= limit || len(whole(m)) <= limit {
		return m, false
	}
	media := slices.DeleteFunc(slices.Clone(parts), func(p message.Part) bool { return p.Media == nil })
	parts = append([]message.Part{message.Text(excerpt(whole(m), ref, 0, limit))}, media...)
	if result != nil {
		short := *result
		short.Output, short.Parts = nil, parts
		return short.Message(), true
	}
	return message.Message{Role: m.Role, Parts: parts}, true
}

// whole is all that there is to read of a message.
func whole(m message.Message) string {
	switch {
	case m.Result() != nil:
		return m.Result().Text()
	case m.Role == message.Summary:
		return ledgerOf(m).Log
	}
	return m.Text()
}

func excerpt(all, ref string, offset, limit int) string {
	shown := text.Head(all[offset:], limit)
	if end := offset + len(shown); end < len(all) {
		return fmt.Sprintf("%s\n[Cut at byte %d of %d. %s]", shown, end, len(all), readOn(ref, end))
	}
	return shown
}

func readOn(ref string, offset int) string {
	return fmt.Sprintf(`To read on, call %s with {"ref":%q,"offset":%d}.`, catalog.ReadMore, ref, offset)
}

// Page returns the text of the message in the blob ref, from a byte offset on.
func Page(m message.Message, ref string, offset int, limits Sizes) (string, error) {
	all := whole(m)
	if offset < 0 || offset >= len(all) {
		return "", fmt.Errorf("the text has %d bytes", len(all))
	}
	for offset > 0 && !utf8.RuneStart(all[offset]) {
		offset--
	}
	// The page must itself be short enough not to be cut.
	return excerpt(all, ref, offset, limits.Result-256), nil
}

func ledgerOf(summary message.Message) *ledger {
	l := new(ledger)
	_ = json.Unmarshal(summary.Parts[0].Opaque, l) // Summary wrote it.
	return l
}
