package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/onceward/onceward/internal/text"
)

// terseHandler shows Onceward's own warnings as sentences. Those of the Temporal
// SDK are about what it is retrying, and the session's events say what matters.
type terseHandler struct{ w io.Writer }

func (terseHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h terseHandler) Handle(_ context.Context, record slog.Record) error {
	line, own := record.Message, false
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key == "error" || attr.Key == "panic" {
			line, own = fmt.Sprintf("%s: %s", strings.TrimSuffix(line, "."), attr.Value), true
		}
		return true
	})
	if own {
		fmt.Fprintln(h.w, "warning:", text.Line(line))
	}
	return nil
}

func (h terseHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h terseHandler) WithGroup(string) slog.Handler      { return h }
