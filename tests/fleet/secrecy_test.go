package fleet

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/internal/pgtest"
	"github.com/onceward/onceward/message"
)

// The canaries. None is a real credential.
const (
	modelKey    = "canary-model-key-7f3a"
	shopToken   = "canary-shop-token-91bc"
	codecSecret = "canary-codec-secret-0123456789abcdef"
	privateText = "canary-private-words"
)

func encryptionKey(fill byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32))
}

func (s *site) history(workflowID string) *history.History {
	h := new(history.History)
	for events := s.client.Temporal().GetWorkflowHistory(s.ctx, workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(s.t, err)
		h.Events = append(h.Events, event)
	}
	return h
}

// files returns the bytes of every file under a folder. They are read by another process,
// because to close a SQLite file would drop this one's locks on it.
func (s *site) files(dir string) string {
	var paths []string
	require.NoError(s.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return s.run(0, "cat", paths...)
}

// quoteEverything makes the model and the shop answer with errors that quote the credentials
// and the message, as careless servers do. It returns what they were sent.
func (s *site) quoteEverything() (heard *sync.Map) {
	heard = new(sync.Map)
	quote := func(r *http.Request) string {
		heard.Store(r.Header.Get("Authorization"), true)
		return fmt.Sprintf("no good: %s from %s", privateText, r.Header.Get("Authorization"))
	}
	s.model.Intercept(func(n int, w http.ResponseWriter, r *http.Request) bool {
		status := map[int]int{1: http.StatusServiceUnavailable, 5: http.StatusUnauthorized}[n]
		if status != 0 {
			modelserver.Fail(w, status, "error", quote(r))
		}
		return status != 0
	})
	var requests atomic.Int64
	s.shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		switch {
		case requests.Add(1) == 1:
			http.Error(w, quote(r), http.StatusServiceUnavailable)
		case r.Method == http.MethodPost:
			http.Error(w, quote(r), http.StatusForbidden)
		default:
			shop.ServeHTTP(w, r)
		}
	})
	return heard
}

func TestCanariesStayWhereTheyWerePlanted(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{
		"plain": "", "encrypted": encryptionKey('a'), "plain on PostgreSQL": "", "encrypted on PostgreSQL": encryptionKey('a'),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.env["MODEL_KEY"], s.env["SHOP_TOKEN"], s.env["ONCEWARD_ENCRYPTION_KEYS"] = modelKey, shopToken, keys
			s.edit("name: scripted,", `name: scripted, api_key: "${MODEL_KEY}",`, "http: {", `http: {headers: {Authorization: "Bearer ${SHOP_TOKEN}"}, `)
			stored := func() string { return s.files(s.env["ONCEWARD_HOME"]) }
			if strings.HasSuffix(name, "PostgreSQL") {
				postgres := pgtest.New(t)
				s.env["ONCEWARD_STORE"], s.env["PGOPTIONS"] = postgres.URL, "-c bytea_output=escape"
				stored = func() string { return s.run(0, postgres.Program("pg_dump"), postgres.URL) }
			}
			traces, heard := s.collector("grpc"), s.quoteEverything()
			s.connect()
			worker := s.worker("--log-level", "debug", "--log-format", "json")
			s.send("s1", privateText+": refund 1042")
			s.approve("s1")
			s.wait("s1", onceward.Done)
			s.send("s1", privateText+" again")
			session := s.wait("s1", onceward.Failed)
			require.Contains(t, session.Error, privateText, "the failure text quotes the message")
			for _, secret := range []string{modelKey, shopToken} {
				_, sent := heard.Load("Bearer " + secret)
				require.True(t, sent, secret)
			}
			_, metrics := get(t, worker.ops+"/metrics")
			described, err := s.client.Temporal().DescribeWorkflowExecution(s.ctx, session.WorkflowID, "")
			require.NoError(t, err)
			worker.stop(os.Interrupt)

			events, labels := s.history(session.WorkflowID), []proto.Message{described}
			for _, event := range events.GetEvents() {
				labels = append(labels, event.GetUserMetadata(), event.GetUpsertWorkflowSearchAttributesEventAttributes())
			}
			_, spans := traces.received()
			var export audit.Export
			exported := s.run(0, "starter", "export", "s1", "--key", "lead")
			require.NoError(t, json.Unmarshal([]byte(exported), &export))
			decrypted, err := audit.Decrypt([]byte(exported), keys)
			require.NoError(t, err)
			assert.Equal(t, keys == "", strings.Contains(exported+string(export.Encrypted), privateText), "whether the export holds the message")
			places := map[string]string{
				"history": encode(t, events), "store": stored(), "decrypted export": exported + string(decrypted),
				"log": worker.log(), "traces": spans, "metrics": metrics, "summaries and search attributes": encode(t, labels...),
			}
			readable := []string{"decrypted export"}
			if keys == "" {
				readable = append(readable, "history", "store")
			}
			for place, content := range places {
				assert.True(t, strings.Contains(content, s.agent), "%s was not captured", place)
				for _, secret := range []string{modelKey, shopToken, encryptionKey('a')} {
					assert.False(t, strings.Contains(content, secret), "%s holds %s", place, secret)
				}
				assert.Equal(t, slices.Contains(readable, place), strings.Contains(content, privateText), "whether %s holds the message", place)
			}
		})
	}
}

func TestAnEncryptedExportOpensOnlyWithItsKey(t *testing.T) {
	const variable = "ONCEWARD_ENCRYPTION_KEYS"
	s := newSite(t)
	s.env[variable] = encryptionKey('a')
	s.connect()
	s.worker()
	s.send("s1", privateText+": refund 1042")
	s.approve("s1")
	s.wait("s1", onceward.Done)
	s.write("keys.json", s.run(0, "starter", "keys", "list", "--json"))
	assert.Contains(t, s.run(0, "starter", "export", "s1", "--key", "lead", "--output", "s1.json"), "starter decrypt s1.json")
	verify := func(code int, file string) string {
		return s.run(code, "starter", "verify", file, "--keys", "keys.json")
	}

	s.env[variable] = encryptionKey('b') + "," + encryptionKey('a')
	report := verify(0, "s1.json")
	assert.Contains(t, report, "1 signed requests, 1 signed decisions")
	s.run(0, "starter", "decrypt", "s1.json", "--output", "plain.json")
	assert.Contains(t, read(t, filepath.Join(s.dir, "plain.json")), privateText)

	var export audit.Export
	require.NoError(t, json.Unmarshal([]byte(read(t, filepath.Join(s.dir, "s1.json"))), &export))
	for _, at := range []int{0, 20, len(export.Encrypted) / 2} {
		export.Encrypted[at]++
		assert.Contains(t, verify(1, s.write("changed.json", string(jsonx.Must(export)))), "changed since it was encrypted")
		export.Encrypted[at]--
	}

	for _, keys := range []string{"", encryptionKey('b')} {
		s.env[variable] = keys
		assert.Contains(t, verify(1, "s1.json"), "which is not in "+variable)
		assert.NotContains(t, s.run(1, "starter", "decrypt", "s1.json"), privateText)
		assert.Equal(t, report, verify(0, "plain.json"), "an auditor needs no encryption key")
	}
}

// A short message or an amount can be found from its plain hash, by trying them all.
func TestAnEncryptedStoreConfirmsNoGuess(t *testing.T) {
	s := newSite(t)
	s.env["ONCEWARD_ENCRYPTION_KEYS"] = encryptionKey('a')
	s.connect()
	s.worker()
	s.send("s1", "refund 1042")
	session := s.wait("s1", onceward.Waiting)
	db, err := sql.Open("sqlite", filepath.Join(s.env["ONCEWARD_HOME"], storeFile))
	require.NoError(t, err)
	defer db.Close()
	var incarnation, blobs string
	require.NoError(t, db.QueryRow(`SELECT family, group_concat(id) FROM blobs`).Scan(&incarnation, &blobs))

	export, err := s.client.Export(s.ctx, "s1")
	require.NoError(t, err)
	plain, err := audit.Decrypt(jsonx.Must(export), encryptionKey('a'))
	require.NoError(t, err)
	var header audit.Header
	require.NoError(t, errors.Join(json.Unmarshal(plain, export), json.Unmarshal(export.Records[0].Data, &header)))

	refund := session.Calls[1]
	for salt, confirmed := range map[string]bool{"": false, header.Salt: true} {
		blob := jsonx.Hash([]byte(salt), jsonx.Must(message.New(message.User, "refund 1042")))
		key := jsonx.Digest([]any{incarnation + salt, refund.Turn, 2, 0, refund.Tool, refund.Arguments})
		assert.Equal(t, confirmed, strings.Contains(blobs, blob), "the message, with the salt %q", salt)
		assert.Equal(t, confirmed, strings.HasPrefix(key, refund.Key), "the arguments, with the salt %q", salt)
	}
	assert.NotEmpty(t, header.Salt)
	assert.NotContains(t, s.files(s.env["ONCEWARD_HOME"]), header.Salt)
}

func encode(t *testing.T, messages ...proto.Message) string {
	var all []byte
	for _, m := range messages {
		var err error
		all, err = proto.MarshalOptions{}.MarshalAppend(all, m)
		require.NoError(t, err)
	}
	return string(all)
}

func TestAWorkerThatLacksANewKeyLosesNoDecision(t *testing.T) {
	const variable = "ONCEWARD_ENCRYPTION_KEYS"
	old, fresh := encryptionKey('a'), encryptionKey('b')
	s := newSite(t)
	s.env[variable] = old
	s.connect()
	behind := s.worker()
	s.send("s1", "refund 1042")
	waiting := s.wait("s1", onceward.Waiting)

	s.env[variable] = fresh + "," + old
	s.connect()
	decision, err := s.client.Sign(s.ctx, approval.Approve(waiting.Pending[0].ID))
	require.NoError(t, err)
	require.NoError(t, s.client.Temporal().SignalWorkflow(s.ctx, waiting.WorkflowID, "", "decision", decision))
	until(t, "the worker names the key that it lacks", func() bool { return strings.Contains(behind.log(), "which is not in "+variable) })
	assert.Empty(t, s.shop.Refunds())
	behind.stop(os.Interrupt)

	s.worker()
	until(t, "the refund is made", func() bool { return len(s.shop.Refunds()) == 1 })
	s.wait("s1", onceward.Done)

	s.env[variable] = fresh
	assert.Contains(t, s.doctor(1)["encryption"].Fix, variable)
	s.env[variable] = fresh + "," + old
	assert.Positive(t, ask[struct{ Resealed int }](s, 0, "reseal").Resealed)
	s.env[variable] = fresh
	assert.Contains(t, ask[onceward.Session](s, 0, "show", "s1").Text, "I refunded")
}

func TestTheTemporalCLIReadsThroughTheCodec(t *testing.T) {
	need(t, "temporal")
	s := newSite(t)
	s.env["ONCEWARD_CODEC_SECRET"] = codecSecret
	assert.Contains(t, s.run(2, "worker", "--agent", "agent.yaml", "--ops", freeAddress()), "nothing to decode")
	s.env["ONCEWARD_ENCRYPTION_KEYS"] = encryptionKey('a')
	s.connect()
	worker := s.worker()
	s.send("s1", privateText)
	show := []string{"workflow", "show", "--detailed", "--workflow-id", s.wait("s1", onceward.Done).WorkflowID}
	assert.NotContains(t, s.run(0, "temporal", show...), privateText)
	show = append(show, "--codec-endpoint", worker.ops+"/codec", "--codec-auth", "Bearer "+codecSecret)
	assert.Contains(t, s.run(0, "temporal", show...), privateText)
}
