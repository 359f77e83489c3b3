// Package rig is the fixture of the end-to-end tests: a real Temporal server, a
// worker, the strict model server and the counting shop.
package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/internal/shop"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/openaicompat"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

// Patience bounds a whole test. It is generous, because no test measures speed.
const Patience = 3 * time.Minute

// Server is an embedded Temporal and a store, which rigs share.
type Server struct {
	Home   string
	Client *onceward.Client
	store  *store.Store
}

var (
	mu       sync.Mutex
	servers  = map[string]*Server{}
	rigs     atomic.Int64
	scratch  string
	cleanups []func()
)

// Main runs a package's tests, and then stops the servers that they started.
func Main(m *testing.M) {
	for _, name := range []string{"TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE", "TEMPORAL_PROFILE", "ONCEWARD_KEY", "ONCEWARD_STORE", "ONCEWARD_ENCRYPTION_KEYS"} {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("TEMPORAL_CONFIG_FILE", os.DevNull)
	var err error
	if scratch, err = os.MkdirTemp("", "onceward-test-"); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, s := range servers {
		_ = s.Client.Close()
		_ = s.store.Close()
	}
	for _, cleanup := range cleanups {
		cleanup()
	}
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

// TempDir makes a folder that lasts until Main ends.
func TempDir() (string, error) { return os.MkdirTemp(scratch, "") }

// Logger is quiet unless ONCEWARD_TEST_LOG is set.
func Logger() *slog.Logger {
	if os.Getenv("ONCEWARD_TEST_LOG") == "" {
		return slog.New(slog.DiscardHandler)
	}
	return slog.Default()
}

// Shared returns the test binary's server with these Temporal settings, and
// starts it if it is not running. With ONCEWARD_TEST_STORE=postgres, its store is PostgreSQL.
func Shared(t testing.TB, settings map[string]any) *Server {
	t.Helper()
	mu.Lock()
	defer mu.Unlock()
	key := fmt.Sprint(settings)
	if servers[key] == nil {
		home, err := TempDir()
		require.NoError(t, err)
		location := ""
		if os.Getenv("ONCEWARD_TEST_STORE") == "postgres" {
			postgres, err := pgtest.Start()
			require.NoError(t, err)
			location, cleanups = postgres.URL, append(cleanups, postgres.Stop)
		}
		client, err := onceward.Connect(context.Background(), onceward.Config{
			Home: home, Store: location, Embed: embedded.Options{Settings: settings, NoUI: true}.Start, Logger: Logger(),
		})
		require.NoError(t, err)
		st, err := store.Open(context.Background(), cmp.Or(location, filepath.Join(home, "onceward.db")), nil)
		require.NoError(t, err)
		servers[key] = &Server{home, client, st}
	}
	return servers[key]
}

// Rig is one test's agent and session, in a tenant of their own.
type Rig struct {
	T testing.TB
	*Server
	// Ctx names the rig's tenant, and ends with the test.
	Ctx context.Context
	// Agent may be changed before Start or Restart. At first it has the tools
	// FindOrder and Refund, and its model is behind Model.
	Agent   *onceward.Agent
	Options onceward.WorkerOptions
	Session string

	Shop    *shop.Shop
	ShopURL string
	Model   *modelserver.Server

	worker *onceward.Worker
}

// New returns a rig whose model follows the script.
func New(t testing.TB, script ...scripted.Step) *Rig {
	t.Helper()
	return Shared(t, nil).Rig(t, scripted.New(script...))
}

// Rig returns a rig on this server. The test fails if the model server is ever sent
// an invalid transcript.
func (s *Server) Rig(t testing.TB, model models.Model) *Rig {
	t.Helper()
	name := fmt.Sprintf("rig%d", rigs.Add(1))
	ctx, cancel := context.WithTimeout(onceward.WithTenant(context.Background(), name), Patience)
	r := &Rig{T: t, Server: s, Ctx: ctx, Session: "s1", Shop: shop.New(), Model: modelserver.New(model)}
	shopServer, modelServer := httptest.NewServer(r.Shop), httptest.NewServer(r.Model)
	r.ShopURL = shopServer.URL
	r.Agent = &onceward.Agent{
		Name: name, Model: openaicompat.Model{Name: "scripted", BaseURL: modelServer.URL + "/v1"},
		Tools: []tools.Tool{r.FindOrder(), r.Refund()},
	}
	r.Options.Drain = 5 * time.Second
	require.NoError(t, s.Client.TrustKey(ctx, s.Client.Signer().Key()))
	t.Cleanup(func() {
		r.Stop()
		cancel()
		for _, server := range []*httptest.Server{shopServer, modelServer} {
			server.CloseClientConnections()
			server.Close()
		}
		assert.Empty(t, r.Model.Rejected(), "the model was sent an invalid transcript")
	})
	return r
}

// FindOrder is the shop's read.
func (r *Rig) FindOrder() httptool.Tool {
	return httptool.Tool{
		Name: "find_order", Effect: tools.ReadOnly,
		Input:   json.RawMessage(`{"type":"object","properties":{"order":{"type":"integer"}},"required":["order"]}`),
		Request: httptool.Request{Method: "GET", URL: r.ShopURL + "/orders/{order}"},
	}
}

// Refund is the shop's irreversible write, gated by default and with no reconciler.
func (r *Rig) Refund() httptool.Tool {
	return httptool.Tool{
		Name: "refund", Effect: tools.Irreversible,
		Input:   json.RawMessage(`{"type":"object","properties":{"order":{"type":"integer"},"cents":{"type":"integer"}},"required":["order","cents"]}`),
		Request: httptool.Request{Method: "POST", URL: r.ShopURL + "/refunds"},
	}
}

// Start starts a worker. Tools, if there are any, replace the agent's.
func (r *Rig) Start(with ...tools.Tool) *Rig {
	r.T.Helper()
	if len(with) > 0 {
		r.Agent.Tools = with
	}
	var err error
	r.worker, err = r.Client.StartWorker(r.Ctx, r.Agent, r.Options)
	require.NoError(r.T, err)
	return r
}

// Stop stops the worker, if there is one.
func (r *Rig) Stop() {
	if r.worker != nil {
		r.worker.Stop()
		r.worker = nil
	}
}

// Restart is a deploy: the next worker replays the session from its history.
func (r *Rig) Restart(with ...tools.Tool) {
	r.T.Helper()
	r.Stop()
	r.Start(with...)
}

// Send sends a message as the local user.
func (r *Rig) Send(text string) onceward.Cursor {
	r.T.Helper()
	cursor, err := r.Client.Send(r.Ctx, onceward.Message{Agent: r.Agent.Name, Session: r.Session, Text: text})
	require.NoError(r.T, err)
	return cursor
}

// Run sends a message, and follows its turn until that ends or waits.
func (r *Rig) Run(text string) *onceward.Session {
	r.T.Helper()
	return r.Follow(r.Send(text), nil)
}

// Follow follows a cursor that a client's method returned, with its error.
func (r *Rig) Follow(cursor onceward.Cursor, err error) *onceward.Session {
	r.T.Helper()
	require.NoError(r.T, err)
	s, err := r.Client.Follow(r.Ctx, cursor, nil)
	require.NoError(r.T, err)
	return s
}

// Wait follows the session until its turns have ended or one waits.
func (r *Rig) Wait() *onceward.Session {
	r.T.Helper()
	return r.Follow(onceward.Cursor{Session: r.Session}, nil)
}

// Show returns the session as it stands.
func (r *Rig) Show() *onceward.Session {
	r.T.Helper()
	s, err := r.Client.Session(r.Ctx, r.Session)
	require.NoError(r.T, err)
	return s
}

// Until polls the session until the condition holds.
func (r *Rig) Until(condition func(*onceward.Session) bool) *onceward.Session {
	r.T.Helper()
	for {
		s := r.Show()
		if condition(s) {
			return s
		}
		if deadline, _ := r.Ctx.Deadline(); time.Until(deadline) < Patience/2 {
			require.FailNow(r.T, "the condition never held", "%s: %+v", s.Status, s.Calls)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// Decide sends a decision as the local user, and returns its receipt.
func (r *Rig) Decide(d approval.Decision) *onceward.Receipt {
	r.T.Helper()
	return r.DecideAs(r.Client, d)
}

// DecideAs sends a decision with a client from Person.
func (r *Rig) DecideAs(client *onceward.Client, d approval.Decision) *onceward.Receipt {
	r.T.Helper()
	receipt, err := client.Decide(r.Ctx, d)
	require.NoError(r.T, err)
	return receipt
}

// Accept sends a decision that must be accepted, and waits for what follows.
func (r *Rig) Accept(d approval.Decision) *onceward.Session {
	r.T.Helper()
	receipt := r.Decide(d)
	require.True(r.T, receipt.Accepted, receipt.Reason)
	return r.Wait()
}

// Person trusts a new key, and returns a client that signs with it.
func (r *Rig) Person(name string, groups ...string) *onceward.Client {
	r.T.Helper()
	signer, err := approval.NewSigner(approval.Person{Name: name, Groups: groups})
	require.NoError(r.T, err)
	require.NoError(r.T, r.Client.TrustKey(r.Ctx, signer.Key()))
	return r.Client.As(signer)
}

// Only returns the session's one open interrupt, which must be of that kind.
func (r *Rig) Only(s *onceward.Session, kind approval.Kind) onceward.Interrupt {
	r.T.Helper()
	require.Len(r.T, s.Pending, 1, "%s %s: %+v", s.Status, s.Error, s.Calls)
	require.Equal(r.T, kind, s.Pending[0].Kind)
	return s.Pending[0]
}

// Statuses lists the statuses of the session's calls, in order.
func Statuses(s *onceward.Session) []message.Status {
	statuses := []message.Status{}
	for _, call := range s.Calls {
		statuses = append(statuses, call.Status)
	}
	return statuses
}

// Read looks at the session's records in the store.
func Read[T any](r *Rig, read func(*store.Tx) T) T {
	r.T.Helper()
	value, err := store.Read(r.Ctx, r.store, r.Session, read)
	require.NoError(r.T, err)
	return value
}
