package commandtool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool/process"
)

// KeyVariable is the environment variable that holds the call's key.
const KeyVariable = "IDEMPOTENCY_KEY"

// DefaultMaxOutput is the default of Command.MaxOutput.
const DefaultMaxOutput = 1 << 20

// Command is a template for one run of a program. Its placeholders are those of
// httptool.Request.
type Command struct {
	// Argv is the program, found on the worker's PATH, and its arguments. A value
	// stays within its word, and cannot start it with "-" unless an earlier word is
	// "--". A list that is a whole word becomes a word for each item. A word such as
	// --limit={limit} is left out if its argument is absent.
	Argv []string
	// Env is the whole environment, beside KeyVariable. An entry whose argument is
	// absent is left out.
	Env map[string]string
	// Dir is the working folder. It may hold variables. Empty means the worker's.
	Dir string
	// Stdin is the standard input. Empty means the arguments, as JSON.
	Stdin string
	// MaxOutput is how many bytes of standard output are kept. Zero means
	// DefaultMaxOutput.
	MaxOutput int
}

var (
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh", "fish"}
	// scriptOption is a shell's option that makes a later word a script.
	scriptOption = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
)

func fromCall(text string) bool {
	names, _ := template.Names(text)
	return len(names) > 0
}

// check reports a mistake in the command, whose placeholders may name known.
func (c Command) check(known []string) error {
	switch {
	case len(c.Argv) == 0 || c.Argv[0] == "":
		return field.Errorf("argv", "is missing; list the program and its arguments, such as [git, log, --oneline]")
	case fromCall(c.Dir):
		return field.Errorf("cwd", "is the operator's, and a model cannot choose it; pass the folder in argv")
	case c.MaxOutput < 0 || c.MaxOutput > tools.MaxResult:
		return field.Errorf("max_output", "must be between 1 and %d", tools.MaxResult)
	}
	if _, err := template.Rehearsal(nil).Variables(c.Dir); err != nil {
		return field.In(err, "cwd")
	}
	for i, word := range c.Argv {
		if err := cmp.Or(template.Check(word, known), checkWord(c.Argv[:i], word)); err != nil {
			return field.In(err, "argv", i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if err := cmp.Or(process.CheckVariable(name), template.Check(c.Env[name], known)); err != nil {
			return field.In(err, "env", name)
		}
	}
	return field.In(template.Check(c.Stdin, known), "stdin")
}

// checkWord refuses a place in which a call's value would be more than data.
func checkWord(before []string, word string) error {
	option, _, _ := strings.Cut(word, "=")
	switch {
	case !fromCall(word):
		return nil
	case len(before) == 0:
		return errors.New("would let a model choose the program; write the program out")
	case isScript(before):
		return errors.New(`would put a model's value in a shell script; pass it after the script, as [sh, -c, 'echo "$1"', sh, "{value}"]`)
	case strings.HasPrefix(word, "-") && fromCall(option):
		return errors.New("would let a model choose the option; write --name={value}, or make the value a word of its own")
	}
	return nil
}

// isScript reports whether the word after these is a shell's script.
func isScript(before []string) bool {
	for i, word := range slices.Backward(before) {
		if !strings.HasPrefix(word, "-") {
			return false
		}
		if scriptOption.MatchString(word) {
			return slices.ContainsFunc(before[:i], func(w string) bool { return slices.Contains(shells, filepath.Base(w)) })
		}
	}
	return false
}

// invocation is a Command with its placeholders filled.
type invocation struct {
	argv, env  []string
	dir, stdin string
}

func (c Command) fill(scope *template.Scope, arguments json.RawMessage) (invocation, error) {
	argv, argvErr := c.argv(scope)
	env, envErr := c.environment(scope)
	dir, dirErr := scope.Variables(c.Dir)
	stdin, stdinErr := scope.Expand(c.Stdin, nil)
	if c.Stdin == "" {
		stdin = string(arguments) + "\n"
	}
	if slices.ContainsFunc(slices.Concat(argv, env), func(s string) bool { return strings.ContainsRune(s, 0) }) {
		return invocation{}, errors.New("a program cannot be given a NUL character")
	}
	return invocation{argv, env, dir, stdin}, cmp.Or(argvErr, envErr, dirErr, stdinErr)
}

func (c Command) argv(scope *template.Scope) (argv []string, err error) {
	for i, text := range c.Argv {
		option := strings.HasPrefix(text, "-")
		word, err := scope.Expand(text, nil)
		if option && errors.Is(err, template.ErrAbsent) {
			continue
		}
		if err != nil {
			return nil, err
		}
		words := []string{word}
		if raw, whole := scope.Whole(text); whole {
			words = template.Texts(raw)
		}
		guarded := fromCall(text) && !option && !slices.Contains(c.Argv[:i], "--")
		if guarded && slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(w, "-") }) {
			return nil, fmt.Errorf(`%s cannot start with "-", which the program would take for an option`, text)
		}
		argv = append(argv, words...)
	}
	return argv, nil
}

func (c Command) environment(scope *template.Scope) (env []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		scope.Conceal(name, c.Env[name])
		if value, err := scope.Expand(c.Env[name], nil); err == nil {
			env = append(env, name+"="+value)
		} else if !errors.Is(err, template.ErrAbsent) {
			return nil, err
		}
	}
	return env, nil
}
