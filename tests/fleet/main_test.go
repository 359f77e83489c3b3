// Package fleet proves what a deployment relies on, mostly with the shipped programs as
// processes: telemetry, outages, secrecy, TLS, backups and upgrades.
package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/shop"
)

func TestMain(m *testing.M) {
	// Most tests wait on timers, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "TEMPORAL_") {
			_ = os.Unsetenv(name)
		}
	}
	rig.Main(m)
}

const root = "../.."

var programs = sync.OnceValues(func() (dir string, err error) {
	if dir, err = rig.TempDir(); err == nil {
		var out []byte
		if out, err = exec.Command("go", "build", "-o", dir, root+"/starter", root+"/worker").CombinedOutput(); err != nil {
			err = fmt.Errorf("%w: %s", err, out)
		}
	}
	return dir, err
})

// site is one deployment of the compose file's agent, under a name of its own, with a shop
// and a model. To its processes, the tests' shared Temporal is an external one.
type site struct {
	t        *testing.T
	ctx      context.Context
	agent    string
	bin, dir string
	env      map[string]string
	shop     *shop.Shop
	model    *modelserver.Server
	// client signs as lead. It is nil before connect.
	client *onceward.Client
}

var sites atomic.Int64

func newSite(t *testing.T) *site {
	t.Parallel()
	bin, err := programs()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	t.Cleanup(cancel)
	s := &site{t: t, ctx: ctx, agent: fmt.Sprint("site", sites.Add(1)), bin: bin, dir: t.TempDir(), shop: shop.New(), model: modelserver.New(shop.Clerk)}
	address, _ := rig.Shared(t, nil).Client.Addresses()
	s.env = map[string]string{"ONCEWARD_HOME": filepath.Join(s.dir, "home"), "TEMPORAL_ADDRESS": address}

	mux := http.NewServeMux()
	mux.Handle("/", s.shop)
	mux.Handle("/v1/", s.model)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.write("agent.yaml", read(t, root+"/deploy/agent.yaml"))
	s.edit("http://127.0.0.1:8787", server.URL, "name: support", "name: "+s.agent)
	return s
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func (s *site) write(name, content string) (path string) {
	path = filepath.Join(s.dir, name)
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// edit makes replacements in the agent file.
func (s *site) edit(pairs ...string) {
	s.write("agent.yaml", strings.NewReplacer(pairs...).Replace(read(s.t, filepath.Join(s.dir, "agent.yaml"))))
}

// connect opens the site as its environment now stands, and makes the approver's key.
func (s *site) connect() {
	s.t.Helper()
	c, err := onceward.Connect(s.ctx, onceward.Config{
		Home: s.env["ONCEWARD_HOME"], Store: s.env["ONCEWARD_STORE"], EncryptionKeys: s.env["ONCEWARD_ENCRYPTION_KEYS"],
		Temporal: &client.Options{HostPort: s.env["TEMPORAL_ADDRESS"]}, Logger: rig.Logger(),
	})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	if s.client != nil {
		s.client = c.As(s.client.Signer())
		return
	}
	lead, err := c.NewKey(s.ctx, approval.Person{Name: "lead"})
	require.NoError(s.t, err)
	s.client = c.As(lead)
}

func (s *site) send(session, text string) {
	s.t.Helper()
	_, err := s.client.Send(s.ctx, onceward.Message{Agent: s.agent, Session: session, Text: text})
	require.NoError(s.t, err)
}

// wait follows the session, which must come to the status.
func (s *site) wait(session string, status onceward.Status) *onceward.Session {
	s.t.Helper()
	found, err := s.client.Wait(s.ctx, session)
	require.NoError(s.t, err)
	require.Equal(s.t, status, found.Status, "%s %+v", found.Error, found.Calls)
	return found
}

// approve waits for the session to ask, and says yes.
func (s *site) approve(session string) {
	s.t.Helper()
	receipt, err := s.client.Decide(s.ctx, approval.Approve(s.wait(session, onceward.Waiting).Pending[0].ID))
	require.NoError(s.t, err)
	require.True(s.t, receipt.Accepted, receipt.Reason)
}

// hold makes the shop carry out the next request with this method, and keep its answer back
// until release. Arrived waits for that request.
func (s *site) hold(method string) (arrived, release func()) {
	entered, opened := make(chan struct{}), make(chan struct{})
	enter, release := sync.OnceFunc(func() { close(entered) }), sync.OnceFunc(func() { close(opened) })
	s.t.Cleanup(release)
	s.shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		if shop.ServeHTTP(w, r); r.Method == method {
			enter()
			<-opened
		}
	})
	return func() {
		select {
		case <-entered:
		case <-s.ctx.Done():
			require.FailNow(s.t, "the shop got no "+method)
		}
	}, release
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	if program == "starter" || program == "worker" {
		program = filepath.Join(s.bin, program)
	}
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Dir, cmd.Env = s.dir, os.Environ()
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// run runs a program, which must exit with the code, and returns all that it printed.
func (s *site) run(code int, program string, args ...string) string {
	s.t.Helper()
	cmd := s.command(program, args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(s.t, code, cmd.ProcessState.ExitCode(), "%s %v\n%s", program, args, out)
	return string(out)
}

// ask runs starter with --json, and returns the value that it printed last.
func ask[T any](s *site, code int, args ...string) (value T) {
	s.t.Helper()
	out := strings.TrimSpace(s.run(code, "starter", append(args, "--json")...))
	require.NoError(s.t, json.Unmarshal([]byte(out[strings.LastIndex(out, "\n")+1:]), &value), out)
	return value
}

// process runs in the background until it is stopped or the test ends.
type process struct {
	*exec.Cmd
	// ops is the URL of a worker's operational endpoints.
	ops string

	mu  sync.Mutex
	out bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(b)
}

// log is all that the process has printed so far.
func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

func (p *process) stop(signal os.Signal) {
	_ = p.Process.Signal(signal)
	_ = p.Wait()
}

func (s *site) start(program string, args ...string) *process {
	s.t.Helper()
	p := &process{Cmd: s.command(program, args...)}
	p.Stdout, p.Stderr = p, p
	require.NoError(s.t, p.Start())
	s.t.Cleanup(func() {
		if p.stop(os.Kill); s.t.Failed() {
			s.t.Logf("%s printed:\n%s", program, p.log())
		}
	})
	return p
}

func (s *site) worker(args ...string) *process {
	s.t.Helper()
	address := freeAddress()
	p := s.start("worker", append(args, "--agent", "agent.yaml", "--ops", address)...)
	p.ops = "http://" + address
	until(s.t, "the worker is ready", func() bool { return strings.Contains(p.log(), "ready: ") })
	return p
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience / 3); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "never: %s", what)
	}
}

func freeAddress() string {
	probe := httptest.NewServer(nil)
	defer probe.Close()
	return probe.Listener.Addr().String()
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

// need returns the program's path, or skips the test.
func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is not on the PATH", program)
	}
	return path
}
