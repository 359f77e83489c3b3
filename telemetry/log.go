package telemetry

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"

	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
)

// WithholdContent is a value for slog.HandlerOptions.ReplaceAttr. It reduces the error of
// a model or a tool, or the value that it panicked with, to its kind, because either may
// quote what was sent. The session keeps the whole text.
func WithholdContent(_ []string, attr slog.Attr) slog.Attr {
	err, _ := attr.Value.Any().(error)
	if _, byGo := errors.AsType[runtime.Error](err); attr.Key == "panic" && !byGo {
		return slog.String(attr.Key, fmt.Sprintf("a %T", attr.Value.Any()))
	}
	if failure, ok := errors.AsType[*models.Error](err); ok {
		return slog.String(attr.Key, string(failure.Failure)+" model error")
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() != wire.Unavailable {
		return slog.String(attr.Key, failure.Type())
	}
	return attr
}
