// Package process starts the programs behind command tools and MCP servers: each
// in a process group of its own, with no environment but the one that it is given.
package process

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// linger is how long output is still read once the program has exited, in case a
// child of it holds the pipes.
const linger = 2 * time.Second

// Command is exec.CommandContext, except that the end of ctx kills the program's
// children too, and that an empty env is an empty environment. Ctrl-C in the
// worker's terminal does not reach the program.
func Command(ctx context.Context, argv, env []string, dir string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...) //nolint:gosec // The operator names the program.
	cmd.Env, cmd.Dir, cmd.WaitDelay = append([]string{}, env...), dir, linger
	cmd.Cancel = func() error { return Kill(cmd) }
	isolate(cmd)
	return cmd
}

// CheckVariable reports a name that an environment cannot hold.
func CheckVariable(name string) error {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		return errors.New("is not a variable's name; write NAME: value")
	}
	return nil
}

// Head keeps the first Limit bytes that are written to it and counts the rest, so
// that a program is never blocked on its output. It is safe for concurrent use.
type Head struct {
	Limit int

	mu      sync.Mutex
	kept    []byte
	dropped int
}

func (h *Head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := min(len(p), h.Limit-len(h.kept))
	h.kept, h.dropped = append(h.kept, p[:n]...), h.dropped+len(p)-n
	return len(p), nil
}

// Text returns what was kept, and how many bytes were not.
func (h *Head) Text() (kept string, dropped int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(h.kept), h.dropped
}
