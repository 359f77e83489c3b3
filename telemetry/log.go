package telemetry

import (
	"errors"
	"log/slog"

	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
)

// WithholdContent is a value for slog.HandlerOptions.ReplaceAttr. It reduces the error of
// a model or a tool to its kind, because a downstream may quote what it was sent. The
// session keeps the whole text.
func WithholdContent(_ []string, attr slog.Attr) slog.Attr {
	err, _ := attr.Value.Any().(error)
	if failure, ok := errors.AsType[*models.Error](err); ok {
		return slog.String(attr.Key, string(failure.Failure)+" model error")
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() != wire.Unavailable {
		return slog.String(attr.Key, failure.Type())
	}
	return attr
}
