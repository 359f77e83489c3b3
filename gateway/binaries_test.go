package gateway_test

import (
	"bufio"
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/remote"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/shop"
	"github.com/onceward/onceward/store"
)

func TestTheStarterWorksThroughAWorkerThatIsKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	out, err := exec.Command("go", "build", "-o", dir, "../starter", "../worker").CombinedOutput()
	require.NoError(t, err, "%s", out)
	counter, mux := shop.New(), http.NewServeMux()
	mux.Handle("/", counter)
	mux.Handle("/v1/", modelserver.New(shop.Clerk))
	downstream := httptest.NewServer(mux)
	t.Cleanup(downstream.Close)
	agent, err := os.ReadFile("../starter/agent.yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "agent.yaml"), bytes.ReplaceAll(agent, []byte("http://127.0.0.1:8787"), []byte(downstream.URL)), 0o600))

	command := func(home, program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "ONCEWARD_SERVER=", "ONCEWARD_HOME="+filepath.Join(dir, home))
		return cmd
	}
	starter := func(home string, code int, args ...string) string {
		cmd := command(home, "starter", append(args, "--json")...)
		out, _ := cmd.Output()
		require.Equal(t, code, cmd.ProcessState.ExitCode(), "%v: %s", args, out)
		return string(out)
	}
	oidc := newProvider(t, store.DefaultTenant)
	startWorker := func(address string) (ready map[string]any, kill func()) {
		cmd := command("home", "worker", "--agent", "agent.yaml", "--http", address, "--json",
			"--oidc-issuer", oidc.URL, "--oidc-client", "inbox", "--oidc-users", "group:finance", "--oidc-name-claim", "sub")
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
		t.Cleanup(kill)
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		return decode[map[string]any](t, line), kill
	}

	ready, kill := startWorker("127.0.0.1:0")
	url, _ := ready["http_url"].(string)
	assert.Contains(t, ready["sign_in_url"], url+"/#sign-in=")
	token := decode[struct{ ID, Token string }](t, starter("home", 0, "tokens", "new", "--use", "--approve"))
	assert.NotContains(t, starter("home", 0, "tokens", "list"), token.Token)
	far := func(code int, args ...string) string {
		return starter("nowhere", code, append(args, "--server", url, "--token", token.Token)...)
	}
	waiting := decode[onceward.Session](t, far(3, "run", "--session", "s1", "Refund order 1042"))
	assert.Empty(t, waiting.Source)
	assert.Contains(t, far(2, "keys", "list"), "does not work through a gateway")

	client, err := remote.New(remote.Config{URL: url, Token: token.Token})
	require.NoError(t, err)
	var seen int64
	for event, err := range client.Events(t.Context(), "s1", 0) {
		require.NoError(t, err)
		seen++
		if require.Equal(t, seen, event.Seq); seen == waiting.Cursor.After {
			kill()
			startWorker(strings.TrimPrefix(url, "http://"))
			far(0, "approve", waiting.Pending[0].ID, "--timeout", "1m")
		}
		if event.Kind == store.EventTurn && event.Status == string(onceward.Done) {
			break
		}
	}
	assert.Contains(t, far(0, "wait", "s1"), "I refunded 50.00")
	assert.Len(t, counter.Refunds(), 1)
	assert.NoDirExists(t, filepath.Join(dir, "nowhere"))

	signedIn := func(code int, changes claims) string {
		return starter("nowhere", code, "run", "--server", url, "--token", oidc.token(changes), "Refund order 1043")
	}
	assert.Equal(t, "erin", decode[onceward.Session](t, signedIn(3, claims{"sub": "erin"})).Pending[0].Requester)
	signedIn(1, claims{"groups": "sales"})

	starter("home", 0, "tokens", "revoke", token.ID)
	assert.Contains(t, far(1, "list"), "revoked")
}
