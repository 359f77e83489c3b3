package tests

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/shop"
)

// binaries builds the shipped programs once, and returns their folder.
var binaries = sync.OnceValues(func() (string, error) {
	dir, err := rig.TempDir()
	if err != nil {
		return "", err
	}
	if out, err := exec.Command("go", "build", "-o", dir, "../starter", "../worker").CombinedOutput(); err != nil {
		return "", errors.New(string(out))
	}
	return dir, nil
})

// desk is a person's terminal: a folder with an agent file, and a home.
type desk struct {
	t        *testing.T
	bin, dir string
	env      []string
	shop     *shop.Shop
	model    *modelserver.Server
}

// newDesk copies an agent file of the project's, pointed at a shop of the test's own.
func newDesk(t *testing.T, agentFile string) *desk {
	t.Parallel()
	bin, err := binaries()
	require.NoError(t, err)
	d := &desk{t: t, bin: bin, dir: t.TempDir(), shop: shop.New(), model: modelserver.New(shop.Clerk)}
	d.env = append(os.Environ(), "ONCEWARD_HOME="+filepath.Join(d.dir, "a home?"))
	mux := http.NewServeMux()
	mux.Handle("/", d.shop)
	mux.Handle("/v1/", d.model)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	source, err := os.ReadFile(cmp.Or(agentFile, "../starter/agent.yaml"))
	require.NoError(t, err)
	d.write("agent.yaml", strings.ReplaceAll(string(source), "http://127.0.0.1:8787", server.URL))
	return d
}

func (d *desk) write(name, content string) {
	require.NoError(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600))
}

func (d *desk) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), program, args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	return cmd
}

// starter runs the CLI, which must exit with the code, and returns its output.
func (d *desk) starter(code int, args ...string) (stdout, stderr string) {
	d.t.Helper()
	var out, log bytes.Buffer
	cmd := d.command(filepath.Join(d.bin, "starter"), args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	_ = cmd.Run()
	require.Equal(d.t, code, cmd.ProcessState.ExitCode(), "starter %v\n%s%s", args, &out, &log)
	return out.String(), log.String()
}

// asJSON runs the CLI with --json, which must print one value.
func asJSON[T any](d *desk, code int, args ...string) (value T) {
	d.t.Helper()
	out, log := d.starter(code, append(args, "--json")...)
	require.NoError(d.t, json.Unmarshal([]byte(out), &value), "starter %v\n%s%s", args, out, log)
	return value
}

func (d *desk) session(code int, args ...string) *onceward.Session {
	d.t.Helper()
	return asJSON[*onceward.Session](d, code, args...)
}

// process is a program that runs in the background until the test ends.
type process struct {
	*exec.Cmd
	// line is the first line that it printed.
	line string
}

func (p process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (d *desk) background(program string, args ...string) process {
	d.t.Helper()
	p := process{Cmd: d.command(program, args...)}
	stdout, err := p.StdoutPipe()
	require.NoError(d.t, err)
	require.NoError(d.t, p.Start())
	d.t.Cleanup(p.kill)
	p.line, _ = bufio.NewReader(stdout).ReadString('\n')
	return p
}

func (d *desk) worker() process {
	d.t.Helper()
	p := d.background(filepath.Join(d.bin, "worker"), "--agent", "agent.yaml")
	require.Contains(d.t, p.line, "ready")
	return p
}

// holdRefund makes the shop commit the next refund, and keep its answer back.
func (d *desk) holdRefund() *latch {
	l := newLatch(d.t)
	d.shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		if shop.ServeHTTP(w, r); r.Method == http.MethodPost {
			l.enter()
		}
	})
	return l
}

func freeAddress() string {
	probe := httptest.NewServer(nil)
	defer probe.Close()
	return probe.Listener.Addr().String()
}

// externalTemporal starts Temporal's own development server, and points the desk at it.
func (d *desk) externalTemporal() {
	if _, err := exec.LookPath("temporal"); err != nil {
		d.t.Skip("the temporal CLI is not on the PATH")
	}
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	d.background("temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
	d.env = append(d.env, "TEMPORAL_ADDRESS="+address)
	require.Eventually(d.t, func() bool { return d.command("temporal", "workflow", "count").Run() == nil }, time.Minute, 200*time.Millisecond)
}

func TestTheDemoRefundsOnce(t *testing.T) {
	for _, args := range [][]string{{"demo"}, {"demo", "--crash"}} {
		t.Run(strings.Join(args, " "), func(t *testing.T) {
			out, log := newDesk(t, "").starter(0, append(args, "--model", "")...)
			assert.Contains(t, log, "scripted")
			assert.Contains(t, out, "Refunds counted by the shop: 1")
			assert.Equal(t, len(args) == 2, strings.Contains(log, "kill -9") && strings.Contains(log, "as its reconciler found"))
		})
	}
}

func TestKillEverythingWhileAnApprovalWaits(t *testing.T) {
	d := newDesk(t, "")
	worker := d.worker()
	s := d.session(3, "run", "--session", "ticket 7/ü", "refund", "order", "1042")
	requireTurn(t, s, onceward.Waiting, done, pending)
	worker.kill()

	inbox := asJSON[[]onceward.Interrupt](d, 0, "pending")
	require.Len(t, inbox, 1)
	assert.Empty(t, d.shop.Refunds())
	requireTurn(t, d.session(0, "approve", inbox[0].ID), onceward.Done, done, done)
	assert.Contains(t, d.session(0, "wait", s.ID).Text, "I refunded 50.00")
	assert.Len(t, d.shop.Refunds(), 1)
	assert.Len(t, d.model.Requests(), 3, "no finished model call is repeated")

	out, _ := d.starter(1, "deny", inbox[0].ID)
	assert.Contains(t, out, "already approved")
	out, _ = d.starter(0, "undo", s.ID, "--help")
	assert.Contains(t, out, "Usage:")
	d.session(0, "approve", d.session(3, "undo", s.ID).Pending[0].ID)
	assert.True(t, d.shop.Refunds()[0].Voided)
	assert.True(t, d.session(0, "close", s.ID).Closed)
	_, log := d.starter(1, "run", "-s", s.ID, "hello?")
	assert.Contains(t, log, "is closed")
}

func TestAKilledHostIsTakenOverInMidRefund(t *testing.T) {
	d := newDesk(t, "")
	worker, held := d.worker(), d.holdRefund()
	d.session(0, "approve", d.session(3, "run", "-s", "s1", "refund 1042").Pending[0].ID)
	<-held.entered

	// This command attaches to the worker's Temporal, and must come to host both.
	time.AfterFunc(time.Second, worker.kill)
	s := d.session(0, "wait", "s1")
	assert.Equal(t, "reconciler", s.Calls[1].SettledBy)
	assert.Len(t, d.shop.Refunds(), 1)
}

func TestAKillInTheNextModelCallRepeatsOnlyThat(t *testing.T) {
	d := newDesk(t, "")
	worker, streaming := d.worker(), newLatch(t)
	d.model.Intercept(func(n int, w http.ResponseWriter, _ *http.Request) bool {
		if n == 3 {
			modelserver.Chunk(w, raw(`{"content":"I ref"}`), "")
			streaming.enter()
		}
		return n == 3
	})
	d.session(0, "approve", d.session(3, "run", "-s", "s1", "refund 1042").Pending[0].ID)
	<-streaming.entered
	worker.kill()

	assert.Equal(t, onceward.Running, d.session(0, "show", "s1").Status)
	assert.Len(t, d.model.Requests(), 3, "show picks nothing up")
	assert.Equal(t, "I refunded 50.00 for order 1042. The reference is re_1.", d.session(0, "wait", "s1").Text)
	assert.Len(t, d.shop.Refunds(), 1)
}

func TestAnInterruptDrainsARunningWrite(t *testing.T) {
	d := newDesk(t, "")
	worker, held := d.worker(), d.holdRefund()
	d.session(0, "approve", d.session(3, "run", "-s", "s1", "refund 1042").Pending[0].ID)
	<-held.entered
	require.NoError(t, worker.Process.Signal(os.Interrupt))
	time.AfterFunc(time.Second, held.open)
	require.NoError(t, worker.Wait())
	call := d.session(0, "show", "s1").Calls[1]
	assert.Equal(t, []any{done, ""}, []any{call.Status, call.SettledBy})
}

func TestOnAnExternalTemporal(t *testing.T) {
	d := newDesk(t, "")
	d.externalTemporal()
	out, err := d.command(filepath.Join(d.bin, "worker"), "--agent", "agent.yaml").CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `agent.yaml:\d+:\d+: .*refund needs approval and has no approver`, string(out))

	source, err := os.ReadFile(filepath.Join(d.dir, "agent.yaml"))
	require.NoError(t, err)
	d.write("agent.yaml", string(source)+"approvers: [lead]\n")
	d.starter(0, "keys", "new", "lead")
	worker := d.worker()
	first, second := d.session(3, "run", "refund 1042"), d.session(3, "run", "refund 1043")

	printed := asJSON[struct{ Command string }](d, 0, "approve", first.Pending[0].ID, "--print", "--key", "lead")
	out, err = d.command("sh", "-c", printed.Command).CombinedOutput()
	require.NoError(t, err, string(out))
	requireTurn(t, d.session(0, "wait", first.ID), onceward.Done, done, done)
	out, err = d.command("temporal", "workflow", "show", "-w", first.WorkflowID, "-o", "json").Output()
	require.NoError(t, err)
	assert.Regexp(t, `(?s)"maximumAttempts": 5\b.*"signalName": "decision".*"maximumAttempts": 1,.*TemporalTimeout:Heartbeat`, string(out))

	worker.kill()
	said, _ := d.starter(3, "approve", second.Pending[0].ID, "--key", "lead", "--timeout", "2s")
	assert.Contains(t, said, "will be judged when a worker is running")
	d.worker()
	requireTurn(t, d.session(0, "wait", second.ID), onceward.Done, done, done)
	assert.Len(t, d.shop.Refunds(), 2)
}

func TestTheTwoPersonExample(t *testing.T) {
	d := newDesk(t, "../examples/twoperson/agent.yaml")
	for _, name := range []string{"clerk", "controller", "treasurer"} {
		d.starter(0, "keys", "new", name, "--group", "finance")
	}
	id := d.session(3, "run", "-s", "s1", "--key", "clerk", "refund 1042").Pending[0].ID
	out, _ := d.starter(1, "approve", id, "--key", "clerk")
	assert.Contains(t, out, "clerk is a requester")
	assert.Equal(t, onceward.Waiting, d.session(0, "approve", id, "--key", "controller").Status)
	assert.Equal(t, onceward.Done, d.session(0, "approve", id, "--key", "treasurer").Status)

	export, _ := d.starter(0, "export", "s1")
	keys, _ := d.starter(0, "keys", "list", "--json")
	d.write("keys.json", keys)
	d.write("s1.json", export)
	out, _ = d.starter(0, "verify", "s1.json", "--keys", "keys.json")
	assert.Contains(t, out, "It does not prove")
	d.write("s1.json", strings.Replace(export, `"cents": 5000`, `"cents": 500`, 1))
	d.starter(1, "verify", "s1.json", "--keys", "keys.json")
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	d := newDesk(t, "")
	d.write("bad.yaml", "name: x\nmodel: {provider: openai-compatible, name: m, base_url: 'http://127.0.0.1:1'}\ntools:\n  - name: t\n    efect: read_only\n")
	for _, c := range []struct {
		code int
		args []string
		want string
	}{
		{2, []string{"aprove"}, "approve"},
		{2, []string{"run"}, "MESSAGE is missing"},
		{2, []string{"run", " "}, "the message is empty"},
		{2, []string{"run", "-s", "a\x1b[2Jb", "hi"}, "not a session ID"},
		{2, []string{"run", "--agent", "none.yaml", "hi"}, "starter init"},
		{2, []string{"check", "--agent", "bad.yaml"}, "bad.yaml:5:5: tools[0].efect: is not a field; did you mean effect?"},
		{2, []string{"resolve", "x"}, "--applied or --not-applied"},
		{2, []string{"respond", "x", "blue"}, "not valid JSON"},
		{1, []string{"approve", "mistyped"}, "there is no interrupt"},
		{1, []string{"show", "nobody"}, "there is no session"},
		{1, []string{"init"}, "left as it is"},
	} {
		assert.Contains(t, asJSON[struct{ Error string }](d, c.code, c.args...).Error, c.want)
	}
	d.starter(0, "init", "--agent", "new.yaml")
	out, _ := d.starter(0, "check", "--agent", "new.yaml")
	assert.Regexp(t, `(?s)refund \(irreversible\).*one attempt.*when args.cents > 2000`, out)
	assert.Empty(t, asJSON[[]any](d, 0, "list"))
}

func TestChatForkAndDelete(t *testing.T) {
	d := newDesk(t, "")
	chat := d.command(filepath.Join(d.bin, "starter"), "chat", "--session", "talk")
	chat.Stdin = strings.NewReader("hello\n\nrefund order 7")
	out, err := chat.Output()
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^Which order is it.*no such order`, string(out))

	d.write("photo.png", "\x89PNG\r\n\x1a\n")
	d.starter(0, "fork", "talk", "--as", "branch")
	d.starter(0, "delete", "talk")
	d.starter(1, "show", "talk")
	d.session(3, "run", "-s", "branch", "refund 1042")
	s := d.session(0, "run", "-s", "branch", "--interrupt", "--file", "photo.png", "never mind")
	assert.Equal(t, []any{onceward.Cancelled, "image/png"}, []any{s.Turns[0].Status, s.Turns[1].Files[0].Type})
	assert.Contains(t, heard(d.model.Requests()[3])[0], "hello")
}
