// Package commandtool makes a tool of a program, which runs with no shell.
//
// For a write, exit code 0 is done, and a program that could not start was never
// sent. Any other end is ambiguous, unless its exit code is listed as a refusal.
package commandtool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool/process"
	"github.com/onceward/onceward/tools/httptool"
)

// maxStderr is how many bytes of standard error are kept.
const maxStderr = 4 << 10

// Tool is a tool that runs one program. Its output is the program's standard
// output: JSON if that is JSON, and otherwise text.
type Tool struct {
	Name        string
	Description string
	Effect      tools.Effect
	// Input and Output are JSON Schemas, as in tools.Spec.
	Input, Output json.RawMessage
	tools.Options

	Command Command
	// Refusals lists the exit codes by which the program says that it applied nothing.
	Refusals []int

	httptool.Lookups
	Undo *tools.Undo
}

// Spec implements tools.Tool.
func (t Tool) Spec() (tools.Spec, error) {
	spec := tools.Spec{
		Name: t.Name, Description: t.Description, Effect: t.Effect, Input: t.Input, Output: t.Output,
		Options: t.Options, Undo: t.Undo, Accept: t.accept, Run: t.run,
	}
	input, err := catalog.CompileSchema(t.Input)
	if err := cmp.Or(spec.Check(), field.In(err, "input"), field.In(t.check(input.Properties()), "command")); err != nil {
		return spec, err
	}
	return spec, t.Attach(&spec, httptool.Request{})
}

func (t Tool) check(arguments []string) error {
	if i := slices.IndexFunc(t.Refusals, func(code int) bool { return code < 1 || code > 255 }); i >= 0 {
		return field.In(fmt.Errorf("%d is not an exit code of failure; use 1 to 255", t.Refusals[i]), "refusals", i)
	}
	return t.Command.check(arguments)
}

// accept refuses arguments that cannot be passed, before anyone is asked about them.
func (t Tool) accept(arguments json.RawMessage) error {
	_, err := t.Command.fill(template.Rehearsal(arguments), arguments)
	return err
}

func (t Tool) run(ctx context.Context, call tools.Call) (result tools.Result[json.RawMessage], err error) {
	if t.Effect.Writes() {
		var release func()
		ctx, release = httptool.WriteContext(ctx)
		defer release()
	}
	scope := template.For(call)
	in, err := t.Command.fill(scope, call.Arguments)
	if err != nil {
		return result, tools.Refuse(err)
	}
	stdout, stderr := &process.Head{Limit: cmp.Or(t.Command.MaxOutput, DefaultMaxOutput)}, &process.Head{Limit: maxStderr}
	cmd := process.Command(ctx, in.argv, append(in.env, KeyVariable+"="+call.Key), in.dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(in.stdin), stdout, stderr
	if err := cmd.Start(); err != nil {
		return result, tools.NotSent(scope.RedactError(err))
	}
	// Once the program has exited with 0, no error of Wait's makes it a failure.
	if err = cmd.Wait(); cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return respond(scope, stdout, stderr), nil
	}
	_ = process.Kill(cmd) // A child that outlived the failure could still apply the write.

	code := cmd.ProcessState.ExitCode()
	if code < 0 && ctx.Err() != nil {
		err = fmt.Errorf("the program was killed: %w", context.Cause(ctx))
	}
	if said := strings.TrimSpace(cmp.Or(readable(scope, stderr), readable(scope, stdout))); said != "" {
		err = fmt.Errorf("%w: %s", err, text.Cut(said, maxStderr))
	}
	if slices.Contains(t.Refusals, code) || !t.Effect.Writes() && code > 0 {
		err = tools.Refuse(err)
	}
	return result, err
}

func respond(scope *template.Scope, stdout, stderr *process.Head) (result tools.Result[json.RawMessage]) {
	kept, dropped := stdout.Text()
	if dropped > 0 {
		result.Parts = append(result.Parts, message.Text(fmt.Sprintf("The output was cut after %d bytes; %d more were dropped.", len(kept), dropped)))
	}
	mediaType := http.DetectContentType([]byte(kept))
	if dropped == 0 && !utf8.ValidString(kept) && !strings.HasPrefix(mediaType, "text/") {
		result.Parts = append(result.Parts, message.File(mediaType, []byte(kept)))
	} else if output := strings.TrimRight(readable(scope, stdout), "\r\n"); dropped > 0 {
		result.Output = jsonx.Must(output) // The start of a number would pass for JSON.
	} else if output != "" {
		result.Output = jsonx.OrText([]byte(output))
	}
	if said := readable(scope, stderr); said != "" {
		result.Metadata = map[string]any{"stderr": said}
	}
	return result
}

// readable is a program's output as valid text, without secrets.
func readable(scope *template.Scope, output *process.Head) string {
	kept, dropped := output.Text()
	if dropped > 0 {
		kept = scope.RedactHead(kept)
	}
	return strings.ToValidUTF8(scope.Redact(kept), "\uFFFD")
}
