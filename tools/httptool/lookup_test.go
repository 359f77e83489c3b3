package httptool_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

func TestReconcile(t *testing.T) {
	plain, search := httptool.Reconcile{}, httptool.Reconcile{Applied: "found.n == 1", NotApplied: "found.n == 0"}
	for i, c := range []struct {
		reconcile httptool.Reconcile
		handler   http.HandlerFunc
		want      tools.Verdict
	}{
		{plain, answer(200, "", `{"n":1}`), tools.VerdictApplied},
		{plain, answer(404, "", ""), tools.VerdictNotApplied},
		{plain, answer(202, "", ""), ""},
		{plain, answer(401, "", ""), ""},
		{plain, answer(500, "", ""), ""},
		{plain, http.RedirectHandler(serve(t, answer(200, "", "log in")), http.StatusFound).ServeHTTP, ""},
		{search, answer(200, "", `{"n":1}`), tools.VerdictApplied},
		{search, answer(200, "", `{"n":0}`), tools.VerdictNotApplied},
		{search, answer(200, "", `{"n":2}`), ""},
		{search, answer(200, "", `{}`), ""},
		{search, answer(404, "", ""), ""},
	} {
		tool := post(serve(t, c.handler), tools.Irreversible)
		c.reconcile.Request.URL = tool.Request.URL + "/{$key}"
		tool.Reconcile = &c.reconcile
		found, _ := spec(t, tool).Reconciler.Find(t.Context(), call(`{}`))
		assert.Equal(t, c.want, found.Verdict, "case %d", i)
		if c.want == tools.VerdictApplied {
			assert.JSONEq(t, `{"n":1}`, string(found.Output))
		}
	}
}

func TestPreviewGetsHeadersOnlyOnTheToolsOrigin(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"shop":%q}`, r.Header.Get("Shop")) }
	tool := post(serve(t, echo)+"/refunds", tools.Irreversible)
	tool.Request.Headers = entries{"shop": "north"}
	for url, want := range map[string]string{tool.Request.URL: "7 at north", serve(t, echo): "7 at "} {
		tool.Preview = &httptool.Preview{Request: httptool.Request{URL: url + "/{id}"}, Show: "{id} at {$found.shop}"}
		shown, err := spec(t, tool).Preview(t.Context(), call(`{"id":7}`))
		require.NoError(t, err)
		assert.Equal(t, want, shown)
	}
}

func TestVerify(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("GET /r1", answer(200, "", `{"id":9007199254740993}`))
	tool := post(serve(t, mux.ServeHTTP), tools.Idempotent)
	tool.Verify = &httptool.Verify{Request: httptool.Request{URL: tool.Request.URL + "/{$output.ref}"}, Expect: "found.id == args.id"}
	verify := func(arguments, output string) error {
		return spec(t, tool).Verify(t.Context(), call(arguments), json.RawMessage(output))
	}
	assert.NoError(t, verify(`{"id":9007199254740993}`, `{"ref":"r1"}`))
	assert.ErrorContains(t, verify(`{"id":9007199254740992}`, `{"ref":"r1"}`), "does not hold")
	assert.ErrorContains(t, verify(`{"id":1}`, `{"ref":"r2"}`), "HTTP 404")
}
