// Package cli holds what the two binaries share: exit codes, signals and errors.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
)

// Exit is an exit code. As an error, it ends a command that has said all that it
// has to say.
type Exit int

// The exit codes, beside 0 for done, accepted or listed.
const (
	Failed  Exit = 1
	Usage   Exit = 2
	Waiting Exit = 3
)

func (e Exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// UsageError is a mistake on the command line.
func UsageError(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

type usageError struct{ error }

// Main runs a command and exits. Its context ends at the first SIGINT or SIGTERM;
// a second one ends the process at once.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	// An error from before the command itself starts is one of usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		os.Exit(0)
	}
	if code, said := errors.AsType[Exit](err); said {
		os.Exit(int(code))
	}

	code, advice := Failed, ""
	if _, usage := errors.AsType[usageError](err); usage || !started {
		code, advice = Usage, fmt.Sprintf("Usage: %s\nSee \"%s --help\".\n", cmd.UseLine(), cmd.CommandPath())
	} else if errors.Is(err, onceward.ErrInvalid) {
		code = Usage
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n%s", root.Name(), text.Block(err.Error()), advice)
	if slices.Contains(os.Args, "--json") {
		PrintJSON(map[string]string{"error": err.Error()})
	}
	os.Exit(int(code))
}

// PrintJSON prints one JSON value on a line, with nothing in it that a terminal
// would obey or hide.
func PrintJSON(v any) { fmt.Println(text.Line(string(jsonx.Must(v)))) }

// Unset removes environment variables, for this process and those that it starts.
func Unset(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.Unsetenv(name))
	}
	return err
}
