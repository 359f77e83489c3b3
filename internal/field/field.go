// Package field ties a configuration error to the field that caused it, so that
// the agent file loader can turn the error into a line and a column.
package field

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a mistake in one field.
type Error struct {
	// Path holds a string for each key and an int for each list index.
	Path []any
	Err  error
}

func (e *Error) Error() string {
	var path strings.Builder
	for _, step := range e.Path {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&path, "[%d]", index)
		} else {
			fmt.Fprintf(&path, ".%s", step)
		}
	}
	return fmt.Sprintf("%s: %v", strings.TrimPrefix(path.String(), "."), e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf reports a mistake in the named field.
func Errorf(name, format string, args ...any) error {
	return In(fmt.Errorf(format, args...), name)
}

// In places err below path. It returns nil for a nil err.
func In(err error, path ...any) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{Path: append(path, inner.Path...), Err: inner.Err}
	}
	return &Error{Path: path, Err: err}
}
