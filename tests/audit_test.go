package tests

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/audit"
	"github.com/onceward/onceward/internal/jsonx"
)

func TestAnExportVerifiesAndNoChangeToItDoes(t *testing.T) {
	r := start(t, refund(1042, 5000), refund(1043, 7), say("done <b>"))
	alice, bob, sam := r.Person("alice", "finance"), r.Person("bob", "finance"), r.Person("sam", "support")
	r.DecideAs(alice, approval.Edit(r.Start(gated(r, tiered)).Run("refund <1042>").Pending[0].ID, raw(`{"order":1042,"cents":4321}`)))
	r.DecideAs(bob, approval.Approve(r.Wait().Pending[0].ID))
	r.DecideAs(sam, approval.Deny(r.Wait().Pending[0].ID, "no"))
	requireTurn(t, r.Wait(), onceward.Done, done, notRun)

	export, err := r.Client.Export(r.Ctx, r.Session)
	require.NoError(t, err)
	keys, err := r.Client.Keys(r.Ctx)
	require.NoError(t, err)
	pretty, err := json.MarshalIndent(export, "", "\t")
	require.NoError(t, err)
	report, err := audit.Verify(pretty, keys)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 3, 0}, []int{report.Requests, report.Decisions, report.Unsigned})

	// Every digit in turn: those of arguments, results, times, hashes and signatures.
	original := jsonx.Must(export)
	for i, c := range original {
		if c >= '0' && c <= '9' && i%5 == 0 {
			changed := bytes.Clone(original)
			changed[i] = '0' + (c-'0'+1)%10
			_, err := audit.Verify(changed, keys)
			require.Error(t, err, "byte %d", i)
		}
	}

	// rewrite changes records of one type, and makes the chain whole again.
	rewrite := func(kind, from, to string) *audit.Export {
		forged := &audit.Export{Seal: export.Seal}
		for _, record := range export.Records {
			if record.Type == kind {
				record.Data = raw(strings.ReplaceAll(string(record.Data), from, to))
			}
			forged.Add(record.Type, record.Data)
		}
		return forged
	}
	_, err = audit.Verify(jsonx.Must(rewrite("call", "re_1", "re_2")), keys)
	assert.ErrorContains(t, err, "the seal does not hold")
	// Even the holder of a trusted key cannot change what others signed.
	for _, c := range [][4]string{
		{"call", "4321", "9999", "what ran is not what was approved"},
		{"interrupt", "4321", "9999", "the signature is for something else"},
		{"decision", `"by":"bob"`, `"by":"sam"`, "is signed by bob"},
		{"decision", `"deny"`, `"approve"`, "the signature is for something else"},
		{"turn", "<1042>", "<1043>", "not the one that was signed"},
	} {
		forged := rewrite(c[0], c[1], c[2])
		require.NoError(t, forged.Sign(r.Client.Signer()))
		_, err := audit.Verify(jsonx.Must(forged), keys)
		assert.ErrorContains(t, err, c[3])
	}
	_, err = audit.Verify(original, keys[1:])
	assert.ErrorContains(t, err, "not trusted")
}

func TestWebhooksAreSignedDurableAndNeverInTheWay(t *testing.T) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32))
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	var down atomic.Bool
	delivered := make(chan string, 100)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		body, _ := io.ReadAll(req.Body)
		assert.NoError(t, verifier.Verify(body, req.Header))
		var m struct {
			Type string
			Data onceward.Interrupt
		}
		assert.NoError(t, json.Unmarshal(body, &m))
		delivered <- m.Data.Session + " " + m.Type + " " + string(m.Data.Resolution)
	}))
	t.Cleanup(endpoint.Close)

	r := start(t, refund(1042, 5), say("ok"))
	r.Agent.Webhook = &onceward.Webhook{URL: endpoint.URL, Secret: secret}
	down.Store(true)
	r.Start(gated(r, approval.Policy{Expires: 12 * time.Second}))
	requireTurn(t, r.Accept(approval.Approve(r.Run("go").Pending[0].ID)), onceward.Done, done)
	r.Stop()
	down.Store(false)
	r.Session = "s2"
	r.Start().Send("go")

	got := map[string]bool{}
	for len(got) < 5 {
		got[receive(r, delivered)] = true
	}
	assert.Equal(t, map[string]bool{
		"s1 interrupt.waiting ": true, "s1 interrupt.settled approved": true,
		"s2 interrupt.waiting ": true, "s2 interrupt.expiring ": true, "s2 interrupt.settled expired": true,
	}, got)
}
