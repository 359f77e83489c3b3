package fleet

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

const (
	storeFile    = "onceward.db"
	temporalFile = "temporal/temporal.db"
)

// home is a data folder whose session "s1" refunds once, if both first and second approve.
type home struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	refunds atomic.Int64
	// delegates makes a sub-agent do the work.
	delegates bool
}

func newHome(t *testing.T) *home {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	t.Cleanup(cancel)
	return &home{t: t, ctx: ctx, dir: t.TempDir()}
}

// connect signs with a key that the store does not know, so that the local user's name
// stays out of the home.
func (h *home) connect() (*onceward.Client, error) {
	signer, err := approval.NewSigner(approval.Person{Name: "customer"})
	require.NoError(h.t, err)
	jwk, err := signer.JWK()
	key := filepath.Join(h.t.TempDir(), "key.jwk")
	require.NoError(h.t, errors.Join(err, os.WriteFile(key, jwk, 0o600)))
	return onceward.Connect(h.ctx, onceward.Config{
		Home: h.dir, Key: key, Embed: embedded.Options{NoUI: true}.Start, Temporal: &client.Options{Identity: "recorded"}, Logger: rig.Logger(),
	})
}

// open hosts the home, with a worker, for as long as use takes.
func (h *home) open(use func(*onceward.Client)) {
	c, err := h.connect()
	require.NoError(h.t, err)
	defer func() { require.NoError(h.t, c.Close()) }()
	type none = struct{}
	agent := &onceward.Agent{
		Name: "stored", Model: scripted.New(scripted.Call("find", "{}"), scripted.Call("refund", "{}"), scripted.Say("refunded"), sayOK),
		Tools: []tools.Tool{
			tools.New("find", "", tools.ReadOnly, func(context.Context, tools.Call, none) (tools.Result[string], error) {
				return tools.Respond("paid"), nil
			}),
			tools.New("refund", "", tools.Irreversible, func(context.Context, tools.Call, none) (tools.Result[int64], error) {
				return tools.Respond(h.refunds.Add(1)), nil
			}).WithApproval(approval.Policy{Approvers: []string{"first", "second"}, Quorum: 2, Expires: approval.NoExpiry, ValidFor: 100 * 365 * 24 * time.Hour}),
		},
	}
	if h.delegates {
		agent.Name = "clerk"
		agent = &onceward.Agent{
			Name: "stored", Model: scripted.New(scripted.Call("clerk", `{"task":"refund it"}`), scripted.Say("refunded"), sayOK),
			Tools: []tools.Tool{onceward.SubAgent{Agent: agent}},
		}
	}
	w, err := c.StartWorker(h.ctx, agent, onceward.WorkerOptions{})
	require.NoError(h.t, err)
	defer w.Stop()
	use(c)
}

// trust makes a new key for the person.
func (h *home) trust(c *onceward.Client, name string) *approval.Signer {
	signer, err := approval.NewSigner(approval.Person{Name: name})
	require.NoError(h.t, err)
	require.NoError(h.t, c.TrustKey(h.ctx, signer.Key()))
	return signer
}

// vote approves what waits.
func (h *home) vote(c *onceward.Client, name string) *onceward.Session {
	pending, err := c.Pending(h.ctx, onceward.Filter{Session: "s1"})
	require.NoError(h.t, err)
	require.Len(h.t, pending, 1)
	receipt, err := c.As(h.trust(c, name)).Decide(h.ctx, approval.Approve(pending[0].ID))
	require.NoError(h.t, err)
	require.True(h.t, receipt.Accepted, receipt.Reason)
	session, err := c.Wait(h.ctx, "s1")
	require.NoError(h.t, err)
	return session
}

func (h *home) say(c *onceward.Client, text string) *onceward.Session {
	session, err := c.Run(h.ctx, onceward.Message{Agent: "stored", Session: "s1", Text: text})
	require.NoError(h.t, err)
	return session
}

// begin leaves the session waiting for its second approval.
func (h *home) begin() {
	h.open(func(c *onceward.Client) {
		h.say(c, "refund it")
		session := h.vote(c, "first")
		require.Equal(h.t, onceward.Waiting, session.Status)
	})
}

func (h *home) finish(c *onceward.Client) {
	session := h.vote(c, "second")
	require.Equal(h.t, "refunded", session.Text)
}

func (h *home) exec(file, statement string) {
	db, err := sql.Open("sqlite", filepath.Join(h.dir, file))
	require.NoError(h.t, err)
	_, err = db.Exec(statement)
	require.NoError(h.t, errors.Join(err, db.Close()))
}

// backUp copies both databases as docs/deployment.md says to.
func (h *home) backUp() fstest.MapFS {
	files := fstest.MapFS{}
	for _, file := range []string{storeFile, temporalFile} {
		path := filepath.Join(h.t.TempDir(), "copy")
		h.exec(file, "VACUUM INTO '"+path+"'")
		files[file] = &fstest.MapFile{Data: []byte(read(h.t, path)), Mode: 0o600}
	}
	return files
}

// restored returns a new home with these databases, each from its own backup.
func restored(t *testing.T, store, temporal fs.FS) *home {
	h, files := newHome(t), fstest.MapFS{}
	for file, from := range map[string]fs.FS{storeFile: store, temporalFile: temporal} {
		data, err := fs.ReadFile(from, file)
		require.NoError(t, err)
		files[file] = &fstest.MapFile{Data: data}
	}
	require.NoError(t, os.CopyFS(h.dir, files))
	return h
}

func TestRecordAHome(t *testing.T) {
	if *record == "" {
		t.Skip("it writes fixtures, and runs only with -record")
	}
	// A sticky queue is named after the machine.
	worker.SetStickyWorkflowCacheSize(0)
	h := newHome(t)
	h.begin()
	// Temporal files some settings under the database's path, and makes them anew for another.
	files := h.backUp()
	files[temporalFile].Data = bytes.ReplaceAll(files[temporalFile].Data, []byte(h.dir), bytes.Repeat([]byte("x"), len(h.dir)))
	save(t, "home.zip", files)
}

func TestARecordedHomeFinishesItsSession(t *testing.T) {
	eachRecording(t, "home.zip", func(t *testing.T, files fs.FS) {
		h := restored(t, files, files)
		h.open(func(c *onceward.Client) {
			h.finish(c)
			assert.Equal(t, "ok", h.say(c, "thanks").Text)
		})
		assert.EqualValues(t, 1, h.refunds.Load())
	})
}

func TestAHomeFromANewerVersionIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	current := newHome(t)
	current.begin()
	files := current.backUp()
	for newer := range files {
		h := restored(t, files, files)
		h.exec(newer, "PRAGMA user_version = 1000")
		digests := func() map[string][sha256.Size]byte {
			sums := map[string][sha256.Size]byte{}
			for file := range files {
				sums[file] = sha256.Sum256([]byte(read(t, filepath.Join(h.dir, file))))
			}
			return sums
		}
		// A home that has been used is in WAL mode, which a backup is not.
		for file := range files {
			h.exec(file, "PRAGMA journal_mode = WAL")
		}
		before := digests()
		_, err := h.connect()
		assert.ErrorContains(t, err, "has format 1000", newer)
		assert.Equal(t, before, digests(), newer)
	}
}

func TestANewerPostgreSQLStoreIsRefused(t *testing.T) {
	s := newSite(t)
	s.env["ONCEWARD_STORE"] = pgtest.New(t).URL
	db, err := sql.Open("pgx", s.env["ONCEWARD_STORE"])
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE onceward_format AS SELECT 1000::bigint AS version`)
	require.NoError(t, err)
	assert.Contains(t, s.run(1, "worker", "--agent", "agent.yaml"), "has format 1000")
	var tables int
	require.NoError(t, db.QueryRow(`SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'`).Scan(&tables))
	assert.Equal(t, 1, tables)
}
