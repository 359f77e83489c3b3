//go:build unix

package commandtool_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool"
)

func command(argv ...string) commandtool.Tool {
	return commandtool.Tool{
		Name: "t", Effect: tools.Irreversible, Command: commandtool.Command{Argv: argv},
		Input: json.RawMessage(`{"type":"object","properties":{"a":{},"b":{}}}`),
	}
}

func script(source string) commandtool.Tool {
	tool := command("sh", "-c", source)
	tool.Command.Env = map[string]string{"PATH": "${PATH}"}
	return tool
}

func run(ctx context.Context, tool commandtool.Tool, arguments string) (result tools.Result[json.RawMessage], err error) {
	spec, err := tool.Spec()
	if err == nil {
		err = spec.Accept(json.RawMessage(arguments))
	}
	if err != nil {
		return result, err
	}
	return spec.Run(ctx, tools.Call{Key: "k1", Arguments: json.RawMessage(arguments)})
}

func TestValuesStayData(t *testing.T) {
	for _, c := range []struct {
		words                     []string
		arguments, want, wantsErr string
	}{
		{[]string{"{a}"}, `{"a":"x y; $(id) *"}`, `"<x y; $(id) *>"`, ""},
		{[]string{"{a}", "{$key}"}, `{"a":[9007199254740993,""]}`, `"<9007199254740993><><k1>"`, ""},
		{[]string{"--a={a}", "--b={b}"}, `{"a":"-rf"}`, `"<--a=-rf>"`, ""},
		{[]string{"--", "{a}"}, `{"a":"-rf"}`, `"<--><-rf>"`, ""},
		{[]string{"{a}", "--"}, `{"a":"-rf"}`, "", "take for an option"},
		{[]string{"{a}"}, `{"a":-9}`, "", "take for an option"},
		{[]string{"{a}"}, `{"a":["ok","--force"]}`, "", "take for an option"},
		{[]string{"{a}-{b}"}, `{"a":"","b":"f"}`, "", "take for an option"},
		{[]string{"--limit", "{a}", "{b}"}, `{"b":"file"}`, "", "{a} is missing"},
		{[]string{"{a}"}, `{"a":"x\u0000"}`, "", "NUL"},
		{[]string{"--{a}"}, `{}`, "", "choose the option"},
		{[]string{"-v{a}"}, `{}`, "", "choose the option"},
		{[]string{"/bin/bash", "-ec", "echo {a}"}, `{}`, "", "shell script"},
	} {
		result, err := run(t.Context(), command(append([]string{"printf", "<%s>"}, c.words...)...), c.arguments)
		if assert.Equal(t, c.want, string(result.Output), c.words); c.wantsErr != "" {
			assert.ErrorContains(t, err, c.wantsErr)
		}
	}
}

func TestInputs(t *testing.T) {
	t.Setenv("TOKEN", "a-long-canary")
	env := command("env")
	env.Command.Env = map[string]string{"A": "{a}", "B": "{b}", "T": "${TOKEN}"}
	stdin := command("cat")
	stdin.Command.Stdin = "a is {a}"
	for want, tool := range map[string]commandtool.Tool{
		`"IDEMPOTENCY_KEY=k1"`: command("env"),
		`"A=9007199254740993\nT=[redacted]\nIDEMPOTENCY_KEY=k1"`: env,
		`{"a":9007199254740993}`:                                 command("cat"),
		`"a is 9007199254740993"`:                                stdin,
	} {
		result, err := run(t.Context(), tool, `{"a":9007199254740993}`)
		require.NoError(t, err)
		assert.Equal(t, want, string(result.Output))
	}
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		tool        commandtool.Tool
		write, read tools.Certainty
		says        string
	}{
		{command("no-such-program-here"), tools.Unsent, tools.Unsent, "not found"},
		{command(t.TempDir()), tools.Unsent, tools.Unsent, ""},
		{script("echo no stock >&2; exit 3"), tools.Refused, tools.Refused, "exit status 3: no stock"},
		{script("echo oops; exit 1"), tools.Ambiguous, tools.Refused, "exit status 1: oops"},
		{script("exit 127"), tools.Ambiguous, tools.Refused, "127"},
		{script("kill -9 $$"), tools.Ambiguous, tools.Ambiguous, "killed"},
	} {
		for effect, want := range map[tools.Effect]tools.Certainty{tools.Irreversible: c.write, tools.ReadOnly: c.read} {
			c.tool.Effect, c.tool.Refusals = effect, []int{3}
			_, err := run(t.Context(), c.tool, `{}`)
			require.ErrorContains(t, err, c.says)
			assert.Equal(t, want, tools.Classify(err).Certainty, "%s: %v", effect, err)
		}
	}
}

func TestOutput(t *testing.T) {
	flood := script("printf 123456789; head -c 5000000 /dev/zero; echo careful >&2")
	flood.Command.MaxOutput = 4
	result, err := run(t.Context(), flood, `{}`)
	require.NoError(t, err)
	assert.Equal(t, `"1234"`, string(result.Output))
	assert.Contains(t, result.Parts[0].Text, "5000005 more were dropped")
	assert.Equal(t, map[string]any{"stderr": "careful\n"}, result.Metadata)

	result, err = run(t.Context(), command("printf", `\211PNG\r\n\032\n`), `{}`)
	require.NoError(t, err)
	assert.Equal(t, []message.Part{message.File("image/png", []byte("\x89PNG\r\n\x1a\n"))}, result.Parts)
}

func TestTimeoutEndsTheProcessGroup(t *testing.T) {
	// The child holds a pipe open for as long as it lives.
	tool := script("sleep 600 >pipe & wait")
	tool.Command.Dir = t.TempDir()
	path := filepath.Join(tool.Command.Dir, "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	ctx, cancel := context.WithCancelCause(t.Context())
	childEnded := make(chan error)
	go func() {
		pipe, err := os.Open(path)
		if cancel(context.DeadlineExceeded); err == nil {
			defer pipe.Close()
			_, err = io.ReadAll(pipe)
		}
		childEnded <- err
	}()

	_, err := run(ctx, tool, `{}`)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, tools.Ambiguous, tools.Classify(err).Certainty)
	select {
	case err := <-childEnded:
		assert.NoError(t, err)
	case <-time.After(time.Minute):
		t.Error("the child outlived the call")
	}
}

func TestCancelLetsAWriteFinish(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	time.AfterFunc(50*time.Millisecond, func() { cancel(tools.ErrCancelled) })
	result, err := run(ctx, script("sleep 0.2; echo 1"), `{}`)
	require.NoError(t, err)
	assert.Equal(t, "1", string(result.Output))
}
