package mcptool

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/commandtool/process"
)

const (
	// maxMessage leaves room for a result of the largest size in base64.
	maxMessage = 2 * tools.MaxResult
	// exitGrace is how long a server has to exit once its input is closed.
	exitGrace = 2 * time.Second
)

// stdio is a connection to a child process. Unlike mcp.CommandTransport, it knows
// whether any byte of a request left, and it ends the whole process group.
type stdio struct {
	writing sync.Mutex
	stdin   *os.File
	lines   *bufio.Scanner
	stop    func()
}

func startStdio(at address, stderr io.Writer) (mcp.Connection, error) {
	// The pipes are not the Cmd's, whose Wait would close them with a reply unread.
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := os.Pipe()
	defer childIn.Close()
	defer childOut.Close()
	ctx, kill := context.WithCancel(context.Background())
	release := func() {
		kill()
		_, _ = stdin.Close(), stdout.Close()
	}
	cmd := process.Command(ctx, at.argv, at.env, at.dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, stderr
	err := cmp.Or(inErr, outErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		release()
		return nil, err
	}

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()        // Calls learn of its end from the pipes,
		_ = process.Kill(cmd) // which its children must not hold open.
	}()
	c := &stdio{stdin: stdin, lines: bufio.NewScanner(stdout), stop: sync.OnceFunc(func() {
		_ = stdin.Close()
		defer time.AfterFunc(exitGrace, kill).Stop()
		<-exited
		release()
	})}
	c.lines.Buffer(nil, maxMessage)
	return c, nil
}

// Read skips lines that are not messages, since many servers log to their output.
func (c *stdio) Read(context.Context) (jsonrpc.Message, error) {
	for c.lines.Scan() {
		if message, err := jsonrpc.DecodeMessage([]byte(c.lines.Text())); err == nil {
			return message, nil
		}
	}
	return nil, cmp.Or(c.lines.Err(), errors.New("the server exited"))
}

func (c *stdio) Write(ctx context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	_ = c.stdin.SetWriteDeadline(deadline) // Not every system's pipes have one.
	n, err := c.stdin.Write(append(line, '\n'))
	if x := watched(ctx); x != nil {
		x.left = n > 0
	}
	if err != nil {
		_ = c.stdin.Close() // No message can follow half of one.
	}
	return err
}

func (c *stdio) Close() error {
	c.stop()
	return nil
}

func (*stdio) SessionID() string { return "" }
