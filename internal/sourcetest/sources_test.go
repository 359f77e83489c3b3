package sourcetest

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

const bigID = `{"id":9007199254740993}`

var order = scripted.Call("shop_order", bigID)

func TestAttemptsShareAKeyAcrossWorkersAndCallsDoNot(t *testing.T) {
	t.Parallel()
	each(t, allSources, func(t *testing.T, from source) {
		f := newFixture(rig.New(t, order, order, scripted.Say("done")), http.StatusBadGateway, http.StatusBadGateway)
		f.startOrder(from, tools.Idempotent)
		cursor := f.Send("order twice")
		f.Until(func(*onceward.Session) bool { return len(f.seen()) > 0 })
		f.stop()
		f.startOrder(from, tools.Idempotent)
		s := f.Follow(cursor, nil)

		require.Equal(t, []message.Status{message.Done, message.Done}, rig.Statuses(s))
		var keys []string
		for _, e := range f.seen() {
			keys = append(keys, e.key)
		}
		first, second := s.Calls[0].Key, s.Calls[1].Key
		assert.Equal(t, []string{first, first, first, second}, keys)
		assert.NotEqual(t, first, second)
	})
}

func TestAmbiguousWriteIsNotSentAgain(t *testing.T) {
	t.Parallel()
	each(t, allSources, func(t *testing.T, from source) {
		f := newFixture(rig.New(t, order, scripted.Echo()), http.StatusBadGateway)
		f.startOrder(from, tools.Irreversible)
		s := approve(f.Rig, f.Run("order"))

		f.Only(s, approval.KindUnknownOutcome)
		assert.Len(t, f.seen(), 1)
	})
}

func TestDeniedToolIsNeverInvoked(t *testing.T) {
	t.Parallel()
	each(t, allSources, func(t *testing.T, from source) {
		f := newFixture(rig.New(t, order, scripted.Echo()))
		f.startOrder(from, tools.Irreversible)
		s := f.Accept(approval.Deny(f.Only(f.Run("order"), approval.KindApproval).ID, ""))

		assert.Equal(t, []message.Status{message.NotRun}, rig.Statuses(s))
		assert.Empty(t, f.seen())
	})
}

func TestDigitsAreExactBothWays(t *testing.T) {
	t.Parallel()
	each(t, allSources, func(t *testing.T, from source) {
		f := newFixture(rig.New(t, order, scripted.Echo()))
		f.startOrder(from, tools.Irreversible)
		s := f.Run("order")
		assert.Equal(t, bigID, string(f.Only(s, approval.KindApproval).Arguments))
		s = approve(f.Rig, s)

		require.Len(t, f.seen(), 1)
		assert.Equal(t, bigID, f.seen()[0].body)
		assert.Equal(t, bigID, s.Text, "what the model read")
	})
}

func TestSecretsAreReadAtCallTimeAndKeptNowhere(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	log, err := os.Create(filepath.Join(home, "worker.log"))
	require.NoError(t, err)
	client, err := onceward.Connect(context.Background(), onceward.Config{
		Home: home, Embed: embedded.Options{NoUI: true}.Start,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, client.Close())
		assert.NoError(t, log.Close())
		var withRedaction []string
		assert.NoError(t, filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			assert.False(t, bytes.Contains(content, []byte("-canary")), "%s holds a secret", path)
			if bytes.Contains(content, []byte("[redacted]")) {
				withRedaction = append(withRedaction, entry.Name())
			}
			return err
		}))
		assert.Contains(t, withRedaction, "onceward.db", "the search can read what the tools returned")
	})

	server := &rig.Server{Home: home, Client: client}
	each(t, fileSources, func(t *testing.T, from source) {
		// The downstream echoes its token twice: in a success, and in an error.
		f := newFixture(server.Rig(t, scripted.New(order, order, scripted.Echo())), http.StatusOK, http.StatusInternalServerError)
		f.startOrder(from, tools.Irreversible)
		s := f.Run("order")
		f.setToken("second-canary/rotated")
		s = approve(f.Rig, approve(f.Rig, s))

		require.Len(t, f.seen(), 2)
		assert.Equal(t, "second-canary/rotated", f.seen()[0].token)
		assert.JSONEq(t, `{"token":"[redacted]"}`, string(s.Calls[0].Output))
		assert.Contains(t, f.Only(s, approval.KindUnknownOutcome).Note, "[redacted]")
		assert.NotContains(t, f.sentToModel(), "-canary")
		for _, event := range f.History() {
			raw, err := proto.Marshal(event)
			require.NoError(t, err)
			assert.NotContains(t, string(raw), "-canary")
		}
	})
}
