package telemetry_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/telemetry"
)

func TestOnlyGosOwnPanicsAreLoggedWhole(t *testing.T) {
	logged := func(fn func()) string {
		var out strings.Builder
		func() {
			defer func() {
				slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: telemetry.WithholdContent})).Error("", "panic", recover())
			}()
			fn()
		}()
		return out.String()
	}
	assert.Contains(t, logged(func() { panic("card 4242") }), `panic="a string"`)
	assert.Contains(t, logged(func() { panic(errors.New("card 4242")) }), `panic="a *errors.errorString"`)
	assert.Contains(t, logged(func() { _ = strings.Fields("")[1] }), "index out of range")
}
